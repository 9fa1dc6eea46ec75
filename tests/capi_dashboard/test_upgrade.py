import contextlib
import sqlite3
import uuid

import psycopg
import pytest
from django.apps import apps
from django.core.management import call_command

from capi_dashboard.local.process import free_port
from tests.support import snapshot_on_postgres
from tests.support.commands import Caller, started
from tests.support.postgres import private_postgres
from tests.support.snapshot import SNAPSHOTS, TOKEN

MODELS = [model for model in apps.get_models() if model.__module__.startswith("pools.")]


def test_every_change_to_a_model_has_a_migration(db):
    call_command("makemigrations", check=True, dry_run=True)


def rows(database, query):
    return database.execute(query).fetchall()


@pytest.fixture(params=sorted(SNAPSHOTS.glob("*.sql")), ids=lambda path: path.stem)
def snapshot(request):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(request.param.read_text())
        yield connection


@pytest.fixture(params=["sqlite", "postgresql"])
def installed(request, snapshot, tmp_path):
    """A connection to a copy of the snapshot, and the settings that name it."""
    if request.param == "sqlite":
        with contextlib.closing(sqlite3.connect(tmp_path / "dashboard.sqlite3")) as connection:
            snapshot.backup(connection)
            yield connection, {}
        return
    with private_postgres() as server:
        snapshot_on_postgres.load(snapshot, server.url, tmp_path)
        with psycopg.connect(server.url, autocommit=True) as connection:
            yield connection, {"DATABASE_URL": server.url}


def test_the_first_releases_database_is_kept():
    assert (SNAPSHOTS / "0.1.0.sql").exists()


def test_a_snapshot_holds_work_in_progress(snapshot):
    assert rows(snapshot, "SELECT id FROM rollouts_rollout WHERE ended_at IS NULL")
    assert rows(snapshot, "SELECT state FROM actions_action ORDER BY state") == [("rolling",), ("succeeded",)]
    for table in ("auth_user", "access_grant", "access_token", "actions_entry", "actions_poolrollout"):
        assert rows(snapshot, f"SELECT * FROM {table}"), table


def test_an_earlier_releases_database_opens_with_nothing_lost(
    snapshot, installed, tmp_path, redis_url, api_server
):
    (database, settings), port = installed, free_port()
    settings |= {"DATA_DIR": tmp_path, "REDIS_URL": redis_url, "KUBECONFIG": api_server.kubeconfig}
    with started("web", "--port", port, log=tmp_path / "log", CONTEXTS="demo=local", **settings) as web:
        caller = Caller(f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {TOKEN}"})
        web.wait_until(lambda: caller.status("/readyz") == 200)

        released = {name for (name,) in rows(snapshot, "SELECT name FROM sqlite_master")}
        for model in MODELS:
            table = model._meta.db_table
            columns = {each[0] for each in database.execute(f"SELECT * FROM {table} LIMIT 0").description}
            assert columns == {field.column for field in model._meta.fields}, "Add a migration; edit none."
        for table in released & {"auth_user", *(model._meta.db_table for model in MODELS)}:
            count = f"SELECT count(*) FROM {table}"
            assert rows(database, count) == rows(snapshot, count) != [(0,)], table

        # These rows hold JSON, which no migration checks.
        actions = [f"actions/{uuid.UUID(id)}" for (id,) in rows(snapshot, "SELECT id FROM actions_action")]
        rollouts = [f"rollouts/{id}" for (id,) in rows(snapshot, "SELECT id FROM rollouts_rollout")]
        for path in [*actions, *rollouts, "rollouts", "timeline"]:
            assert caller.status(f"/{path}") == caller.status(f"/api/v1/{path}") == 200, path
        assert [each["state"] for each in caller.api("actions")["items"]] == ["rolling", "succeeded"]
        assert b"A row to migrate" in caller.request("/activity?q=staging-pool").data

import contextlib
import json
import sqlite3
import uuid

import msgspec
import psycopg
import pytest
from django.apps import apps
from django.core.management import call_command

from capi_dashboard.local.process import free_port
from pools.history.machines.changes import FollowedPool
from pools.history.machines.lives import FollowedMachine
from pools.history.problems.models import public_id
from pools.history.problems.news import Told
from tests.support import snapshot_on_postgres
from tests.support.commands import Caller, started
from tests.support.postgres import private_postgres
from tests.support.snapshot import REASON, SNAPSHOTS, TOKEN

MODELS = [model for model in apps.get_models() if model.__module__.startswith("pools.")]
# What the next worker carries on from. No page reads these.
WORKING_STATE = {
    "SELECT working FROM timeline_machinelife WHERE working IS NOT NULL": FollowedMachine,
    "SELECT working FROM timeline_lastseen": FollowedPool,
    "SELECT told FROM webhooks_followedproblem": dict[str, Told],
}


def test_every_change_to_a_model_has_a_migration(db):
    call_command("makemigrations", check=True, dry_run=True)


def rows(database, query):
    return database.execute(query).fetchall()


def tables(snapshot):
    return {name for (name,) in rows(snapshot, "SELECT name FROM sqlite_master")}


def action_states(snapshot):
    """Newest first. Where there are campaigns, one has finished a step."""
    return ["rolling", "succeeded", *(["succeeded"] if "campaigns_campaign" in tables(snapshot) else [])]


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
    states = rows(snapshot, "SELECT state FROM actions_action ORDER BY state")
    assert [state for (state,) in states] == action_states(snapshot)
    for table in ("auth_user", "access_grant", "access_token", "actions_entry", "actions_poolrollout"):
        assert rows(snapshot, f"SELECT * FROM {table}"), table


def test_a_snapshot_refers_to_no_missing_row_and_signs_nobody_in(snapshot):
    assert rows(snapshot, "PRAGMA foreign_key_check") == rows(snapshot, "SELECT * FROM django_session") == []
    # These are no constraints, so SQLite does not check them.
    for model in (each for each in MODELS if each._meta.db_table in tables(snapshot)):
        for key in (each for each in model._meta.fields if each.is_relation and not each.db_constraint):
            known = f"SELECT id FROM {key.related_model._meta.db_table}"
            missing = f"SELECT * FROM {model._meta.db_table} WHERE {key.column} NOT IN ({known})"
            assert rows(snapshot, missing) == [], key


def test_an_earlier_releases_database_opens_with_nothing_lost(
    snapshot, installed, tmp_path, redis_url, api_server
):
    (database, settings), port = installed, free_port()
    settings |= {"DATA_DIR": tmp_path, "REDIS_URL": redis_url, "KUBECONFIG": api_server.kubeconfig}
    with started("web", "--port", port, log=tmp_path / "log", CONTEXTS="demo=local", **settings) as web:
        caller = Caller(f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {TOKEN}"})
        web.wait_until(lambda: caller.status("/readyz") == 200)

        released = tables(snapshot)
        for model in MODELS:
            table = model._meta.db_table
            columns = {each[0] for each in database.execute(f"SELECT * FROM {table} LIMIT 0").description}
            assert columns == {field.column for field in model._meta.fields}, "Add a migration; edit none."
        for table in released & {"auth_user", *(model._meta.db_table for model in MODELS)}:
            count = f"SELECT count(*) FROM {table}"
            # A fault's earlier states are further rows.
            current = " WHERE valid_until IS NULL" * (table == "timeline_occurrence")
            if table.startswith("actions_search"):  # Outcomes are added to the index, after the stored rows.
                current = f" WHERE id <= {rows(snapshot, f'SELECT max(id) FROM {table}')[0][0]}"
            assert rows(database, count + current) == rows(snapshot, count) != [(0,)], table

        # These rows hold JSON, which no migration checks.
        actions = [f"actions/{uuid.UUID(id)}" for (id,) in rows(snapshot, "SELECT id FROM actions_action")]
        rollouts = [f"rollouts/{id}" for (id,) in rows(snapshot, "SELECT id FROM rollouts_rollout")]
        for path in [*actions, *rollouts, "rollouts", "timeline"]:
            assert caller.status(f"/{path}") == caller.status(f"/api/v1/{path}") == 200, path
        assert [each["state"] for each in caller.api("actions")["items"]] == action_states(snapshot)
        assert REASON.encode() in caller.request("/activity?q=staging-pool").data
        if "campaigns_campaign" in released:
            check_the_campaign(snapshot, caller)
        if "timeline_machinelife" in released:
            check_problems(snapshot, caller)
            check_history(snapshot, caller)
            for query, type in WORKING_STATE.items():
                assert [msgspec.json.decode(value, type=type) for (value,) in rows(database, query)], query


def test_a_stored_problem_shows_each_past_moment_as_it_was(tmp_path, redis_url, api_server):
    moments = {"00:01": "degraded", "00:11": "failed", "00:21": None, "00:26": "degraded"}
    levels = [[f"2026-12-30T{time[:-1]}0:00+00:00", level or ""] for time, level in moments.items()]
    levels[-1][0] = "2026-12-30T00:25:00+00:00"
    with contextlib.closing(sqlite3.connect(tmp_path / "dashboard.sqlite3")) as database:
        database.executescript((SNAPSHOTS / "0.2.0.sql").read_text())
        database.execute("UPDATE timeline_occurrence SET levels = ? WHERE note != ''", [json.dumps(levels)])
        database.commit()
    settings, port = (
        {"DATA_DIR": tmp_path, "REDIS_URL": redis_url, "KUBECONFIG": api_server.kubeconfig},
        free_port(),
    )
    with started("web", "--port", port, log=tmp_path / "log", CONTEXTS="demo=local", **settings) as web:
        caller = Caller(f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {TOKEN}"})
        web.wait_until(lambda: caller.status("/readyz") == 200)

        def then(time):
            items = caller.api(f"problems?at=2026-12-30T{time}:00Z")["items"]
            return [(each["level"], each["acknowledged"]) for each in items if each["pools"]]

        for time, level in moments.items():
            assert then(time) == ([(level, False)] if level else []), time
        assert then("00:37") == [("degraded", True)]


def check_the_campaign(snapshot, caller):
    [(id,)] = rows(snapshot, "SELECT id FROM campaigns_campaign")
    path = f"campaigns/{uuid.UUID(id)}"
    campaign = caller.api(path)
    assert (campaign["state"], campaign["code"]) == ("waiting", "approval")
    assert [each["state"] for each in campaign["steps"]] == ["succeeded", "pending"]
    assert [each["accepted"] for each in campaign["steps"]] == [
        each["warnings"] for each in campaign["steps"]
    ]
    assert campaign["steps"][0]["accepted"] == ["no-replacement"]
    assert [each["id"] for each in caller.api("campaigns")["items"]] == [campaign["id"]]
    for page in ("campaigns", path):
        assert campaign["name"].encode() in caller.request(f"/{page}").data, page


def check_problems(snapshot, caller):
    notes = dict(rows(snapshot, "SELECT problem_id, max(note) FROM timeline_occurrence GROUP BY problem_id"))
    assert REASON in notes.values()
    for id, note in notes.items():
        for path in (f"/problems/{public_id(id)}", f"/api/v1/problems/{public_id(id)}"):
            reply = caller.request(path)
            assert reply.status == 200 and note.encode() in reply.data, path
    assert REASON.encode() in caller.request("/problems").data
    notifications = rows(snapshot, "SELECT event FROM webhooks_delivery ORDER BY event")
    assert sorted((each["event"],) for each in caller.api("notifications")["items"]) == notifications


def check_history(snapshot, caller):
    departed = rows(
        snapshot,
        "SELECT life.id, namespace, name, pool_kind, pool_name FROM timeline_machinelife AS life "
        "JOIN timeline_place AS place ON place.id = place_id WHERE gone_at IS NOT NULL",
    )
    assert caller.api("machines?gone=true")["count"] == len(departed) > 0
    for id, namespace, name, *_ in departed:
        reply = caller.request(f"/machines/demo/{namespace}/{name}?life={id}")
        assert reply.status == 200 and name.encode() in reply.data, name
    for namespace, name, kind, pool in {each[3:]: each[1:] for each in departed}.values():
        assert name in [each["name"] for each in caller.api(f"search?q={name}")["gone"]]
        for subject in (f"machine/{name}", f"{kind}/{pool}"):
            assert caller.status(f"/timeline/demo/{namespace}/{subject}") == 200, subject
    [(entries,)] = rows(snapshot, "SELECT count(*) FROM timeline_historyentry")
    assert len(caller.api(f"timeline?limit={entries}")["items"]) == entries

"""The real commands on a database that takes no write."""

import shutil
import sys
from contextlib import contextmanager

import psycopg
import pytest

from capi_dashboard.config import data_folder
from capi_dashboard.local.process import free_port
from tests.support.commands import Caller, output, run, started
from tests.support.dashboard import MANAGE
from tests.support.postgres import private_postgres
from tests.support.waiting import wait_for

pytestmark = pytest.mark.server

# Room for SQLite's index and for the log, and for only a few pages of writes.
WITH_SMALL_FILES = [
    sys.executable,
    "-c",
    "import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (32768, 32768)); "
    "os.execv(sys.argv[1], sys.argv[1:])",
    *MANAGE,
]


@pytest.fixture
def options(api_server, namespace, tmp_path):
    cluster = {"KUBECONFIG": api_server.kubeconfig, "NAMESPACES": namespace}
    return {**cluster, "DATA_DIR": tmp_path / "data", "PORT": free_port()}


@contextmanager
def serving_reads(log, token, **options):
    with started("serve", log=log, **options) as serve:
        serve.wait_until(lambda: "Sign in:" in log.read_text())
        caller = Caller(f"http://127.0.0.1:{options['PORT']}", {"Authorization": f"Bearer {token.strip()}"})
        wait_for(lambda: list(caller.states().values()) == ["live"])
        wait_for(lambda: "database_outage" in caller.api("problems"))
        assert b"capi_dashboard_database_writable 0.0" in caller.request("/metrics").data
        assert b"Not recording" in caller.request("/wall/content").data
        assert caller.request("/readyz").json() == {"status": "ok", "database": "unwritable", "redis": "ok"}
        yield caller
    assert "Traceback" not in log.read_text()


def set_read_only(postgres, value):
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute("SET default_transaction_read_only = off")
        connection.execute(f"ALTER DATABASE postgres SET default_transaction_read_only = {value}")


def error_of(result):
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


def test_a_read_only_postgresql_is_read_and_its_return_is_noticed(options, tmp_path):
    with private_postgres() as postgres:
        options["DATABASE_URL"] = postgres.url
        set_read_only(postgres, "on")
        assert "The database is read-only" in error_of(run("serve", **options))

        set_read_only(postgres, "off")
        token = output("token", "wall", "--role", "viewer", **options)
        set_read_only(postgres, "on")
        assert "The database is read-only" in error_of(run("login-link", **options))
        with serving_reads(tmp_path / "log", token, **options) as caller:
            set_read_only(postgres, "off")
            wait_for(lambda: "database_outage" not in caller.api("problems"))


def test_sqlite_is_read_when_its_files_cannot_grow(options, tmp_path):
    token = output("token", "wall", "--role", "viewer", **options)
    output("shell", "-c", "import capi_dashboard.wsgi", **options)  # Collects the static files.
    with serving_reads(tmp_path / "log", token, program=WITH_SMALL_FILES, **options):
        assert (
            "FAIL  Cannot write to the database" in run("doctor", program=WITH_SMALL_FILES, **options).stdout
        )


def test_static_files_that_do_not_fit_are_one_error(options, redis_url):
    output("migrate", **options)
    result = run("web", program=WITH_SMALL_FILES, REDIS_URL=redis_url, **options)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("Error: Cannot write")


def test_spare_room_is_given_up_only_on_a_full_disk(tmp_path, monkeypatch):
    data_folder.keep_spare_room(tmp_path)
    data_folder.free_spare_room_if_full(tmp_path)
    assert (tmp_path / "spare-room").stat().st_size > 32768
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: full)
    data_folder.free_spare_room_if_full(tmp_path)
    data_folder.keep_spare_room(tmp_path)
    assert list(tmp_path.iterdir()) == []

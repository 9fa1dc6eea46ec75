"""The real commands on a database or a Redis that may be someone else's."""

import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest
from redis import Redis

from capi_dashboard.local.apiserver import write_kubeconfig
from capi_dashboard.local.process import free_port
from capi_dashboard.local.redis import private_redis
from tests.support.commands import Caller, output, run, started
from tests.support.postgres import private_postgres
from tests.support.snapshot import SNAPSHOTS
from tests.support.waiting import wait_for
from topology.mirror import keys, leases

pytestmark = pytest.mark.server

MIGRATIONS = "CREATE TABLE django_migrations (id integer PRIMARY KEY, app text, name text, applied datetime);"


@pytest.fixture
def server():
    with private_redis() as server:
        yield server


@pytest.fixture
def redis(server):
    with Redis.from_url(server.url()) as client:
        yield client


@pytest.fixture
def options(tmp_path, server):
    nowhere = {"cluster": {"server": f"https://127.0.0.1:{free_port()}"}, "user": {"token": "none"}}
    kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", {"local": nowhere})
    return {"DATA_DIR": tmp_path / "data", "KUBECONFIG": kubeconfig, "REDIS_URL": server.url(), "PORT": 0}


def refusal(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    return result.stdout + result.stderr


def sqlite(path, script):
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


def restore(options, release):
    shutil.rmtree(options["DATA_DIR"], ignore_errors=True)
    sqlite(options["DATA_DIR"] / "dashboard.sqlite3", (SNAPSHOTS / f"{release}.sql").read_text())


@contextmanager
def web(tmp_path, options):
    port = free_port()
    with started(
        "web", log=tmp_path / f"{port}.log", **options | {"PORT": port, "WEB_PROCESSES": 1}
    ) as process:
        caller = Caller(f"http://127.0.0.1:{port}")
        process.wait_until(lambda: caller.status("/healthz") == 200)
        yield caller


def test_no_command_writes_to_the_database_that_a_shell_names(options, redis, tmp_path, monkeypatch):
    file = sqlite(tmp_path / "shop.db", "CREATE TABLE orders (id integer)")
    before = file.read_bytes()
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{file}")
    for command in ("serve", "worker", "login-link", "migrate", "doctor"):
        said = refusal(command, **options)
        assert "another application's: it has tables such as orders" in said and "unset DATABASE_URL" in said
    assert (file.read_bytes(), redis.keys()) == (before, [])


@pytest.mark.parametrize(
    "script",
    [
        f"{MIGRATIONS} INSERT INTO django_migrations VALUES (1, 'sessions', '0001_initial', '2026-01-01')",
        f"{MIGRATIONS} INSERT INTO django_migrations VALUES (1, 'access', '0001_initial', '2026-01-01');"
        "CREATE TABLE access_token (id integer)",
        "CREATE TABLE auth_user (id integer); INSERT INTO auth_user VALUES (1)",
    ],
    ids=["no tables of its own", "an app with the name of ours", "only accounts"],
)
def test_another_django_projects_database_is_refused(options, tmp_path, script):
    file = sqlite(tmp_path / "other.db", script)
    assert "another application's" in refusal("web", DATABASE_URL=f"sqlite:///{file}", **options)


def test_a_first_migration_that_a_crash_cut_short_is_finished(options):
    output("migrate", "auth", "0001", **options)
    # Django records this one only after it has committed its tables.
    sqlite(options["DATA_DIR"] / "dashboard.sqlite3", "DELETE FROM django_migrations WHERE app = 'auth'")
    assert output("login-link", **options).startswith("http")


def test_postgresql_is_shared_only_through_a_schema_of_our_own(options, tmp_path):
    with private_postgres() as postgres, psycopg.connect(postgres.url, autocommit=True) as database:
        database.execute("CREATE SCHEMA shop; CREATE TABLE shop.orders (id int); CREATE SCHEMA ours")
        said = refusal("web", DATABASE_URL=postgres.url, **options)
        assert "shop.orders" in said and "?options=-csearch_path%3D" in said and postgres.password not in said
        assert database.execute("SELECT FROM pg_tables WHERE schemaname = 'public'").fetchall() == []

        def start(name):
            own = {
                "DATABASE_URL": f"{postgres.url}?options=-csearch_path%3Dours",
                "DATA_DIR": tmp_path / name,
            }
            with web(tmp_path, options | own) as caller:
                return caller.status("/readyz")

        with ThreadPoolExecutor() as threads:
            assert list(threads.map(start, "abc")) == [200] * 3


def test_a_redis_serves_one_installation_until_it_is_taken_over(options, redis, tmp_path):
    for _ in range(2):  # The second time, a backup from before the upgrade has been restored.
        restore(options, "0.1.0")
        with web(tmp_path, options) as caller:
            assert caller.status("/readyz") == 200
    redis.mset({f"{keys.BROKER}default": "theirs", "shop:cart": "neither's"})
    before = sorted(redis.keys())

    second = options | {"DATA_DIR": tmp_path / "second"}
    for command in ("serve", "web", "worker", "doctor"):
        said = refusal(command, **second)
        assert f"another installation, which uses the SQLite database {options['DATA_DIR']}" in said
    assert ((tmp_path / "second/dashboard.sqlite3").stat().st_size <= 4096, sorted(redis.keys())) == (
        True,
        before,
    )

    assert "another installation" in refusal("web", TAKE_OVER_REDIS="true", **second)
    second["TAKE_OVER_REDIS"] = re.search(r"TAKE_OVER_REDIS=(\w+)", said)[1]
    redis.zadd(keys.WORKERS, {"alive": (redis.time()[0] + 3600) * 1000})
    assert "has a worker running" in refusal("web", **second)
    redis.zadd(keys.WORKERS, {"alive": redis.time()[0] * 1000 - 2 * leases.WORKER_GONE_AFTER_MS})
    with web(tmp_path, second) as caller:
        assert caller.status("/readyz") == 200
    assert sorted(redis.keys()) == [keys.OWNER.encode(), b"shop:cart"]
    assert "another installation" in refusal("web", **options)


def test_a_worker_claims_a_flushed_redis_again_and_leaves_one_that_another_took(options, redis, tmp_path):
    restore(options, "0.2.0")
    with started("worker", log=tmp_path / "log", **options) as worker:
        worker.wait_until(lambda: redis.exists(keys.Keys("local").lease))
        owner = redis.get(keys.OWNER)
        redis.flushall()
        wait_for(lambda: redis.get(keys.OWNER) == owner)
        redis.set(keys.OWNER, "0123 database of the others")
        wait_for(lambda: not worker.running)
    assert "Error: The Redis in CAPI_DASHBOARD_REDIS_URL belongs to" in (tmp_path / "log").read_text()


def test_a_redis_that_is_down_at_start_is_checked_when_it_answers(options, redis, server, tmp_path):
    restore(options, "0.2.0")
    queue, log, address = f"{keys.BROKER}default", tmp_path / "log", tmp_path / "redis.sock"
    redis.set(keys.OWNER, "0123 database of the others")
    redis.rpush(queue, "theirs")
    socket = redis.connection_pool.connection_kwargs["path"]
    options["REDIS_URL"] = server.url().replace(socket, str(address))
    with web(tmp_path, options) as caller, started("worker", log=log, **options) as worker:
        worker.wait_until(lambda: "Cannot hand out work" in log.read_text())
        address.symlink_to(socket)
        wait_for(lambda: not worker.running)
        assert caller.status("/readyz") == 503
        assert (len(redis.keys()), redis.lrange(queue, 0, -1)) == (2, [b"theirs"])
        redis.flushall()
        assert caller.status("/readyz") == 200
    assert "database of the others" in log.read_text()

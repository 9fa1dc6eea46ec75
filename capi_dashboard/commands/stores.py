"""Refuses a database that is another application's, and a Redis that is another installation's."""

import hashlib
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from django import db
from django.apps import apps
from django.conf import settings
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from redis import Redis, RedisError

from capi_dashboard.commands import Failure
from capi_dashboard.config import environment
from capi_dashboard.config.options import OPTIONS
from pools.fleet import redis_owner
from pools.fleet.redis_owner import Installation
from pools.fleet.redis_pools import open_pool
from pools.status.wording import listed

# Every release has applied this before our other migrations, and it makes these tables.
_FIRST_MIGRATION = ("access", "0001_initial")
_FIRST_TABLES = {"access_grant", "access_loginlink", "access_membership", "access_token"}
# An account that was given a schema of its own shares the database on purpose, so only that schema counts.
_POSTGRESQL_TABLES = """
SELECT CASE WHEN pg_table_is_visible(c.oid) THEN relname::text ELSE nspname || '.' || relname END
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND nspname !~ '^(pg_|information_schema$)'
AND (current_schema() = 'public' OR pg_table_is_visible(c.oid))
AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
"""


def check_database() -> None:
    """Only reads. Raises Failure, or the database's own errors."""
    with _reading() as connection:
        if _tables(connection) >= _FIRST_TABLES or not (foreign := _foreign_content(connection)):
            return
        # Another process may have migrated meanwhile.
        if _tables(connection) >= _FIRST_TABLES:
            return
    source = environment.source_of("DATABASE_URL")
    advice = "Choose another --data-dir."
    if source:
        advice = (
            f"{source} names it. Set {OPTIONS['DATABASE_URL'].variable} to an empty database, "
            f"or unset {source} to use SQLite in the data folder."
        )
    if db.connection.vendor == "postgresql":
        advice += " To share it, make an empty schema and add ?options=-csearch_path%3DSCHEMA to the URL."
    raise Failure(
        f"The {_database()} is another application's: it has {foreign}. Nothing was written to it. {advice}"
    )


def check_redis() -> None:
    """Only reads. A Redis that is down passes, and is checked when it answers."""
    with suppress(RedisError), _redis() as redis:
        # In this order, since an owner that is our own installation has migrated before it claimed.
        owner = redis_owner.owner_of(redis)
        if not owner or ((ours := _installation()) and ours.id == owner.id):
            return
        if owner.id != settings.TAKE_OVER_REDIS or redis_owner.has_workers(redis):
            raise refusal_of(owner)


def claim_redis() -> None:
    """For a server, on a migrated database. From here on the process refuses anyone else's Redis."""
    ours = _installation()
    assert ours
    with suppress(RedisError), _redis() as redis:
        if (owner := redis_owner.claim(redis, ours, settings.TAKE_OVER_REDIS)).id != ours.id:
            raise refusal_of(owner)
    redis_owner.act_for(ours)


def refusal_of(owner: Installation) -> Failure:
    source = environment.source_of("REDIS_URL") or OPTIONS["REDIS_URL"].variable
    advice = f"If that installation is gone for good, set {OPTIONS['TAKE_OVER_REDIS'].variable}={owner.id}."
    if owner.id == settings.TAKE_OVER_REDIS:
        advice = "It cannot be taken over while that installation has a worker running. Stop that first."
    return Failure(
        f"The Redis in {source} belongs to another installation, which uses the {owner.database}. "
        f"This one uses the {_database()}. If they are meant to be one, correct DATABASE_URL or --data-dir. "
        f"Otherwise give this one its own Redis, or another database number in the URL. {advice}"
    )


@contextmanager
def _reading() -> Iterator[Any]:
    """A connection of its own, since the usual one switches an SQLite file to WAL, which is a write."""
    with closing(db.connection.copy()) as connection:
        connection.settings_dict["OPTIONS"].pop("init_command", None)
        yield connection


@contextmanager
def _redis() -> Iterator[Redis]:
    if not settings.REDIS_URL:
        raise RedisError("REDIS_URL is not set.")
    pool = open_pool(settings.REDIS_URL, socket_timeout=5, socket_connect_timeout=2)
    with Redis.from_pool(pool) as redis:
        yield redis


def _tables(connection: Any) -> set[str]:
    if connection.vendor != "postgresql":
        return set(connection.introspection.table_names())
    with connection.cursor() as cursor:
        cursor.execute(_POSTGRESQL_TABLES)
        return {name for (name,) in cursor.fetchall()}


def _foreign_content(connection: Any) -> str:
    """What the database holds that a crash before our first migration could not have left."""
    graph = MigrationLoader(None).graph
    plan = [step for leaf in graph.leaf_nodes() for step in graph.forwards_plan(leaf)]
    before = set(plan[: plan.index(_FIRST_MIGRATION)])
    labels = {label for label, _ in before}
    models = (each for each in apps.get_models(include_auto_created=True) if each._meta.app_label in labels)
    tables = _tables(connection)
    if foreign := tables - {"django_migrations", *(each._meta.db_table for each in models)}:
        return f"tables such as {listed(sorted(foreign)[:3])}"
    if foreign_steps := MigrationRecorder(connection).applied_migrations().keys() - before:
        return f"the migration {'.'.join(min(foreign_steps))}"
    if "auth_user" in tables:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM auth_user LIMIT 1")
            return "accounts of its own" if cursor.fetchone() else ""
    return ""


def _installation() -> Installation | None:
    """Known by the microsecond of its first migration, which every release stored and every backup keeps."""
    with _reading() as connection:
        if "django_migrations" not in _tables(connection):
            return None
        with connection.cursor() as cursor:
            query = "SELECT min(applied) FROM django_migrations WHERE app = %s AND name = %s"
            cursor.execute(query, _FIRST_MIGRATION)
            (applied,) = cursor.fetchone()
    if not applied:
        return None
    # SQLite gives text and PostgreSQL a time, both in UTC.
    moment = str(applied).removesuffix("+00:00")
    return Installation(hashlib.sha256(moment.encode()).hexdigest()[:12], _database())


def _database() -> str:
    given = db.connection.settings_dict
    host = given["HOST"] or socket.gethostname()
    return f"{db.connection.display_name} database {given['NAME']} on {host}"

"""Steps that several commands take before their own work."""

import errno
import fcntl
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from django import db, setup
from django.conf import settings
from django.core.management import call_command
from django.db.migrations.executor import MigrationExecutor

from capi_dashboard.commands import Failure, instance, stores
from capi_dashboard.config import environment
from pools.fleet.database_outage import why_unwritable
from pools.notifications.routes import load_routes
from pools.web.link_templates import load_links
from topology.documents import DocumentError
from topology.kube.config import name_contexts
from topology.kube.kubeconfig import ConfigError
from topology.providers import ProfileError, load_profiles
from topology.workload.sources import parse_workloads

# Any number will do, as long as every process uses the same one.
MIGRATION_LOCK = 0xCA91


def django(*, serving: bool = False) -> None:
    """Sets Django up, on a database that has the current schema. Only a server claims its Redis."""
    setup()
    logging.captureWarnings(True)
    with using_database():
        stores.check_database()
        stores.check_redis()
        if pending_migrations():
            with _migration_lock():
                # A crash can come between making an app's first tables and recording that.
                call_command("migrate", interactive=False, verbosity=0, skip_checks=True, fake_initial=True)
        if serving:
            stores.claim_redis()


@contextmanager
def using_database() -> Iterator[None]:
    """Turns the database's errors into advice, and leaves no connection open."""
    try:
        yield
    except db.Error as error:
        raise database_failure(error) from None
    finally:
        db.connections.close_all()


def production() -> None:
    """For `web` and `worker`, which start nothing of their own."""
    values = environment.load()
    if not values["REDIS_URL"]:
        raise Failure(
            "`web` and `worker` need a Redis that they share. Set CAPI_DASHBOARD_REDIS_URL, "
            "or run `serve`, which starts its own."
        )
    if not values["SIMULATED"]:
        instance.mark(values["DATA_DIR"], "real")
    check_files()
    django(serving=True)


def check_files() -> dict[str, str]:
    """Checks the files that settings name. Returns each management cluster's "NAME=CONTEXT"."""
    values = environment.load()
    try:
        contexts = name_contexts(values["KUBECONFIG"], values["CONTEXTS"])
        load_profiles(values["PROFILES"])
        load_links(values["LINKS"])
        load_routes(values["NOTIFICATION_ROUTES"])
        unknown = parse_workloads(values["WORKLOADS"]).keys() - contexts.keys()
    except (ConfigError, DocumentError, ProfileError) as error:
        raise Failure(str(error)) from None
    if unknown:
        raise Failure(
            f"--workload names the management cluster {min(unknown)!r}. Choose from: {', '.join(contexts)}."
        )
    return contexts


def pending_migrations() -> bool:
    executor = MigrationExecutor(db.connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def database_failure(error: db.Error) -> Failure:
    advice = "Check that PostgreSQL is running and that CAPI_DASHBOARD_DATABASE_URL is right."
    if db.connection.vendor == "sqlite":
        name = db.connection.settings_dict["NAME"]
        advice = f"Check the disk space and permissions of {name}, or restore it from a backup."
    cause = str(error).partition("\n")[0]
    # Django wraps the error once more if it cannot make its table of migrations.
    if unwritable := why_unwritable(error) or why_unwritable(error.__context__):
        if db.connection.vendor != "sqlite":
            advice = "Check its disk space, that it is the primary, and that our account owns its tables."
        return Failure(f"Cannot write to the database: {cause}. {unwritable}. {advice}")
    return Failure(f"Cannot use the database: {cause}. {advice}")


@contextmanager
def _migration_lock() -> Iterator[None]:
    """Replicas start together, and only one may migrate."""
    if db.connection.vendor == "postgresql":
        with db.connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        yield  # Closing the connection releases it.
    else:
        with open(settings.DATA_DIR / "migrate.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def listen(host: str, port: int) -> socket.socket:
    try:
        if host == "::":
            # Every address, whichever families this machine has.
            both = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if both else socket.AF_INET
            return socket.create_server(("", port), family=family, dualstack_ipv6=both)
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Failure(
                f"Port {port} on {host} is already in use. Stop what uses it, or choose another --port."
            ) from None
        raise Failure(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --host or --port."
        ) from None


def local_origin() -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "127.0.0.1"}.get(settings.HOST, settings.HOST)
    return f"http://[{host}]:{settings.PORT}" if ":" in host else f"http://{host}:{settings.PORT}"


def public_origin() -> str:
    public = urlsplit(settings.PUBLIC_URL)
    return f"{public.scheme}://{public.netloc}" if public.netloc else local_origin()

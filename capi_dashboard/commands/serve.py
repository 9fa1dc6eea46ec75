"""Everything in one command. `demo` takes the same steps."""

import logging
import shlex
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from django.conf import settings
from redis import Redis, RedisError

from capi_dashboard.commands import Failure, instance, startup
from capi_dashboard.commands.children import Child, keep_running, start_command, until_stopped, workers
from capi_dashboard.config import environment
from capi_dashboard.local import unsaved_history
from capi_dashboard.local.process import Process
from capi_dashboard.local.redis import RedisServer, private_redis

_ANOTHER_LINK = "The link works once. For another, run:"
_LOCKED_OUT = "If you cannot sign in, run this with your account's name, or with --make-admin:"

logger = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    folder = environment.load()["DATA_DIR"]
    instance.mark(folder, "real")
    with until_stopped(), instance.claim(folder) as running:
        choose_port()
        # Pinned now, so that a child restarted after `kubectl config use-context` uses the same cluster.
        environment.assign("CONTEXTS", ",".join(startup.check_files().values()))
        with storage(running) as redis, halves() as children:
            announce({"Data": folder})
            _report_faults()
            keep_running(redis + children)


def choose_port() -> None:
    """Fails now, rather than after a slow start, if the port is taken."""
    values = environment.load()
    with startup.listen(values["HOST"], values["PORT"]) as listener:
        environment.assign("PORT", listener.getsockname()[1])


@contextmanager
def storage(running: IO[str]) -> Iterator[list[Child]]:
    """Redis and the database, with Django set up on them. Returns the Redis process, if it is ours."""
    environment.assign_default("LOG_FORMAT", "text")
    with ExitStack() as stack:
        children = []
        if not environment.is_set("REDIS_URL"):
            redis = stack.enter_context(private_redis())
            stack.enter_context(unsaved_history.kept_in(environment.load()["DATA_DIR"], redis.url()))
            environment.assign("REDIS_URL", redis.url())
            children.append(Child("Redis", partial(_restart, redis), redis.process, partial(_pings, redis)))
        instance.publish(running)
        startup.django(serving=True)
        yield children


def _pings(redis: RedisServer) -> bool:
    try:
        with Redis.from_url(redis.url(), socket_timeout=2, retry=None) as client:
            return bool(client.ping())
    except RedisError:
        return False


def _restart(redis: RedisServer) -> Process:
    redis.start()
    assert redis.process
    return redis.process


@contextmanager
def halves() -> Iterator[list[Child]]:
    """Starts the workers and the web server, and waits until the web server answers."""
    if settings.WORKER_PROCESSES > 1:
        environment.clear("PROBE_PORT")  # They cannot all listen on it.
    with workers(settings.WORKER_PROCESSES) as children:
        children.append(Child("web", partial(start_command, "web"), answers=_answers))
        children[-1].process.wait_until(_answers)
        yield children


def _answers() -> bool:
    connection = HTTPConnection(urlsplit(startup.local_origin()).netloc, timeout=10)
    try:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def announce(details: dict[str, object]) -> str:
    """Prints where things are, and gives the sign-in link if one is needed and can be stored."""
    from pools.access.links import link_at_start

    address, link = settings.PUBLIC_URL or startup.local_origin(), ""
    try:
        with startup.using_database():
            path = link_at_start()
    except Failure as error:
        logger.warning("%s", error)
        sign_in = "no link can be stored"
        advice = "Sessions and tokens still work. Once the database can be written, run:"
    else:
        link = path and startup.public_origin() + path
        sign_in = link or f"{address.rstrip('/')}/accounts/login/"
        advice = _ANOTHER_LINK if link else _LOCKED_OUT
    lines = {"Dashboard": address, "Sign in": sign_in, **details}
    print("".join(f"\n{label + ':':<12}{value}" for label, value in lines.items()))
    print(f"\nCtrl-C stops. {advice}\n  {_link_command()}\n", flush=True)
    return link


def _link_command() -> str:
    """The full command, ready to paste: the program is often not on PATH, and the demo has its own folder."""
    installed = Path(sys.executable).with_name("capi-dashboard")
    program = [str(installed)] if installed.exists() else [sys.executable, str(Path(sys.argv[0]).resolve())]
    return shlex.join([*program, "login-link", "--data-dir", str(settings.DATA_DIR)])


def _report_faults() -> None:
    """Reports unreachable clusters in the background. Not fatal, so that one cannot delay the others."""
    from capi_dashboard.doctor import clusters, site
    from capi_dashboard.doctor.results import Check
    from pools.fleet.connections import management_names

    def report(check: Check) -> None:
        for result in check():
            if result.level == "fail":
                logger.warning("%s %s", result.message, result.fix)

    for check in [site.redis, *(partial(clusters.reachable, name) for name in management_names())]:
        threading.Thread(target=report, args=[check], daemon=True).start()

"""The Celery app, and the worker that runs it."""

import os
import signal
import socket
import sys
import warnings
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from celery import Celery, signals
from celery.exceptions import SecurityWarning
from django.conf import settings
from kombu.transport import redis as kombu_redis

from pools.fleet.redis_owner import ForeignRedisError
from pools.fleet.redis_pools import (
    SENTINEL_SCHEMES,
    FollowingConnection,
    FollowingTlsConnection,
    sentinel_address,
)
from topology.mirror import keys

QUEUES = ["default", "mirror"]


def broker_url(redis_url: str) -> str:
    """Celery spells a Unix socket, and TLS verification, differently from redis-py."""
    url = urlsplit(redis_url)
    query = dict(parse_qsl(url.query))
    if url.scheme == "unix":
        return f"redis+socket://{url.netloc}{url.path}?virtual_host={query.get('db', 0)}"
    path = f"/{query.pop('db')}" if "db" in query else url.path
    if url.scheme == "rediss":
        # Without this, Celery would accept any certificate.
        query = {"ssl_cert_reqs": "required", **query}
    return f"{url.scheme}://{url.netloc}{path}{'?' if query else ''}{urlencode(query)}"


class _FollowingChannel(kombu_redis.Channel):
    connection_class = FollowingConnection
    connection_class_ssl = FollowingTlsConnection


class _FollowingTransport(kombu_redis.Transport):
    Channel = _FollowingChannel


def _broker(redis_url: str) -> dict[str, Any]:
    options = {"global_keyprefix": keys.BROKER, "socket_timeout": 10, "socket_connect_timeout": 5}
    if not redis_url.startswith(SENTINEL_SCHEMES):
        return {
            "broker_url": broker_url(redis_url) if redis_url else "memory://",
            "broker_transport": f"{__name__}:_FollowingTransport" if redis_url.startswith("redis") else None,
            "broker_transport_options": options,
        }
    address = sentinel_address(redis_url)
    login = ":".join(quote(address.login.get(part, ""), safe="") for part in ("username", "password"))
    places = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in address.sentinels]
    return {
        "broker_url": ";".join(f"sentinel://{login}@{place}/{address.database}" for place in places),
        "broker_use_ssl": address.tls or None,
        "broker_transport_options": {
            **options,
            "master_name": address.service,
            "sentinel_kwargs": address.sentinel_options,
        },
    }


def _configuration() -> dict[str, Any]:
    return {
        **_broker(settings.REDIS_URL),
        # Such as a full Redis, or the end of a wait on a primary that was demoted.
        "broker_channel_error_retry": True,
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "task_publish_retry": False,
        "task_default_queue": "default",
        "task_routes": {"pools.tasks.mirror_management": {"queue": "mirror"}},
        # Messages only trigger work, and leases and SQL hold the state. So there is no redelivery or result.
        "task_ignore_result": True,
        "task_acks_late": False,
        "worker_prefetch_multiplier": 1,
        # After a reconnection Celery would count endless tasks against the prefetch until they end.
        "worker_enable_prefetch_count_reduction": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "worker_enable_remote_control": False,
        "worker_hijack_root_logger": False,
        "worker_redirect_stdouts": False,
    }


app = Celery("capi_dashboard", task_cls="pools.worker.task:WaitingTask")
app.add_defaults(_configuration)
app.set_default()


def run_worker() -> None:
    """Blocks until SIGTERM or Ctrl-C. Django must be set up. Raises ForeignRedisError."""
    import celery.apps.worker

    from pools.fleet.connections import management_names
    from pools.worker import database_watch, periodic, supervisor

    watcher, sender = supervisor.Supervisor(app), periodic.PeriodicSender(app)
    database = database_watch.DatabaseWatch()
    app.conf.imports = supervisor.TASK_MODULES
    # With a receiver here, Celery leaves Django's logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_ready.connect(lambda **_: watcher.consuming.set(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: watcher.stop(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: sender.stop(), weak=False)
    # Celery warns root about pickle, which this app does not accept.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # It writes straight to a file descriptor, in among the structured logs.
    celery.apps.worker.safe_say = lambda message, *_, **__: None
    worker = app.Worker(
        hostname=f"{os.getpid()}@{socket.gethostname()}",
        queues=QUEUES,
        pool_cls="threads",
        # Enough threads for one worker to mirror every management cluster and still run short tasks.
        concurrency=len(management_names()) + periodic.SHORT_TASK_SLOTS,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    # Until Celery has its own handler. A container's first process would ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    watcher.start()
    try:
        # A Redis that is down now may turn out to hold another installation's queue.
        watcher.answered.wait()
        if not watcher.other_owner:
            sender.start()
            database.start()
            worker.start()
    finally:
        watcher.stop()
        sender.stop()
        database.stop()
    watcher.join(timeout=5)
    if watcher.other_owner:
        raise ForeignRedisError(watcher.other_owner)
    if worker.exitcode:
        raise SystemExit(worker.exitcode)

"""/healthz and /readyz."""

from collections.abc import Callable

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from redis import Redis, RedisError

from pools.fleet.database_outage import current_outage
from pools.fleet.redis_pools import open_pool
from topology.mirror.refusals import REPLICA, write_refusal


def database_fault() -> str | None:
    try:
        with connection.cursor() as cursor:
            # A real table, since SQLite answers `SELECT 1` whatever has become of its file.
            cursor.execute("SELECT 1 FROM django_migrations LIMIT 1")
    except DatabaseError as error:
        return str(error)
    return None


def redis_fault() -> str | None:
    if not settings.REDIS_URL:
        return "REDIS_URL is not set"
    try:
        with Redis.from_pool(
            open_pool(settings.REDIS_URL, socket_timeout=2, socket_connect_timeout=2)
        ) as redis:
            redis.ping()
            # A full Redis leaves us ready, so that people still reach the pages that say so.
            return REPLICA if write_refusal(redis) == REPLICA else None
    except RedisError as error:
        return str(error)


def healthz() -> HttpResponse:
    return JsonResponse({"status": "ok"})


def readyz() -> HttpResponse:
    # The probe is public, so name the failing part but not the error, which can contain host names.
    faults = {"database": database_fault(), "redis": redis_fault()}
    parts = {part: "ok" if fault is None else "unavailable" for part, fault in faults.items()}
    ready = all(fault is None for fault in faults.values())
    # Still ready, or every Pod would leave service at once and take the reads with it.
    if ready and current_outage():
        parts["database"] = "unwritable"
    return JsonResponse({"status": "ok" if ready else "unavailable", **parts}, status=200 if ready else 503)


PROBES = {"/healthz": healthz, "/readyz": readyz}


class ProbeMiddleware:
    """Answers ahead of sign-in, the host check and the TLS redirect: a kubelet asks by IP address."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        probe = PROBES.get(request.path_info)
        if probe is None or request.method not in ("GET", "HEAD"):
            return self.get_response(request)
        response = probe()
        response["Cache-Control"] = "no-store"
        return response

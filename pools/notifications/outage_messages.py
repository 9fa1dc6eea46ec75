"""Tells every route that the outbox cannot be written, and when it can again. Redis holds who was told."""

import logging
import time
from datetime import UTC, datetime, timedelta
from typing import Any

from django.urls import reverse

from pools.fleet.connections import redis_client
from pools.fleet.database_outage import DatabaseOutage
from pools.notifications.delivery import CLAIM, GIVE_UP, RUN_SECONDS
from pools.notifications.events import RESOLVED
from pools.notifications.messages import Notification, delivery_of, send_together
from pools.notifications.routes import NotificationRoute, all_routes
from pools.status.health.findings import Level
from topology.mirror.keys import TOLD_OF_OUTAGE
from topology.mirror.leases import take_turn

logger = logging.getLogger(__name__)

# An ordinary failover is over sooner, and should wake nobody.
TELL_AFTER = timedelta(minutes=1)
_DELAYED, _RESUMED = "notifications.delayed", "notifications.resumed"


def tell_of_outage(outage: DatabaseOutage, now: datetime) -> None:
    """A route's filters do not apply, since whatever it asks for is held up."""
    if now - outage.since < TELL_AFTER:
        return
    redis, deadline = redis_client(), time.monotonic() + RUN_SECONDS
    told = redis.hgetall(TOLD_OF_OUTAGE)
    for route in all_routes():
        if route.name.encode() in told or time.monotonic() > deadline:
            continue
        if _take_turn(route, _DELAYED, outage.since) and _send(route, _delayed(outage)):
            redis.hset(TOLD_OF_OUTAGE, route.name, int(outage.since.timestamp()))
    redis.expire(TOLD_OF_OUTAGE, GIVE_UP)


def tell_of_recovery(now: datetime) -> None:
    redis, deadline = redis_client(), time.monotonic() + RUN_SECONDS
    told: Any = redis.hgetall(TOLD_OF_OUTAGE)
    for route in all_routes():
        if route.name.encode() not in told or time.monotonic() > deadline:
            continue
        since = datetime.fromtimestamp(int(told[route.name.encode()]), UTC)
        # Where an incident cannot be resolved, the good news would open another.
        silent = route.pager is not None and route.pager.resolves is None
        if silent or (_take_turn(route, _RESUMED, since) and _send(route, _resumed(route, since, now))):
            redis.hdel(TOLD_OF_OUTAGE, route.name)


def _take_turn(route: NotificationRoute, event: str, since: datetime) -> bool:
    """One worker sends. If it fails or dies, another tries when the turn has run out."""
    return take_turn(redis_client(), f"{event}:{route.name}:{_key(since)}", CLAIM.total_seconds())


def _send(route: NotificationRoute, notification: Notification) -> bool:
    if failure := send_together(route, [delivery_of(notification, route)]):
        logger.warning("Cannot tell %s of the database: %s It will be retried.", route.name, failure.message)
    return failure is None


def _delayed(outage: DatabaseOutage) -> Notification:
    text = (
        f"Notifications are held up, so you will not hear of faults. {outage.cause}, since "
        f"{outage.since:%d %b %H:%M} UTC. The command capi-dashboard doctor shows the cause."
    )
    return _notification(_key(outage.since), _DELAYED, "failed", text, outage.since, outage.since)


def _resumed(route: NotificationRoute, since: datetime, now: datetime) -> Notification:
    text = "Notifications are being sent again, with those that were held up. The database can be written."
    if route.pager:  # The same key, so that it resolves the first message's incident.
        return _notification(_key(since), RESOLVED, "notice", text, since, now)
    return _notification(f"{_key(since)}:over", _RESUMED, "notice", text, since, now)


def _key(since: datetime) -> str:
    return f"database:{int(since.timestamp())}"


def _notification(
    key: str, event: str, level: Level, text: str, since: datetime, at: datetime
) -> Notification:
    return Notification(
        key=key,
        event=event,
        level=level,
        management="",
        namespace="",
        text=text,
        path=reverse("problems"),
        data={"since": since},
        at=at,
    )

"""Queues notifications. Call it in the transaction that records the event, so that both commit together."""

from collections.abc import Callable, Mapping
from datetime import datetime

from django.utils import timezone

from pools.notifications.events import EVENT_LEVELS
from pools.notifications.messages import Notification, delivery_of
from pools.notifications.models import Delivery
from pools.notifications.routes import all_routes
from topology.records import ClusterKey, PoolKey

LabelLookup = Callable[[str, PoolKey | ClusterKey], Mapping[str, str] | None]

# The timeline adds one. It keeps labels in SQL, so that a transaction need not wait for Redis.
LABEL_LOOKUPS: list[LabelLookup] = []


def destinations() -> dict[str, str]:
    return {route.name: route.url for route in all_routes()}


def announce(
    *,
    key: str,
    event: str,
    management: str,
    namespace: str,
    text: str,
    path: str,
    data: Mapping[str, object],
    at: datetime | None = None,
    about: PoolKey | ClusterKey | None = None,
) -> None:
    """Does nothing for a `key` that was announced before. Selectors are matched on the labels of `about`."""
    level = EVENT_LEVELS.get(event, "notice")
    # A caller's own event has no name that a route could give, so it goes to the two webhook settings.
    routes = [
        route
        for route in all_routes()
        if event in route.events or (event not in EVENT_LEVELS and route.name == route.format)
    ]
    labels = None
    if about and any(route.selector for route in routes):
        labels = next((lookup(management, about) for lookup in LABEL_LOOKUPS), None)
    notification = Notification(
        key=key,
        event=event,
        level=level,
        management=management,
        namespace=namespace,
        text=text,
        path=path,
        data=data,
        at=at or timezone.now(),
    )
    Delivery.objects.bulk_create(
        [
            delivery_of(notification, each)
            for each in routes
            if each.covers(management, namespace, labels, level)
        ],
        ignore_conflicts=True,
    )

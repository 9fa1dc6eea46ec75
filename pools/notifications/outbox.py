"""Queues notifications. Call it in the transaction that records the event, so that both commit together."""

from collections.abc import Mapping
from datetime import datetime

from django.utils import timezone

from pools.notifications.events import EVENT_LEVELS
from pools.notifications.messages import Notification, delivery_of
from pools.notifications.models import Delivery
from pools.notifications.routes import all_routes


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
    labels: Mapping[str, str] | None,
) -> None:
    """Does nothing for a `key` that was announced before. Unknown `labels` match no selector."""
    level = EVENT_LEVELS[event]
    routes = [route for route in all_routes() if event in route.events]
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

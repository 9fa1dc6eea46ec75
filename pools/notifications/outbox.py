"""Queues notifications. Call it in the transaction that records the event, so that both commit together."""

from collections.abc import Mapping
from datetime import datetime

import msgspec
from django.utils import timezone

from pools.notifications.events import EVENT_LEVELS, RESOLVED
from pools.notifications.messages import Notification, delivery_of
from pools.notifications.models import Delivery
from pools.notifications.routes import all_routes


def announce(
    *,
    key: str,
    event: str,
    management: str,
    namespace: str,
    cluster: str = "",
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
        cluster=cluster,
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


def resolve(event: str, key_prefix: str) -> None:
    """Ends the incidents that this one of `LASTING_EVENTS` opened, on the pagers that were sent it.

    The outbox says which those are, since labels and filters may have changed meanwhile.
    """
    pagers = [route.name for route in all_routes() if route.pager and route.pager.resolves]
    opened = Delivery.objects.filter(destination__in=pagers, event=event, key__startswith=key_prefix)
    Delivery.objects.bulk_create(map(_resolution_of, opened.order_by("pk")), ignore_conflicts=True)


def _resolution_of(opening: Delivery) -> Delivery:
    body = msgspec.json.decode(opening.body)
    return Delivery(
        key=f"{body.get('about')}:resolved",
        destination=opening.destination,
        event=RESOLVED,
        management=opening.management,
        namespace=opening.namespace,
        cluster=opening.cluster,
        body=msgspec.json.encode(body | {"text": f"Resolved: {body['text']}", "level": "notice"}).decode(),
    )

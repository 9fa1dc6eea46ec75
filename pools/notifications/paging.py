"""Sends one delivery to a pager, where it opens or resolves the incident with its key."""

from typing import Any

import msgspec

from pools.notifications.events import RESOLVED
from pools.notifications.models import Delivery
from pools.notifications.pagers import NEVER_PAGED, Pager
from pools.notifications.sending import DeliveryFailure, apprise_service, notify_by_apprise, with_link

# For a row that was queued while the route had another URL, or by an earlier release.
_NOT_SENT = DeliveryFailure("It was not sent, since it would open an incident on this pager.", rejected=True)


def page(url: str, pager: Pager, delivery: Delivery) -> DeliveryFailure | None:
    is_end = delivery.event in ("problem.closed", RESOLVED)
    options = pager.resolves if is_end else pager.opens
    if options is None or delivery.event in NEVER_PAGED:
        return _NOT_SENT
    body, service = msgspec.json.decode(delivery.body), apprise_service(url)
    text = with_link(body["text"], body.get("url"), service.body_maxlen)
    level = "closed" if is_end else body.get("level", "notice")
    for key in _incident_keys(delivery, body):
        # The title is what a pager reads out. Where it takes no key, only the title tells incidents apart.
        keyed, mark = ({pager.key_option: key}, "") if pager.key_option else ({}, f" ({body.get('about')})")
        title = body["text"][: service.title_maxlen - len(mark)] + mark
        if failure := notify_by_apprise(url, title, text, level, **options, **keyed):
            return failure
    return None


def _incident_keys(delivery: Delivery, body: dict[str, Any]) -> list[str]:
    """Rows stored by 0.2.0 have no `incident`, and their incidents have no route's name in the key."""
    key, old_key = body.get("incident"), f"capi-dashboard:{body.get('about')}"
    if key is None:
        return [old_key]
    opened = Delivery.objects.filter(
        destination=delivery.destination, event="problem.opened", body__contains=f'"{key}"'
    )
    return [key, old_key] if delivery.event == "problem.closed" and not opened.exists() else [key]

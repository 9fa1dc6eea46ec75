"""Queues notifications. Call it in the transaction that records the event, so that both commit together."""

import html
from collections.abc import Mapping
from datetime import datetime

import msgspec
from django.conf import settings
from django.urls import get_script_prefix
from django.utils import timezone

from pools.webhooks.models import Delivery

MAX_TEXT = 2000


def destinations() -> dict[str, str]:
    urls = {"json": settings.WEBHOOK_URL, "slack": settings.SLACK_WEBHOOK_URL}
    return {name: url for name, url in urls.items() if url}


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
) -> None:
    """Does nothing for a `key` that was announced before, or when no webhook is set."""
    text = text[:MAX_TEXT]
    # `reverse` adds the public prefix in a request, but not in a worker's threads.
    url = f"{settings.PUBLIC_URL}/{path.removeprefix(get_script_prefix())}" if settings.PUBLIC_URL else None
    where = {"management": management, "namespace": namespace}
    bodies = {
        "json": {"id": key, "event": event, "at": at or timezone.now(), **where}
        | {"text": text, "url": url, "data": data, "simulated": settings.SIMULATED},
        "slack": _for_slack(f"{text} [{management}/{namespace}]", url),
    }
    Delivery.objects.bulk_create(
        [
            Delivery(
                key=key,
                destination=name,
                event=event,
                body=msgspec.json.encode(bodies[name]).decode(),
                **where,
            )
            for name in destinations()
        ],
        ignore_conflicts=True,
    )


def _for_slack(text: str, url: str | None) -> dict[str, object]:
    # Slack reads <...> as a link or a mention, and a provider's message could hold either.
    safe = html.escape(f"Simulated: {text}" if settings.SIMULATED else text, quote=False)
    return {"text": f"{safe} <{url}|Open>" if url else safe, "unfurl_links": False}

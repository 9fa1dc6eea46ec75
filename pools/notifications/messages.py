"""Writes a notification in each route's format, and several as one message."""

import html
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec
from django.conf import settings
from django.urls import get_script_prefix

from pools.notifications.models import Delivery
from pools.notifications.paging import page
from pools.notifications.routes import NotificationRoute
from pools.notifications.sending import (
    DeliveryFailure,
    apprise_service,
    notify_by_apprise,
    post_json,
    with_link,
)
from pools.status.health.findings import LEVELS, Level
from pools.status.wording import counted, listed
from topology.text import safe_text, safe_values

MAX_TEXT = 2000
_LONGEST_MESSAGE = 24_000  # Slack takes 40,000 characters, and Teams 28 kB
_ROOM_FOR_THE_REST = 200
_VERBS = {
    "no_effect": "had no effect",
    "awaits_approval": "waiting for approval",
    "awaits_commit": "waiting for a commit",
    "awaits_data": "waiting for data",
}


class Notification(msgspec.Struct, frozen=True, kw_only=True):
    key: str
    event: str
    level: Level
    management: str  # empty if it is about several, as are `namespace` and `cluster`
    namespace: str
    cluster: str = ""
    text: str
    path: str
    data: Mapping[str, object]
    at: datetime


def public_link(path: str) -> str | None:
    # `reverse` adds the public prefix in a request, but not in a worker's threads.
    return f"{settings.PUBLIC_URL}/{path.removeprefix(get_script_prefix())}" if settings.PUBLIC_URL else None


def delivery_of(notification: Notification, route: NotificationRoute) -> Delivery:
    return Delivery(
        key=notification.key,
        destination=route.name,
        event=notification.event,
        management=notification.management,
        namespace=notification.namespace,
        cluster=notification.cluster,
        body=msgspec.json.encode(_body(notification, route)).decode(),
    )


def _body(news: Notification, route: NotificationRoute) -> dict[str, object]:
    text, url = safe_text(news.text, lines=True)[:MAX_TEXT], public_link(news.path)
    if route.format == "json":
        head = {"id": news.key, "event": news.event, "at": news.at}
        where = {"management": news.management, "namespace": news.namespace}
        data = safe_values(msgspec.to_builtins(news.data))
        return {**head, **where, "text": text, "url": url, "data": data, "simulated": settings.SIMULATED}
    place = "/".join(filter(None, (news.management, news.namespace)))
    text = "Simulated: " * settings.SIMULATED + text + f" [{place}]" * bool(place)
    if route.format == "apprise":
        # Two routes can share a pager's service, and one's recovery must not resolve the other's incident.
        incident = f"capi-dashboard:{route.name}:{_about(news)}"
        level = "notice" if news.event == "problem.eased" else news.level
        return {"text": text, "url": url, "level": level, "about": _about(news), "incident": incident}
    # Slack reads <...> as a link or a mention, and a provider's message could hold either.
    safe = html.escape(text, quote=False)
    return {"text": f"{safe} <{url}|Open>" if url else safe, "unfurl_links": False}


def _about(news: Notification) -> str:
    """Notifications about the same thing share an incident."""
    if news.event.startswith("problem."):
        return str(news.data["id"])
    return f"rollout:{news.data['id']}" if news.event == "rollout.stalled" else news.key


def send_together(route: NotificationRoute, deliveries: Sequence[Delivery]) -> DeliveryFailure | None:
    first = deliveries[0]
    if route.pager:
        (only,) = deliveries
        return page(route.url, route.pager, only)
    if route.format != "apprise" and len(deliveries) == 1:
        return post_json(route.url, first.body, first.key)
    bodies = [msgspec.json.decode(each.body) for each in deliveries]
    title = _title(deliveries)
    if route.format == "apprise":
        return _by_apprise(route.url, title, deliveries, bodies)
    lines = _fitted([f"• {each['text']}" for each in bodies], _LONGEST_MESSAGE)
    message = {"text": "\n".join([f"*{title}*", *lines]), "unfurl_links": False}
    return post_json(route.url, msgspec.json.encode(message).decode(), first.key)


def _by_apprise(
    url: str, title: str, deliveries: Sequence[Delivery], bodies: list[dict[str, Any]]
) -> DeliveryFailure | None:
    room = min(apprise_service(url).body_maxlen, _LONGEST_MESSAGE) - len(title) - 4
    longest = room - _ROOM_FOR_THE_REST * (len(bodies) > 1)
    lines = [with_link(body["text"], body.get("url"), longest) for body in bodies]
    pairs = zip(deliveries, bodies, strict=True)
    levels = [body.get("level", "notice") for each, body in pairs if each.event != "problem.closed"]
    level = min(levels, key=LEVELS.index, default="closed")
    return notify_by_apprise(url, title, "\n".join(_fitted(lines, room)), level)


def _title(deliveries: Sequence[Delivery]) -> str:
    """Such as "98 rollouts started and 1 problem opened"."""
    parts = []
    for event, count in Counter(each.event for each in deliveries).items():
        noun, _, verb = event.partition(".")
        subject = counted(count, noun) if len(deliveries) > 1 else noun.capitalize()
        parts.append(f"{subject} {_VERBS.get(verb, verb)}".strip())
    return listed(parts, most=len(parts))


def _fitted(lines: list[str], room: int) -> list[str]:
    if len(lines) == 1 or sum(len(line) + 1 for line in lines) <= room:
        return lines
    kept, room = lines[:1], room - _ROOM_FOR_THE_REST - len(lines[0])
    for line in lines[1:]:
        room -= len(line) + 1
        if room < 0:
            break
        kept.append(line)
    return [*kept, f"And {len(lines) - len(kept)} more. {public_link('') or ''}".strip()]

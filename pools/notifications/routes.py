"""Who is told of what: the routes file, and the two webhook settings as routes for the whole fleet."""

import functools
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_args

from django.conf import settings
from msgspec import Struct

from pools.access.selector import LabelSelector
from pools.fleet.selector import SelectorError, parse_selector
from pools.notifications.events import EVENT_LEVELS, events_named
from pools.notifications.pagers import Pager, pager_at
from pools.notifications.sending import url_fault
from pools.status.health.findings import LEVELS, Level
from topology.documents import read_list

RouteFormat = Literal["json", "slack", "apprise"]
MAX_ROUTES = 200

_FORMATS: tuple[RouteFormat, ...] = get_args(RouteFormat)
_KEYS = ("name", *_FORMATS, "managements", "namespaces", "selector", "level", "events")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,62}", re.ASCII)
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class NotificationRoute(Struct, frozen=True):
    name: str
    format: RouteFormat
    url: str  # a secret
    events: frozenset[str]
    managements: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    selector: LabelSelector = LabelSelector()
    level: Level = "notice"
    pager: Pager | None = None

    def __repr__(self) -> str:
        return f"<route {self.name}>"

    def covers(self, management: str, namespace: str, labels: Mapping[str, str] | None, level: Level) -> bool:
        """Labels that are not known match no selector, not even `team!=ml`."""
        return (
            (not self.managements or management in self.managements)
            and (not self.namespaces or namespace in self.namespaces)
            and (not self.selector or (labels is not None and self.selector.matches(dict(labels))))
            and LEVELS.index(level) <= LEVELS.index(self.level)
        )


def all_routes() -> list[NotificationRoute]:
    events = events_named(settings.WEBHOOK_EVENTS)
    urls: dict[RouteFormat, str] = {"json": settings.WEBHOOK_URL, "slack": settings.SLACK_WEBHOOK_URL}
    plain = [NotificationRoute(name, name, url, events) for name, url in urls.items() if url]
    return [*plain, *_loaded(settings.NOTIFICATION_ROUTES)]


def load_routes(path: Path | None) -> tuple[NotificationRoute, ...]:
    """Raises DocumentError, which never quotes a URL."""
    names: set[str] = set()

    def read(entry: Any) -> NotificationRoute:
        if (route := _route(entry)).name in names:
            raise ValueError(f"an earlier route is also called {route.name}.")
        names.add(route.name)
        return route

    return tuple(read_list(Path(path), f"The routes file {path}", "route", read, MAX_ROUTES)) if path else ()


_loaded = functools.cache(load_routes)


def _route(entry: Any) -> NotificationRoute:
    if not isinstance(entry, dict):
        raise ValueError("it must be a mapping, with a `name` and one of `json`, `slack` and `apprise`.")
    for key, value in entry.items():
        if key not in _KEYS:
            raise ValueError(_unknown_key(str(key)))
        # An empty filter is most likely a value that went missing, and must not mean the whole fleet.
        if value is None or value == [] or not str(value).strip():
            raise ValueError(f"`{key}` is empty. Give it a value, or leave it out.")
    name, level = _text(entry, "name"), _text(entry, "level").lower() or "notice"
    if not _NAME.fullmatch(name):
        raise ValueError("it needs a `name` of at most 63 letters, digits, '-', '_' and '.'.")
    if name in ("json", "slack"):
        raise ValueError(f"the name {name} is kept for the webhook settings. Choose another.")
    formats = [each for each in _FORMATS if each in entry]
    if len(formats) != 1:
        raise ValueError("it needs exactly one of `json`, `slack` and `apprise`, with a URL.")
    url = _text(entry, formats[0])
    if fault := url_fault(url, by_apprise=formats == ["apprise"]):
        raise ValueError(f"`{formats[0]}` {fault}")
    if level not in LEVELS:
        raise ValueError(f"`level` must be one of {', '.join(LEVELS)}.")
    namespaces = _words(entry, "namespaces")
    if not all(map(_NAMESPACE.fullmatch, namespaces)):
        raise ValueError("`namespaces` takes whole names in lower case, with no patterns.")
    named = [each.lower() for each in _words(entry, "events")]
    events = _events(named)
    if pager := pager_at(url) if formats == ["apprise"] else None:
        events = pager.events(events, asked_for=events if "level" in entry else named)
    return NotificationRoute(
        name,
        formats[0],
        url,
        events,
        _words(entry, "managements"),
        namespaces,
        _selector(_text(entry, "selector")),
        level,
        pager,
    )


def _unknown_key(key: str) -> str:
    # A key that is no plain word may be a URL on the wrong line.
    quoted = f"`{key}`" if re.fullmatch(r"[A-Za-z_-]{1,24}", key) else "one of its keys"
    close = get_close_matches(key.lower(), _KEYS, n=1)
    advice = f"Did you mean `{close[0]}`?" if close else f"The keys are {', '.join(_KEYS)}."
    return f"{quoted} is not known. {advice}"


def _text(entry: dict[str, Any], key: str) -> str:
    value = entry.get(key, "")
    if not isinstance(value, str):
        raise ValueError(f"`{key}` must be one piece of text. Put it in quotes.")
    return value.strip()


def _words(entry: dict[str, Any], key: str) -> tuple[str, ...]:
    value = entry.get(key, [])
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(each, str) and each.strip(", ") for each in items):
        raise ValueError(f"`{key}` must be a list of names. Put a number, true or false in quotes.")
    return tuple(word for each in items for word in each.replace(",", " ").split())


def _events(names: Iterable[str]) -> frozenset[str]:
    try:
        return events_named(names) or frozenset(EVENT_LEVELS)
    except ValueError as error:
        raise ValueError(f"`events` {error}.") from None


def _selector(text: str) -> LabelSelector:
    if "://" in text:
        raise ValueError("`selector` holds a URL. It takes labels, as in team=ml.")
    try:
        return parse_selector(text)
    except SelectorError as error:
        raise ValueError(error.message) from None

"""Answers polls from what Django said a moment ago, so that a crowd of tabs costs little more than a few."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NamedTuple, TypeVar
from wsgiref.types import WSGIEnvironment

from capi_dashboard.web.bridge import Reply
from pools.web.live.changes import ChangeListener
from pools.web.live.readers import ACCESS_TOPICS
from pools.web.live.rendering import SHARED_WITH, TOPICS_READ

# A tab gives up on a poll after 10 s, so one that has waited this long is not worth a thread.
POLL_WAIT_SECONDS = 9
# Sessions expire and pages age with no announcement, so a caller reaches Django at least this often.
_REPEAT_SECONDS = 8
# Shorter than the time between a tab's timed polls, so no tab gets older content than it shows.
_SHARE_SECONDS = 1.5
# Whether an address is shared follows from its view, so it can be remembered for long.
_SHARED_SECONDS = 300
_MOST_KEPT = 5000
_CALLER = ("HTTP_COOKIE", "HTTP_AUTHORIZATION", "HTTP_HOST", "HTTP_X_FORWARDED_PROTO")
_REGION = ("REQUEST_METHOD", "PATH_INFO", "QUERY_STRING", "HTTP_ACCEPT_ENCODING")

_Value = TypeVar("_Value")


class DjangoAnswer(NamedTuple):
    reply: Reply
    tables: set[str]
    """The topics of the tables that it read."""
    began: float
    """When a thread took the request up, which can be seconds after it came."""


_Ask = Callable[[WSGIEnvironment], Awaitable[DjangoAnswer]]


class _Heard(NamedTuple, Generic[_Value]):
    value: _Value
    asked_at: float
    topics: frozenset[str]


class _Recent(Generic[_Value]):
    """Values that hold for some seconds, or until one of their topics changes."""

    def __init__(self, changes: ChangeListener, seconds: float) -> None:
        self._changes, self._seconds = changes, seconds
        self._kept: dict[Hashable, _Heard[_Value]] = {}  # oldest first

    def get(self, key: Hashable, now: float) -> _Value | None:
        heard = self._kept.get(key)
        if not (heard and now - heard.asked_at < self._seconds and self._changes.listening):
            return None
        return None if self._changes.changed_since(heard.asked_at, heard.topics) else heard.value

    def put(self, key: Hashable, heard: _Heard[_Value]) -> None:
        self._kept.pop(key, None)
        while self._kept:
            oldest, known = next(iter(self._kept.items()))
            if heard.asked_at - known.asked_at < self._seconds and len(self._kept) < _MOST_KEPT:
                break
            del self._kept[oldest]
        self._kept[key] = heard


class PollCache:
    """Use it only on the event loop."""

    def __init__(self, changes: ChangeListener, ask: _Ask) -> None:
        self._ask = ask
        self._nothing_new = _Recent[Reply](changes, _REPEAT_SECONDS)
        self._scoped_roles = _Recent[Hashable](changes, _REPEAT_SECONDS)
        self._updates = _Recent[Reply](changes, _SHARE_SECONDS)
        self._shared = _Recent[bool](changes, _SHARED_SECONDS)
        self._asking: dict[Hashable, asyncio.Event] = {}

    async def answer(self, environ: WSGIEnvironment) -> Reply:
        came, caller, region = time.monotonic(), _facts(environ, _CALLER), _facts(environ, _REGION)
        shown = environ.get("HTTP_X_REVISION", "").encode("latin-1")
        if reply := self._nothing_new.get((caller, region, shown), came):
            return reply
        # Whatever a person has just done or asked for gets an answer of its own.
        scoped_roles = self._scoped_roles.get(caller, came) if "HTTP_X_TIMED_POLL" in environ else None
        key = region, scoped_roles
        if not self._shared.get(key, came):
            return await self._from_django(environ)
        if key in self._asking and not self._updates.get(key, came):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._asking[key].wait(), POLL_WAIT_SECONDS)
        if update := self._updates.get(key, came):
            return _without_content(update) if _revision_of(update) == shown else update
        if key in self._asking:
            return await self._from_django(environ)
        self._asking[key] = asyncio.Event()
        try:
            return await self._from_django(environ)
        finally:
            self._asking.pop(key).set()

    async def _from_django(self, environ: WSGIEnvironment) -> Reply:
        caller, region = _facts(environ, _CALLER), _facts(environ, _REGION)
        reply, tables, now = await self._ask(environ)
        is_update = "HTTP_X_REVISION" in environ and TOPICS_READ in environ and reply.status in (200, 204)
        if is_update and b"set-cookie" not in dict(reply.headers):
            topics = frozenset(tables | environ[TOPICS_READ])
            key = caller, region, _revision_of(reply)
            self._nothing_new.put(key, _Heard(_without_content(reply), now, topics))
            if scoped_roles := environ.get(SHARED_WITH):
                self._scoped_roles.put(caller, _Heard(scoped_roles, now, ACCESS_TOPICS))
                self._shared.put((region, scoped_roles), _Heard(True, now, frozenset()))
                if reply.status == 200:
                    self._updates.put((region, scoped_roles), _Heard(reply, now, frozenset()))
        return reply


def _facts(environ: WSGIEnvironment, names: tuple[str, ...]) -> Hashable:
    return tuple(map(environ.get, names))


def _revision_of(reply: Reply) -> bytes:
    return dict(reply.headers).get(b"x-revision", b"")


def _without_content(reply: Reply) -> Reply:
    about_content = b"content-length", b"content-encoding"
    return Reply(204, [each for each in reply.headers if each[0] not in about_content])

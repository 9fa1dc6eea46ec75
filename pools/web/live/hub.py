"""Keeps a process's streams current. It runs on the event loop, and leaves all that blocks to two threads."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from django.db import Error as DatabaseError
from redis import RedisError

from pools.access.roles import ScopedRole
from pools.fleet.errors import DomainError
from pools.web.live.changes import ChangeListener
from pools.web.live.readers import AccessCheck
from pools.web.live.regions import check_region, pack
from pools.web.live.rendering import REDRAW_SECONDS
from pools.web.live.stream import TabStream, event
from pools.web.live.subscriptions import FollowedRegion, Subscription
from pools.web.live.watch import RegionWatch

logger = logging.getLogger(__name__)

MOST_STREAMS = 5000
MOST_STREAMS_EACH = 100
# Access is checked, and then a beat is sent, this often. static/js/stream.js gives up after 10 s without one.
BEAT_SECONDS = 3.0
_ACCESS_CHECK_SECONDS = 3.0
_PASS_SECONDS = 0.2
# The hub rests for this share of the time that it worked, so that clicks are served meanwhile.
_REST = 0.5
# Redrawing text that ages takes at most this share of the time, however many tabs are open.
_REDRAW_SHARE = 0.005
# What it costs when a tab has to ask for its own content.
_REQUEST_SECONDS = 0.01


class StreamHub:
    def __init__(self) -> None:
        """Create a Hub on the running event loop."""
        loop = asyncio.get_running_loop()
        self._wake = asyncio.Event()
        self._streams: set[TabStream] = set()
        self._held: Counter[str] = Counter()
        self._watches: dict[tuple[str, int, tuple[ScopedRole, ...]], RegionWatch] = {}
        self._renderer = ThreadPoolExecutor(1, "regions")
        self._guard = ThreadPoolExecutor(1, "access")
        self._closed = False
        self._pass_began = self._next_redraw = time.monotonic()
        self.changes = ChangeListener(lambda: self._closed or loop.call_soon_threadsafe(self._wake.set))
        self.changes.start()
        self._tasks = [loop.create_task(self._follow()), loop.create_task(self._check_access())]

    def join(self, subscription: Subscription) -> TabStream | None:
        """None if the tab should poll instead."""
        holder = subscription.reader.principal
        full = len(self._streams) >= MOST_STREAMS or self._held[holder.id] >= MOST_STREAMS_EACH
        if full or self._closed or not self.changes.listening:
            return None
        stream = TabStream(subscription)
        self._streams.add(stream)
        self._held[holder.id] += 1
        for region in stream.regions:
            key = region.url, region.every, holder.scoped_roles
            watch = self._watches.setdefault(key, RegionWatch(region.url, region.every, holder))
            if watch.state == region.revision.state and not self._has_changed(watch):
                _confirm(watch, stream, region)
            else:
                watch.streams[stream], watch.has_newcomers = None, True
                self._wake.set()
        return stream

    def leave(self, stream: TabStream) -> None:
        """Call when the connection closes. Until then even an ended stream counts against its holder."""
        self._drop(stream)
        self._held[stream.reader.principal.id] -= 1

    def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        self._drop(*self._streams)

    def _drop(self, *streams: TabStream) -> None:
        for stream in streams:
            stream.end()
            self._streams.discard(stream)
            for region in stream.regions:
                key = region.url, region.every, stream.reader.principal.scoped_roles
                if watch := self._watches.get(key):
                    watch.streams.pop(stream, None)
                    if not watch.streams:
                        del self._watches[key]

    def _has_changed(self, watch: RegionWatch) -> bool:
        return self.changes.changed_since(watch.checked_at, watch.topics)

    async def _follow(self) -> None:
        while True:
            self._wake.clear()
            if not self.changes.listening:
                self._drop(*self._streams)
            began = self._pass_began = time.monotonic()
            due, pause = self._due(began)
            for watch in due:
                await self._check(watch)
                if time.monotonic() - began > _PASS_SECONDS:
                    break
            await self._redraw_one()
            await asyncio.sleep(min((time.monotonic() - began) * _REST, _PASS_SECONDS))
            if not due:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), pause)

    def _due(self, now: float) -> tuple[list[RegionWatch], float]:
        """The watches to check now, in order, and how long it is until there may be another."""
        due, pause = [], 1.0
        for watch in self._watches.values():
            if watch.has_newcomers or self._has_changed(watch):
                if (wait := watch.checked_at + watch.gap - now) > 0:
                    pause = min(pause, wait)
                else:
                    watch.due_since = watch.due_since or now
                    due.append(watch)
        return sorted(due, key=lambda each: each.turn), pause

    async def _redraw_one(self) -> None:
        began = time.monotonic()
        if began < self._next_redraw:
            return
        if aged := [each for each in self._watches.values() if each.redraw_at <= began]:
            watch = min(aged, key=lambda each: each.redraw_turn)
            await self._check(watch, redraw=True)
            took = time.monotonic() - began + (0 if watch.shared else _REQUEST_SECONDS * len(watch.streams))
            self._next_redraw = began + min(took / _REDRAW_SHARE, REDRAW_SECONDS)

    async def _check(self, watch: RegionWatch, *, redraw: bool = False) -> None:
        began, streams, watch.has_newcomers = time.monotonic(), list(watch.streams), False
        try:
            if streams:
                await self._update(watch, streams, redraw=redraw)
        except Exception as error:
            if not isinstance(error, DomainError | RedisError | DatabaseError):
                logger.exception("A live region failed")
            # The tabs poll the region meanwhile, and so learn the cause.
            watch.state, watch.topics = "", frozenset()
            watch.drawn(None)
            for stream in streams:
                if watch.streams.get(stream, "") != "":
                    watch.streams[stream] = ""
                    stream.tell(watch.url, event("changed", {"url": watch.url}))
        watch.checked_at, watch.due_since = began, None
        # A tab that joined during the check may show an older state, so check again.
        watch.has_newcomers = any(told != watch.state for told in watch.streams.values())

    async def _update(self, watch: RegionWatch, streams: list[TabStream], *, redraw: bool) -> None:
        run = asyncio.get_running_loop().run_in_executor
        content, watch.topics = await run(self._renderer, check_region, watch.url, watch.principal)
        watch.state, watch.shared = content.revision.state, content.shared
        behind = []
        for stream in streams:
            region = next(each for each in stream.regions if each.url == watch.url)
            told = watch.streams.get(stream, "")
            if told is None and region.revision.state == watch.state:
                _confirm(watch, stream, region)
            elif redraw or told != watch.state:
                behind.append(stream)
        if not (behind or redraw):
            return
        # Content that is not shared may be personal, so each tab must ask for its own.
        packed = await run(self._renderer, pack, content) if content.shared else None
        watch.drawn(packed.digest if packed else None)
        news = {"url": watch.url, "revision": str(content.revision), "html": packed and packed.html}
        message = event("changed", news)
        for stream in behind:
            if stream in watch.streams:
                watch.streams[stream] = watch.state
                stream.tell(watch.url, message)

    async def _check_access(self) -> None:
        access, run = AccessCheck(), asyncio.get_running_loop().run_in_executor
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            if not (readers := {stream.reader for stream in self._streams}):
                continue
            try:
                async with asyncio.timeout(_ACCESS_CHECK_SECONDS):
                    refused = await run(self._guard, access.refused, readers)
            except Exception as error:
                logger.warning("Ending the streams, since their readers cannot be checked: %r", error)
                refused = readers
            now = time.monotonic()
            self._drop(*(each for each in self._streams if each.reader in refused or each.expires < now))
            for stream in self._kept_current(now):
                stream.beat()

    def _kept_current(self, now: float) -> set[TabStream]:
        """A view that hangs keeps other regions from coming due, so the whole pass is timed too."""
        if now - self._pass_began >= BEAT_SECONDS:
            return set()
        return self._streams.difference(
            *(each.streams for each in self._watches.values() if each.is_behind(now))
        )


def _confirm(watch: RegionWatch, stream: TabStream, region: FollowedRegion) -> None:
    watch.streams[stream] = watch.state
    stream.tell(watch.url, event("current", {"url": watch.url, "revision": str(region.revision)}))

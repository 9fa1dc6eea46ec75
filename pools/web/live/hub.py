"""Keeps a process's streams current. It runs on the event loop, and leaves all that blocks to two threads."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor

from pools.web.live.changes import listener
from pools.web.live.readers import AccessCheck
from pools.web.live.store import REDRAW_SECONDS
from pools.web.live.stream import TabStream
from pools.web.live.subscriptions import Subscription
from pools.web.live.watch import RegionWatch

logger = logging.getLogger(__name__)

MOST_STREAMS = 5000
MOST_STREAMS_EACH = 100
# Access is checked, and then a beat is sent, this often. static/js/stream.js gives up after 10 s without one.
BEAT_SECONDS = 3.0
_ACCESS_CHECK_SECONDS = 3.0
_PASS_SECONDS = 0.2
# The hub rests for this share of the time that it worked, and for more while a person waits for an answer.
# So on a busy machine changes gather, and a page is drawn once for several of them.
_REST = 0.5
_REST_FOR_PEOPLE = 2
# Redrawing text that ages takes at most this share of the time, however many tabs are open.
_REDRAW_SHARE = 0.005


class StreamHub:
    def __init__(self) -> None:
        """Create it on the running event loop."""
        loop = asyncio.get_running_loop()
        self._wake = asyncio.Event()
        self._streams: set[TabStream] = set()
        self._held: Counter[str] = Counter()
        self._watches: dict[Hashable, RegionWatch] = {}
        self._renderer = ThreadPoolExecutor(1, "regions")
        self._guard = ThreadPoolExecutor(1, "access")
        self._closed = False
        self._people_waiting = 0
        self._pass_began = self._next_redraw = time.monotonic()
        listener.start(lambda: self._closed or loop.call_soon_threadsafe(self._wake.set))
        self._tasks = [loop.create_task(self._follow()), loop.create_task(self._check_access())]

    def join(self, subscription: Subscription) -> TabStream | None:
        """None if the tab should poll instead."""
        holder = subscription.reader.principal
        full = len(self._streams) >= MOST_STREAMS or self._held[holder.id] >= MOST_STREAMS_EACH
        if full or self._closed or not listener.listening:
            return None
        stream = TabStream(subscription)
        self._streams.add(stream)
        self._held[holder.id] += 1
        for region in stream.regions:
            self._watches.setdefault(region.key, RegionWatch(region)).join(stream, region.revision)
        self._wake.set()
        return stream

    def leave(self, stream: TabStream) -> None:
        """Call when the connection closes. Until then even an ended stream counts against its holder."""
        self._drop(stream)
        self._held[stream.reader.principal.id] -= 1

    @contextlib.contextmanager
    def giving_way(self) -> Iterator[None]:
        """Use it around a request that a person waits for."""
        self._people_waiting += 1
        try:
            yield
        finally:
            self._people_waiting -= 1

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
                if watch := self._watches.get(region.key):
                    watch.leave(stream)
                    if not watch.streams:
                        del self._watches[region.key]

    async def _follow(self) -> None:
        while True:
            self._wake.clear()
            if not listener.listening:
                self._drop(*self._streams)
            began = self._pass_began = time.monotonic()
            due, pause = self._due(began)
            for watch in due:
                check_began = time.monotonic()
                await self._check(watch)
                if self._people_waiting:
                    await asyncio.sleep(
                        min((time.monotonic() - check_began) * _REST_FOR_PEOPLE, _PASS_SECONDS)
                    )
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
            if watch.newcomers or watch.has_changed:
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
            await self._check(min(aged, key=lambda each: each.redraw_turn), redraw=True)
            self._next_redraw = began + min((time.monotonic() - began) / _REDRAW_SHARE, REDRAW_SECONDS)

    async def _check(self, watch: RegionWatch, *, redraw: bool = False) -> None:
        if watch.streams:
            began, newcomers = time.monotonic(), set(watch.newcomers)
            run = asyncio.get_running_loop().run_in_executor
            watch.take(
                await run(self._renderer, watch.draw, bool(newcomers)), began, newcomers, redraw=redraw
            )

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
        """A page that hangs keeps other regions from coming due, so the whole pass is timed too."""
        if now - self._pass_began >= BEAT_SECONDS:
            return set()
        return self._streams.difference(
            *(each.streams for each in self._watches.values() if each.is_behind(now))
        )

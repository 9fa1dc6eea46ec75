"""One tab's stream: what it holds, and what it has yet to be sent."""

import asyncio
import base64
import gzip
import random
import time
from collections.abc import AsyncIterator

import msgspec

from pools.web.live.rendering import Rendering, revision_of
from pools.web.live.subscriptions import Subscription

# A stream is ended after about this long, so that its reader passes the checks of a request again.
_LIFE_SECONDS = 3600


class Update:
    """A region as it is now. With no renderings it could not be drawn, and its tabs must poll."""

    def __init__(self, url: str, renderings: list[Rendering]) -> None:
        self.url, self.revision, self._renderings = url, revision_of(renderings), renderings
        self._events: dict[str, bytes] = {}

    def event_after(self, held: str) -> bytes:
        """It carries only the sections that the revision `held` lacks. Most tabs hold the same one."""
        if held not in self._events:
            digests = held.split(".")
            sections = {each.digest: each.html for each in self._renderings if each.digest not in digests}
            news = {
                "url": self.url,
                "revision": self.revision,
                "sections": _packed(sections) if sections else "",
            }
            self._events = {held: _event("update", news)}
        return self._events[held]


class TabStream:
    """It keeps only the latest update of each region, so a reader that is slow costs no more than that."""

    def __init__(self, subscription: Subscription) -> None:
        self.reader, self.regions = subscription
        self._opened = time.monotonic()
        self.expires = self._opened + _LIFE_SECONDS * random.uniform(0.5, 1)
        self._held = {each.url: each.revision for each in self.regions}
        self._unsent: dict[str, Update] = {}
        self._ended = False
        self._wake = asyncio.Event()
        self._wake.set()

    def tell(self, update: Update) -> None:
        self._unsent[update.url] = update
        self._wake.set()

    def beat(self) -> None:
        self._wake.set()

    def end(self) -> None:
        self._ended = True
        self._unsent.clear()
        self._wake.set()

    async def chunks(self) -> AsyncIterator[bytes]:
        """Each starts with the stream's age, from which the tab can tell if a proxy has held it back."""
        while await self._wake.wait() and not self._ended:
            self._wake.clear()
            events = [_event("beat", round((time.monotonic() - self._opened) * 1000))]
            for url, update in self._unsent.items():
                events.append(update.event_after(self._held[url]))
                self._held[url] = update.revision
            self._unsent.clear()
            yield b"".join(events)


def _packed(data: object) -> str:
    """JSON, gzipped, in Base64. A stream is not compressed, since a compressor for each would take 300 kB."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(data), compresslevel=6)).decode()


def _event(name: str, data: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(data))

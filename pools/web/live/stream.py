"""One tab's stream: what it has yet to be sent."""

import asyncio
import random
import time
from collections.abc import AsyncIterator

import msgspec

from pools.web.live.subscriptions import Subscription

# A stream is ended after about this long, so that its reader passes the checks of a request again.
_LIFE_SECONDS = 3600


def event(name: str, data: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(data))


class TabStream:
    """It keeps only the latest event of each region, so a reader that is slow costs no more than that."""

    def __init__(self, subscription: Subscription) -> None:
        self.reader, self.regions = subscription
        self._opened = time.monotonic()
        self.expires = self._opened + _LIFE_SECONDS * random.uniform(0.5, 1)
        self._unsent: dict[str, bytes] = {}
        self._ended = False
        self._wake = asyncio.Event()
        self._wake.set()

    def tell(self, region: str, message: bytes) -> None:
        self._unsent[region] = message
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
            unsent, self._unsent = self._unsent, {}
            yield event("beat", round((time.monotonic() - self._opened) * 1000)) + b"".join(unsent.values())

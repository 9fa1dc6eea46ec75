"""Lets the tabs that ask for the same update share one rendering of it."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from django.utils.crypto import salted_hmac
from redis import RedisError

from pools.fleet.connections import redis_client
from topology.mirror.keys import rendering_key

# One round of polls. No longer, because a page shows ages, which its revision does not track.
KEEP_SECONDS = 2.0
MOST_KEPT = 100
# A process waits this long for another's rendering, and then makes its own.
_WAIT_SECONDS = 0.5
_CHECK_EVERY_SECONDS = 0.01


@dataclass
class _Rendering:
    expires: float
    text: str | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Renderings:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[Hashable, _Rendering] = {}  # oldest first

    def get(self, key: Hashable, render: Callable[[], str]) -> str:
        """Of the callers that arrive together, one renders and the rest wait. A failure is not kept."""
        now = time.monotonic()
        with self._lock:
            for oldest, rendering in list(self._kept.items()):
                if rendering.expires > now and len(self._kept) <= MOST_KEPT:
                    break
                del self._kept[oldest]
            rendering = self._kept.setdefault(key, _Rendering(now + KEEP_SECONDS))
        with rendering.lock:
            if rendering.text is None:
                rendering.text = render()
            return rendering.text


def shared_between_processes(key: Hashable, render: Callable[[], str]) -> str:
    """The first process to ask leaves an empty value in Redis, and then its rendering."""
    if not KEEP_SECONDS:
        return render()
    spelled = msgspec.json.encode(key, enc_hook=repr, order="deterministic")
    name = rendering_key(salted_hmac("rendering", spelled, algorithm="sha256").hexdigest())
    try:
        redis, deadline = redis_client(), time.monotonic() + _WAIT_SECONDS
        while (
            not redis.set(name, "", nx=True, px=round(_WAIT_SECONDS * 1000)) and time.monotonic() < deadline
        ):
            found: Any = redis.get(name)
            if found:
                return str(found.decode())
            time.sleep(_CHECK_EVERY_SECONDS)
    except RedisError:
        return render()
    text = render()
    with contextlib.suppress(RedisError):
        redis.set(name, text, px=round(KEEP_SECONDS * 1000))
    return text

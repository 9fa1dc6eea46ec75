"""Lets the tabs that ask for the same update share one rendering of it."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

# One round of polls. No longer, because a page shows ages, which its revision does not track.
KEEP_SECONDS = 2.0
MOST_KEPT = 100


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

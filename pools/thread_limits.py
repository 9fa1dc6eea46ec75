"""Caps the threads that may wait on one management cluster, so that a hung one delays nothing else."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.conf import settings

from topology.kube.errors import Unreachable

# A caller over the cap queues only while some call has begun or ended within this many seconds.
_PATIENCE = 1.0


class Busy(Unreachable):
    """Nothing was sent, because earlier calls to this management cluster have not been answered."""


@dataclass
class _Calls:
    running: int = 0
    moved_at: float = 0.0
    changed: threading.Condition = field(default_factory=threading.Condition)

    def count(self, change: int) -> None:
        self.running += change
        self.moved_at = time.monotonic()
        self.changed.notify_all()


_calls: dict[str, _Calls] = {}


@contextmanager
def thread_for(management: str, most: int | None = None) -> Iterator[None]:
    """Raises Busy. By default a management cluster may hold half of this process's web threads."""
    most = most or max(settings.WEB_THREADS // 2, 1)
    calls = _calls.setdefault(management, _Calls())
    with calls.changed:
        while calls.running >= most:
            left = calls.moved_at + _PATIENCE - time.monotonic()
            if left <= 0:
                raise Busy(
                    f"The API server of {management} has not answered {calls.running} earlier requests, "
                    "so this one was not sent. Check the server and the network to it."
                )
            calls.changed.wait(left)
        calls.count(+1)
    try:
        yield
    finally:
        with calls.changed:
            calls.count(-1)

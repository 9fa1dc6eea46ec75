"""Tells the web processes what has changed in SQL, so that they update the pages that show it."""

import functools
import os
import queue
import threading
import time
from collections.abc import Iterable

from django.db import transaction
from redis import RedisError

from pools.fleet.connections import redis_client
from topology.mirror.topics import CHANGES, Source, topics_changed

# Writes that come together are announced together.
_GATHER_SECONDS = 0.05
_RETRY_SECONDS = 1.0


def publish_change(source: Source, management: str = "", namespaces: Iterable[str] = ("",)) -> None:
    """It is sent once the transaction commits. An empty namespace concerns every reader."""
    if topics := topics_changed(source, management, namespaces):
        transaction.on_commit(lambda: _outbox(os.getpid()).put(topics))


@functools.cache
def _outbox(process: int) -> "queue.SimpleQueue[set[str]]":
    """A thread of each process sends them, so that no write waits for Redis."""
    outbox: queue.SimpleQueue[set[str]] = queue.SimpleQueue()
    threading.Thread(target=_send, args=[outbox], name="announcer", daemon=True).start()
    return outbox


def _send(outbox: "queue.SimpleQueue[set[str]]") -> None:
    unsent: set[str] = set()
    while True:
        unsent = unsent or outbox.get()
        time.sleep(_GATHER_SECONDS)
        while not outbox.empty():
            unsent |= outbox.get()
        try:
            redis_client().publish(CHANGES, " ".join(unsent))
            unsent = set()
        except RedisError:
            time.sleep(_RETRY_SECONDS)

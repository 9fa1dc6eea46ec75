"""Keeps in Redis what is waiting for the database, so that it outlasts the worker.

The spool is one hash for each management cluster. A field is `WORKER:NUMBER` for a batch, or `WORKER:memory`
for what that worker's detectors remembered. Worker names sort by age.
"""

import logging
import secrets
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from redis import Redis

from pools.history.batch import HistoryBatch, Remembered, merged
from topology.mirror.keys import Keys

logger = logging.getLogger(__name__)

MAX_BYTES = 64 * 2**20
# Batches repeat rows. They are rewritten as one when they have doubled in size, and grown by this much.
COMPACT_AFTER_BYTES = 256 * 2**10
MEMORY = ":memory"

_Value = TypeVar("_Value", HistoryBatch, Remembered)


class SpoolFull(Exception):
    pass


class Spool:
    """One worker's use of the spool. Any method may raise RedisError, and can then be called again."""

    def __init__(self, redis: Redis, management: str) -> None:
        self._redis: Any = redis  # its own types allow for replies that are not bytes
        self._key = Keys(management).unsaved
        self._name, self._count = f"{time.time_ns():020}-{secrets.token_hex(4)}", 0
        self._lock = threading.Lock()
        self._own: dict[str, int] = {}  # the size of each field that this worker wrote
        self._compacted = 0  # the size of its last whole batch
        self._unusable = ""  # a memory that could not be read, so that it is reported once
        # Other workers' fields. Their values are kept, to be put back if Redis is flushed.
        self._adopted: dict[str, bytes] = {}

    def fields(self) -> list[str]:
        with self._lock:
            return [*self._adopted, *self._own]

    def adopt(self) -> list[HistoryBatch]:
        """What other workers have left since the last call: one batch for each, oldest first."""
        with self._lock:
            names = (each.decode(errors="replace") for each in self._redis.hkeys(self._key))
            new = sorted(name for name in names if name not in self._adopted and name not in self._own)
            values = self._redis.hmget(self._key, new) if new else []
            found = {name: value for name, value in zip(new, values, strict=True) if value is not None}
            self._adopted |= found
        by_worker = defaultdict(list)
        for name, value in found.items():
            if not name.endswith(MEMORY) and (batch := _decode(name, value, HistoryBatch)):
                by_worker[name.partition(":")[0]].append(batch)
        return [merged(batches) for batches in by_worker.values()]

    def remembered(self) -> Remembered | None:
        """What the last worker knew when it stopped, if all of that was adopted and can be read."""
        with self._lock:
            fields = dict(sorted(self._adopted.items()))
        latest = max((name for name in fields if name.endswith(MEMORY)), default=None)
        if latest is None or latest == self._unusable:
            return None
        remembered = _decode(latest, fields[latest], Remembered)
        later = [name for name in fields if name >= latest.removesuffix(MEMORY) and name != latest]
        batches = [_decode(name, fields[name], HistoryBatch) for name in later]
        if remembered is None or any(each is None for each in batches):
            self._unusable = latest
            return None
        remembered.apply(merged(filter(None, batches)))
        return remembered

    def can_append(self) -> bool:
        """False if Redis has lost some of the spool, or it is time to compact it."""
        with self._lock:
            sizes = [size for name, size in self._own.items() if not name.endswith(MEMORY)]
            if sum(sizes) > 2 * self._compacted + COMPACT_AFTER_BYTES:
                return False
            # A flush or a failover loses the latest write first.
            latest = next(reversed(self._own or self._adopted), None)
            return latest is not None and bool(self._redis.hexists(self._key, latest))

    def write(self, batch: HistoryBatch, remember: Callable[[], Remembered] | None, *, whole: bool) -> None:
        """Appends the batch. If it is the `whole` of what waits, it replaces this worker's earlier ones."""
        with self._lock:
            self._count += 1
            new = {f"{self._name}:{self._count:012}": _encode(batch)} if batch else {}
            size, kept = sum(map(len, new.values())), {} if whole else self._own
            if remember and self._name + MEMORY not in kept:
                new[self._name + MEMORY] = _encode(remember())
            if not (new or whole):
                return
            own = kept | {name: len(value) for name, value in new.items()}
            if sum(own.values()) + sum(map(len, self._adopted.values())) > MAX_BYTES:
                raise SpoolFull(f"it would take more than {MAX_BYTES:,} bytes")
            with self._redis.pipeline() as pipeline:
                if replaced := self._own.keys() - own.keys():
                    pipeline.hdel(self._key, *replaced)
                for name, value in (self._adopted | new if whole else new).items():
                    pipeline.hset(self._key, name, value)
                pipeline.execute()
            self._own = own
            if whole:
                self._compacted = size

    def remove(self, fields: list[str]) -> None:
        """For those whose rows the database now holds."""
        with self._lock:
            self._redis.hdel(self._key, *fields)
            for name in fields:
                self._own.pop(name, None)
                self._adopted.pop(name, None)


def _encode(value: HistoryBatch | Remembered) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value), 1)


def _decode(name: str, value: bytes, type: type[_Value]) -> _Value | None:
    try:
        return msgspec.msgpack.decode(zlib.decompress(value), type=type)
    except (zlib.error, msgspec.DecodeError) as error:
        logger.error("History that waited in Redis as %s cannot be read, and is lost: %s", name, error)
        return None

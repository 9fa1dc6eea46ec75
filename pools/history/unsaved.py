"""The rows that are waiting for the database. Memory holds them all, and the spool those that are late."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from redis import RedisError

from pools.history import store
from pools.history.batch import HistoryBatch, Remembered, merged
from pools.history.spool import Spool, SpoolFull

logger = logging.getLogger(__name__)

# A database that answers takes less than this, so in normal running nothing is spooled.
SPOOL_AFTER_SECONDS = 2.0
SPOOL_EVERY_SECONDS = 1.0
# The detectors' memory is as large as the fleet, so it is not spooled for a database that is only slow.
REMEMBER_AFTER_SECONDS = 10.0
RETRY_FULL_SPOOL_SECONDS = 60.0
# A refusal can come from a race with another writer, so rows are given up only after this many in a row.
REFUSALS = 3


class UnsavedRows:
    """`add` and `write_spool` belong to the mirror's thread, and `adopt` and `save` to the recorder's."""

    def __init__(self, management: str) -> None:
        self.management = management
        self.spool: Spool | None = None
        self.failing = False  # whether the last attempt to use the database failed
        self._lock = threading.Lock()
        # Kept apart from this worker's rows, since the store decides whose version of a row is better.
        self._adopted: list[HistoryBatch] = []
        self._saving, self._waiting = HistoryBatch(), HistoryBatch()
        self._waiting_since: float | None = None
        self._unspooled: HistoryBatch | None = None  # None if the spool must be written afresh
        self._spool_at = 0.0
        self._spool_failing = False
        self._refusals = 0

    def __bool__(self) -> bool:
        return self._waiting_since is not None

    def add(self, batch: HistoryBatch) -> None:
        with self._lock:
            self._waiting.absorb(batch)
            if self._unspooled is not None:
                self._unspooled.absorb(batch)
            self._waiting_since = self._waiting_since or time.monotonic()

    def adopt(self) -> None:
        """Takes over what other workers have spooled. Without Redis that waits for the next call."""
        with contextlib.suppress(RedisError):
            self._adopted += self.spool.adopt() if self.spool else []

    def save(self) -> None:
        """If this raises, the rows go on waiting."""
        spooled = self.spool.fields() if self.spool else []
        while self._adopted:
            self._save(self._adopted[0])
            del self._adopted[0]
        with self._lock:
            self._saving, self._waiting = self._waiting, HistoryBatch()
        try:
            if self._saving:
                self._save(self._saving)
        except Exception:
            with self._lock:
                self._saving.absorb(self._waiting)
                self._saving, self._waiting = HistoryBatch(), self._saving
            raise
        with self._lock:
            self._saving, self._unspooled = HistoryBatch(), None
            self._waiting_since = time.monotonic() if self._waiting else None
        if self.spool and spooled:
            with contextlib.suppress(RedisError):
                self.spool.remove(spooled)

    def is_late(self) -> bool:
        return self.failing or self._waited() >= SPOOL_AFTER_SECONDS

    def spool_is_due(self) -> bool:
        return self.spool is not None and self.is_late() and time.monotonic() >= self._spool_at

    def write_spool(self, remember: Callable[[], Remembered] | None, *, stopping: bool) -> None:
        if not (self.spool and (self or self._adopted)):
            return
        if not (stopping or self.failing or self._waited() >= REMEMBER_AFTER_SECONDS):
            remember = None
        pause = SPOOL_EVERY_SECONDS
        try:
            can_append = self.spool.can_append()
            with self._lock:
                new = self._unspooled if can_append else None
                batch = merged([self._saving, self._waiting]) if new is None else new
                self._unspooled = HistoryBatch()
            self.spool.write(batch, remember, whole=new is None)
            self._spool_failing = False
        except (RedisError, SpoolFull) as error:
            if not self._spool_failing:
                logger.warning(
                    "The history of %s waits only in this worker's memory, and not in Redis: %s",
                    *(self.management, error),
                )
            with self._lock:
                self._spool_failing, self._unspooled = True, None
            pause = RETRY_FULL_SPOOL_SECONDS if isinstance(error, SpoolFull) else pause
        finally:
            self._spool_at = time.monotonic() + pause

    def _waited(self) -> float:
        since = self._waiting_since
        return time.monotonic() - since if since else 0.0

    def _save(self, batch: HistoryBatch) -> None:
        try:
            store.save(self.management, batch)
        except Exception as error:
            self._refusals = self._refusals + 1 if store.is_refusal(error) else 0
            if self._refusals < REFUSALS:
                raise
            self._save_what_is_accepted(batch)
        self._refusals = 0

    def _save_what_is_accepted(self, batch: HistoryBatch) -> None:
        """Halves the batch until the rows that the database refuses stand alone, and drops those."""
        for half in filter(None, batch.halves()):
            try:
                store.save(self.management, half)
            except Exception as error:
                if not store.is_refusal(error):
                    raise
                if len(half) > 1:
                    self._save_what_is_accepted(half)
                else:
                    row = {name: rows for name, rows in half.parts().items() if rows}
                    logger.exception(
                        "The database refuses a row of the history of %s, which is lost: %.500r",
                        *(self.management, row),
                    )

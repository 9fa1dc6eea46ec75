"""The thread that stands between the mirror and SQL. What it cannot write now, it writes later."""

import logging
import threading

from django.db import connection

from pools.rollouts.recording import store
from pools.rollouts.recording.store import Stored, UnsavedRows

logger = logging.getLogger(__name__)

RETRY_SECONDS = 1
STOP_SECONDS = 5


class SqlWriter:
    def __init__(self, management: str) -> None:
        self.management = management
        self.stored: Stored | None = None  # None until the database has answered
        self._waiting = UnsavedRows()
        self._lock = threading.Lock()
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._failing = False
        self._thread = threading.Thread(target=self._run, name=f"history-{management}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(STOP_SECONDS)

    def hand_over(self, batch: UnsavedRows) -> None:
        with self._lock:
            self._waiting.absorb(batch)
        self._wake.set()

    def work(self) -> None:
        """Loads, or writes whatever waits. If that raises, all of it still waits."""
        if self.stored is None:
            self.stored = store.load(self.management)
        with self._lock:
            batch, self._waiting = self._waiting, UnsavedRows()
        try:
            if batch:
                store.save(self.management, batch)
        except Exception:
            with self._lock:
                batch.absorb(self._waiting)
                self._waiting = batch
            raise

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            if self._try():
                self._wake.wait()
            else:
                self._stopping.wait(RETRY_SECONDS)
        self._try()
        connection.close()

    def _try(self) -> bool:
        try:
            self.work()
        except Exception:
            if not self._failing:
                logger.exception(
                    "Rollout history of %s cannot be stored, and waits in memory", self.management
                )
            self._failing = True
            connection.close()
            return False
        if self._failing:
            logger.info("Rollout history of %s is being stored again", self.management)
        self._failing = False
        return True

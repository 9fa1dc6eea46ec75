"""Writes to SQL on its own thread, so that the mirror never waits. Failed writes are retried."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from typing import Generic, Protocol, Self, TypeVar

from django.db import connection

logger = logging.getLogger(__name__)

RETRY_SECONDS = 1
STOP_SECONDS = 5
# After a handover in a database outage, the worker that saw the rows keeps trying for this long.
LINGER_SECONDS = 3600


class Unsaved(Protocol):
    def __bool__(self) -> bool: ...

    def absorb(self, later: Self) -> None: ...


Loaded = TypeVar("Loaded")
Rows = TypeVar("Rows", bound=Unsaved)


class BackgroundWriter(ABC, Generic[Loaded, Rows]):
    """Loads what earlier processes stored, once, and then saves each batch that it is handed."""

    subject: str  # for the log, such as "Rollout history"

    def __init__(self, management: str) -> None:
        self.management = management
        self.stored: Loaded | None = None  # None until the database has answered
        self._waiting = self.empty()
        self._lock = threading.Lock()
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._failing = False
        self._thread = threading.Thread(target=self._run, name=f"history-{management}", daemon=True)

    @abstractmethod
    def empty(self) -> Rows: ...

    @abstractmethod
    def load(self) -> Loaded: ...

    @abstractmethod
    def save(self, batch: Rows) -> None:
        """Must write all or nothing, and do no harm if it is given the same batch again."""

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(STOP_SECONDS)

    def hand_over(self, batch: Rows) -> None:
        with self._lock:
            self._waiting.absorb(batch)
        self._wake.set()

    def work(self) -> None:
        """Loads stored state, or writes the queued batches. If that raises, they stay queued."""
        if self.stored is None:
            self.stored = self.load()
        with self._lock:
            batch, self._waiting = self._waiting, self.empty()
        try:
            if batch:
                self.save(batch)
        except Exception:
            with self._lock:
                batch.absorb(self._waiting)
                self._waiting = batch
            raise

    def _run(self) -> None:
        while not self._stopping.is_set():
            if self._try():
                self._wake.wait()
                self._wake.clear()
            else:
                self._stopping.wait(RETRY_SECONDS)
        give_up = time.monotonic() + LINGER_SECONDS
        while not self._try() and self._waiting and time.monotonic() < give_up:
            time.sleep(RETRY_SECONDS)
        connection.close()

    def _try(self) -> bool:
        try:
            self.work()
        except Exception:
            if not self._failing:
                logger.exception(
                    "%s of %s cannot be stored, and waits in memory", self.subject, self.management
                )
            self._failing = True
            connection.close()
            return False
        if self._failing:
            logger.info("%s of %s is being stored again", self.subject, self.management)
        self._failing = False
        return True

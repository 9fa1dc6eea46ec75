"""Carries the controllers that were seen from one worker to the next, on a thread that may wait for SQL."""

import logging
import threading
from collections import deque

from django.db import connection

from pools.fleet.database_outage import outage_cause
from pools.fleet.seen_controllers import mirrored_controllers, store_controllers, stored_controllers
from topology.records import Controller

log = logging.getLogger(__name__)

# With nothing in Redis, the first check gives SQL this long, so that a restart shows no false recovery.
WAIT_FOR_DATABASE = 3.0
RETRY_SECONDS = 2.0
STOP_SECONDS = 2.0


class StoredControllerMemory:
    def __init__(self, management: str) -> None:
        self._management = management
        self._recalled: deque[Controller] = deque()
        self._patience = 0.0
        self._latest: tuple[Controller, ...] | None = None
        self._stored: tuple[Controller, ...] | None = None
        self._tried, self._wake = threading.Event(), threading.Event()
        self._stopped = self._failing = False
        self._thread = threading.Thread(target=self._run, name=f"controllers-{management}", daemon=True)

    def start(self) -> None:
        """Call it before the mirror starts, which overwrites what Redis has."""
        self._recalled += mirrored_controllers(self._management) or ()
        self._patience = 0.0 if self._recalled else WAIT_FOR_DATABASE
        self._thread.start()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()
        self._thread.join(STOP_SECONDS)

    def recall(self) -> list[Controller]:
        patience, self._patience = self._patience, 0.0
        self._tried.wait(patience)
        return [self._recalled.popleft() for _ in range(len(self._recalled))]

    def keep(self, controllers: tuple[Controller, ...]) -> None:
        # A check that has not heard of what is stored must not overwrite it.
        if self._stored is not None and not self._recalled and controllers != self._latest:
            self._latest = controllers
            self._wake.set()

    def _run(self) -> None:
        while True:
            last = self._stopped
            self._try_to_sync()
            self._tried.set()
            if last:
                return
            self._wake.wait(RETRY_SECONDS if self._failing else None)
            self._wake.clear()

    def _try_to_sync(self) -> None:
        try:
            if self._stored is None:
                stored = stored_controllers(self._management)
                self._recalled += stored
                self._stored = stored
            if (latest := self._latest) is not None and latest != self._stored:
                store_controllers(self._management, latest)
                self._stored = latest
        except Exception as error:
            # The recorder meets the same outage, and reports it.
            if not (self._failing or outage_cause(error)):
                log.warning("The controllers of %s cannot be stored: %s", self._management, error)
            self._failing = True
        else:
            self._failing = False
        finally:
            connection.close()

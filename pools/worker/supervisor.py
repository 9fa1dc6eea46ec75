"""A thread in every worker that shares out the management clusters, and has each one mirrored."""

import contextlib
import logging
import math
import os
import secrets
import signal
import threading
import time
from collections.abc import Iterator

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from pools.fleet import redis_owner
from pools.fleet.connections import management_names, redis_client
from topology.mirror import leases

log = logging.getLogger(__name__)

TASK_MODULES = [
    f"pools.worker.{name}" for name in ("mirroring", "actions", "campaigns", "notifications", "history")
]
# A task's name is public, and does not follow its module.
MIRROR_TASK = "pools.tasks.mirror_management"
TICK = 0.5
PROMPT_EVERY = 1.0
# A handover costs a relist, so a new worker gets a share only after it has been up this long.
REBALANCE_AFTER = 10.0
# A management cluster that has been unleased for so long goes to any worker, whatever its share.
TAKE_ANY_AFTER = 4.0

_last_tick = time.monotonic()


def seconds_since_tick() -> float:
    """For the liveness probe. A pass that cannot reach Redis still counts."""
    return time.monotonic() - _last_tick


class Slots:
    """The mirrors that this worker runs, limited to its fair share."""

    def __init__(self) -> None:
        self.share = 0
        self._closed = False
        self._lock = threading.Lock()
        self._running: dict[str, threading.Event] = {}

    @contextlib.contextmanager
    def claim(self, management: str) -> Iterator[threading.Event | None]:
        """Returns the event that will tell the mirror to stop, or None if another worker should take it."""
        with self._lock:
            free = not self._closed and management not in self._running and len(self._running) < self.share
            stop = self._running.setdefault(management, threading.Event()) if free else None
        try:
            yield stop
        finally:
            if stop:
                with self._lock:
                    del self._running[management]

    def shed_one(self) -> None:
        with self._lock:
            if len(self._running) > self.share:
                self._running[max(self._running)].set()

    def close(self) -> None:
        """Called from a signal handler, so it takes no lock."""
        self._closed = True
        for stop in list(self._running.values()):
            stop.set()


slots = Slots()


class Supervisor(threading.Thread):
    def __init__(self, app: Celery) -> None:
        super().__init__(name="supervisor", daemon=True)
        self._app = app
        self._id = secrets.token_hex(8)
        self._stopping = threading.Event()
        self._share_since = time.monotonic()
        self._unleased_since: dict[str, float] = {}
        # Set once Redis has said whose it is. If it is not ours, `other_owner` says whose.
        self.answered = threading.Event()
        self.other_owner: redis_owner.Installation | None = None

    def stop(self) -> None:
        self._stopping.set()
        slots.close()

    def run(self) -> None:
        global _last_tick
        failing = False
        while not self._stopping.is_set():
            try:
                redis_owner.keep(redis_client())
                self.answered.set()
                self.share_managements()
                failing = False
            except redis_owner.ForeignRedisError as error:
                self._give_way(error.owner)
            except Exception as error:
                if not failing:
                    expected = isinstance(error, RedisError | OperationalError)
                    log.warning("Cannot hand out work: %s", error, exc_info=not expected)
                failing = True
            _last_tick = time.monotonic()
            self._stopping.wait(PROMPT_EVERY if failing else TICK)
        # Again, for a mirror that was claiming its slot at the moment of the signal.
        time.sleep(0.1)
        slots.close()
        with contextlib.suppress(RedisError):
            leases.check_out(redis_client(), self._id)

    def _give_way(self, owner: redis_owner.Installation) -> None:
        self.other_owner = owner
        self.stop()
        if self.answered.is_set():
            os.kill(os.getpid(), signal.SIGTERM)  # Celery is running, and this is how it is stopped.
        self.answered.set()

    def share_managements(self) -> None:
        redis, names = redis_client(), management_names()
        share = math.ceil(len(names) / leases.check_in(redis, self._id))
        unleased = leases.unleased(redis, names)
        now = time.monotonic()
        self._unleased_since = {name: self._unleased_since.get(name, now) for name in unleased}
        if any(now - since > TAKE_ANY_AFTER for since in self._unleased_since.values()):
            share = len(names)
        if share != slots.share or unleased:
            slots.share, self._share_since = share, now
        elif now - self._share_since > REBALANCE_AFTER:
            slots.shed_one()
        for name in unleased:
            if leases.take_turn(redis, f"mirror:{name}", PROMPT_EVERY):
                # No expiry: a late message is harmless, and expiry would depend on the workers' clocks.
                self._app.send_task(MIRROR_TASK, [name])

"""A thread in every worker that shares out the management clusters, and has each one mirrored."""

import contextlib
import logging
import os
import secrets
import signal
import threading
import time
from collections.abc import Iterable, Iterator

from celery import Celery
from django.conf import settings
from kombu.exceptions import OperationalError
from redis import RedisError

from pools.fleet import redis_owner
from pools.fleet.connections import management_names, redis_client
from pools.worker.shares import share_out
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
# Processes that start together wait this long for each other, or the first would list everything.
WAIT_FOR_SIBLINGS = 20.0
# Once Redis has been flushed or away, the others get this long to check in and take their leases back.
WAIT_AFTER_REJOINING = 3.0

_last_tick = time.monotonic()


def seconds_since_tick() -> float:
    """For the liveness probe. A pass that cannot reach Redis still counts."""
    return time.monotonic() - _last_tick


class Slots:
    """The mirrors that this worker runs, and those that it may start."""

    def __init__(self) -> None:
        self.worker = secrets.token_hex(8)
        self.to_take: set[str] = set()  # if their leases are free
        self.to_inherit: set[str] = set()  # from the workers that have them
        self._closed = False
        self._lock = threading.Lock()
        self._running: dict[str, threading.Event] = {}

    @contextlib.contextmanager
    def claim(self, management: str) -> Iterator[threading.Event | None]:
        """Returns the event that will tell the mirror to stop, or None if another worker should take it."""
        with self._lock:
            wanted = management in self.to_take or management in self.to_inherit
            free = wanted and not self._closed and management not in self._running
            stop = self._running.setdefault(management, threading.Event()) if free else None
        try:
            yield stop
        finally:
            if stop:
                with self._lock:
                    del self._running[management]

    def running(self) -> set[str]:
        with self._lock:
            return set(self._running)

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
        self._stopping = threading.Event()
        self.consuming = threading.Event()  # Until Celery takes messages, this worker must get no share.
        self._joined_at: float | None = None
        self._waits_for_siblings = True
        self._rejoined_at = float("-inf")
        self._due_since: dict[str, float] = {}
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
                if self.consuming.wait(TICK):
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
            if failing or self.consuming.is_set():
                self._stopping.wait(PROMPT_EVERY if failing else TICK)
        # Again, for a mirror that was claiming its slot at the moment of the signal.
        time.sleep(0.1)
        slots.close()
        with contextlib.suppress(RedisError):
            leases.check_out(redis_client(), slots.worker)

    def _give_way(self, owner: redis_owner.Installation) -> None:
        self.other_owner = owner
        self.stop()
        if self.answered.is_set():
            os.kill(os.getpid(), signal.SIGTERM)  # Celery is running, and this is how it is stopped.
        self.answered.set()

    def share_managements(self) -> None:
        redis, now = redis_client(), time.monotonic()
        workers, was_known = leases.check_in(redis, slots.worker)
        if self._waits_for_others(len(workers), was_known, now):
            slots.to_take, slots.to_inherit, self._unleased_since, self._due_since = set(), set(), {}, {}
            return
        holders = leases.holders(redis, management_names())
        ours = {name for name, worker in share_out(holders, workers).items() if worker == slots.worker}
        unleased = {name for name, holder in holders.items() if holder is None}
        self._unleased_since = _since(self._unleased_since, unleased, now)
        self._due_since = _since(self._due_since, (n for n in ours if holders[n] != slots.worker), now)
        abandoned = {name for name, since in self._unleased_since.items() if now - since > TAKE_ANY_AFTER}
        slots.to_take = ours & unleased | abandoned
        slots.to_inherit = {name for name, since in self._due_since.items() if now - since > REBALANCE_AFTER}
        for name in sorted((slots.to_take | slots.to_inherit) - slots.running()):
            if leases.take_turn(redis, f"mirror:{name}", PROMPT_EVERY):
                # Redis gives messages to the waiting workers in turn, so one of these comes to this worker.
                for _ in workers:
                    # No expiry: a late message is harmless, and expiry would depend on the workers' clocks.
                    self._app.send_task(MIRROR_TASK, [name])

    def _waits_for_others(self, workers: int, was_known: bool, now: float) -> bool:
        if self._joined_at is None:
            self._joined_at = now
        elif not was_known:
            self._rejoined_at = now
        if workers >= settings.WORKER_PROCESSES or now - self._joined_at > WAIT_FOR_SIBLINGS:
            self._waits_for_siblings = False
        return self._waits_for_siblings or now - self._rejoined_at < WAIT_AFTER_REJOINING


def _since(earlier: dict[str, float], names: Iterable[str], now: float) -> dict[str, float]:
    return {name: earlier.get(name, now) for name in names}

"""Mirrors one management cluster for as long as this worker holds its lease."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from redis import RedisError

from topology.kube.client import Client
from topology.mirror.controllers import ControllerMemory, ControllerPoller
from topology.mirror.feeds import Feeds
from topology.mirror.freshness import Freshness
from topology.mirror.leases import LeaseLost
from topology.mirror.status import Report
from topology.mirror.stopped_controllers import StoppedControllers
from topology.mirror.store import stored_records
from topology.mirror.writer import Writer
from topology.providers import Profiles
from topology.records import Unseen

log = logging.getLogger(__name__)

TICK = 0.25
RETRY_REDIS_AFTER = 1.0
# The first commit waits this long for the controllers and optional kinds, so that it shows no false recovery.
WAIT_FOR_EVIDENCE = 15.0
# After its lists are whole, an heir gives `before_commit` this long to find what else it must read.
HEIR_SETTLES = 2.0


class Mirror:
    """`before_commit` may add records, on the same thread. It must not block."""

    def __init__(
        self,
        client: Callable[[], Client],
        writer: Writer,
        *,
        profiles: Profiles,
        namespaces: Sequence[str],
        before_commit: Callable[[], None],
        controller_memory: ControllerMemory | None = None,
    ) -> None:
        self._writer = writer
        self._feeds = Feeds(client, writer, profiles, namespaces)
        self._controllers = ControllerPoller(client, namespaces, controller_memory)
        self._stopped_controllers = StoppedControllers(self._controllers, writer)
        self._namespaces = tuple(namespaces)
        self._before_commit = before_commit
        self._name = writer.lease.keys.management
        self._adopted = self._synced = False
        self._listed_at = self._synced_at = 0.0
        self._unseen: tuple[Unseen, ...] = ()
        self._problem = ""

    def __enter__(self) -> "Mirror":
        self._feeds.start()
        self._controllers.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._feeds.stop()
        self._controllers.stop()

    def inherit(
        self, stop: threading.Event, *, wanted: Callable[[], bool], ready: Callable[[], bool]
    ) -> bool:
        """Lists while another worker writes, and only then asks for its lease, so that the data stays live.

        Returns True once the lease is ours, and False if it is no longer `wanted`.
        """
        lease = self._writer.lease
        while not stop.wait(TICK):
            with contextlib.suppress(RedisError):
                if lease.acquire():
                    return True
                if not wanted():
                    return False
                freshness = self._review()
                if self._synced:
                    self._stopped_controllers.review(freshness)
                    self._writer.current_index()
                    self._before_commit()
                    waited = time.monotonic() - self._synced_at
                    settled = waited > (HEIR_SETTLES if ready() else WAIT_FOR_EVIDENCE)
                    if settled and not freshness.problem:
                        lease.ask()
        return False

    def run(self, stop: threading.Event) -> None:
        """Returns when `stop` is set, or when another worker has taken over or asks to.

        In that last case the data is left live, and the caller must release the lease.
        """
        lease = self._writer.lease
        try:
            pause = 0.0
            while not (stop.wait(pause) or lease.is_asked_for):
                pause = self._tick()
        except LeaseLost:
            log.warning("Another worker has taken over %s", self._name)
        finally:
            if lease.is_asked_for:
                log.info("Handing over %s", self._name)
            else:
                with contextlib.suppress(RedisError):
                    self._writer.resign()

    def _tick(self) -> float:
        """Returns the time to wait before the next tick."""
        started, now = time.monotonic(), datetime.now(UTC)
        try:
            self._log(self._commit(now))
        except RedisError as error:
            # The streams keep running, so no change is missed. Readers detect the stale data themselves.
            self._log(f"Redis is unavailable: {error}")
            self._before_commit()
            self._writer.skip(now)
            return RETRY_REDIS_AFTER
        return max(TICK - (time.monotonic() - started), 0.0)

    def _review(self) -> Freshness:
        freshness = self._feeds.review()
        if freshness.complete and not self._adopted:
            self._feeds.adopt(stored_records(self._writer.lease.redis, self._name))
            self._adopted, self._listed_at = True, time.monotonic()
            freshness = self._feeds.review()
        if not self._synced and freshness.complete and self._has_waited():
            self._synced, self._synced_at = True, time.monotonic()
        return freshness

    def _commit(self, now: datetime) -> str:
        freshness = self._review()
        checked = self._stopped_controllers.review(freshness) if self._synced else self._controllers.report()
        report = Report(
            freshness.problem,
            not self._synced,
            self._namespaces,
            freshness.unseen,
            controllers=checked.controllers,
            controllers_unchecked=checked.unchecked,
        )
        self._before_commit()
        if not self._synced:
            self._writer.announce(report)
            self._writer.skip(now)
            return freshness.problem
        if freshness.unseen != self._unseen:
            self._writer.apply(freshness.unseen, [record.ref for record in self._unseen])
            self._unseen = freshness.unseen
        self._writer.commit(now, report, contact_age=freshness.behind)
        return freshness.problem

    def _has_waited(self) -> bool:
        read = self._controllers.ready and self._feeds.optional_tried()
        return read or time.monotonic() - self._listed_at > WAIT_FOR_EVIDENCE

    def _log(self, problem: str) -> None:
        if problem and problem != self._problem:
            log.warning("%s: %s", self._name, problem)
        elif self._problem and not problem:
            log.info("%s: recovered", self._name)
        self._problem = problem

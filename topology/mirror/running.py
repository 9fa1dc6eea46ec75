"""Mirrors one management cluster for as long as this worker holds its lease."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from redis import RedisError

from topology.kube.client import Client
from topology.mirror.feeds import Feeds
from topology.mirror.leases import LeaseLost
from topology.mirror.status import Report
from topology.mirror.store import stored_records
from topology.mirror.writer import Writer
from topology.providers import BUILT_IN, Profiles
from topology.records import Unseen

log = logging.getLogger(__name__)

TICK = 0.25
RETRY_REDIS_AFTER = 1.0


class Mirror:
    """`each_tick(now, live)` may add records before each commit, on the same thread. It must not block."""

    def __init__(
        self,
        client: Callable[[], Client],
        writer: Writer,
        *,
        profiles: Profiles = BUILT_IN,
        namespaces: Sequence[str] = (),
        each_tick: Callable[[datetime, bool], None] = lambda now, live: None,
    ) -> None:
        self._writer = writer
        self._feeds = Feeds(client, writer, profiles, namespaces)
        self._namespaces = tuple(namespaces)
        self._each_tick = each_tick
        self._name = writer.lease.keys.management
        self._adopted = self._synced = False
        self._unseen: tuple[Unseen, ...] = ()
        self._problem = ""

    def run(self, stop: threading.Event) -> None:
        """Returns when `stop` is set, or when another worker has taken over."""
        self._feeds.start()
        try:
            pause = 0.0
            while not stop.wait(pause):
                pause = self._tick()
        except LeaseLost:
            log.warning("Another worker has taken over %s", self._name)
        finally:
            self._feeds.stop()
            with contextlib.suppress(RedisError):
                self._writer.resign()

    def _tick(self) -> float:
        """Gives the time to wait before the next."""
        started, now = time.monotonic(), datetime.now(UTC)
        try:
            self._log(self._commit(now))
        except RedisError as error:
            # The streams carry on, so nothing is missed. Pages judge for themselves that they are stale.
            self._log(f"Redis is unavailable: {error}")
            self._each_tick(now, False)
            self._writer.skip(now)
            return RETRY_REDIS_AFTER
        return max(TICK - (time.monotonic() - started), 0.0)

    def _commit(self, now: datetime) -> str:
        verdict = self._feeds.review()
        if verdict.complete and not self._adopted:
            self._feeds.adopt(stored_records(self._writer.lease.redis, self._name))
            self._adopted = True
            verdict = self._feeds.review()
        self._synced = self._synced or verdict.complete
        report = Report(verdict.problem, not self._synced, self._namespaces, verdict.unseen)
        self._each_tick(now, self._synced and not verdict.problem)
        if not self._synced:
            self._writer.announce(report)
            self._writer.skip(now)
            return verdict.problem
        if verdict.unseen != self._unseen:
            self._writer.apply(verdict.unseen, [record.ref for record in self._unseen])
            self._unseen = verdict.unseen
        self._writer.commit(now, report, contact_age=verdict.behind)
        return verdict.problem

    def _log(self, problem: str) -> None:
        if problem and problem != self._problem:
            log.warning("%s: %s", self._name, problem)
        elif self._problem and not problem:
            log.info("%s: recovered", self._name)
        self._problem = problem

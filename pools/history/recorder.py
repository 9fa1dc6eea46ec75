"""Turns one management cluster's commits into history.

The mirror's thread runs the detectors, and never waits for SQL. The recorder's own thread loads what earlier
workers stored, and then saves the detectors' rows.
"""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from django.db import connection
from msgspec.structs import replace
from redis import Redis

from pools.fleet.database_outage import outage_cause, report_failure
from pools.fleet.problems import Sighting
from pools.history import store
from pools.history.actions_and_rollouts import copy_actions
from pools.history.batch import HistoryBatch, Observation, Remembered
from pools.history.gaps import GapClock, ObservedTime
from pools.history.known_clusters import KnownClusters
from pools.history.machines.detector import MachineDetector
from pools.history.problems.detector import ProblemDetector
from pools.history.problems.repeats import recall
from pools.history.problems.store import left_open
from pools.history.rollouts.fleet_detector import FleetRolloutDetector
from pools.history.spool import Spool
from pools.history.unsaved import SPOOL_AFTER_SECONDS, UnsavedRows
from pools.status.pool_status import PoolStatus
from pools.status.state.target import NO_MEMORY, RolloutMemory
from pools.status.state.thresholds import latest
from topology.mirror.commit import Commit
from topology.mirror.keys import Holder
from topology.records import PoolKey, Record, Ref

logger = logging.getLogger(__name__)

# This often, store that the data is still live and what is still wrong, and look for other workers' rows.
CHECK_IN_EVERY = timedelta(seconds=10)
# Commits kept until history has loaded. Past this, the earliest changes merge into a gap.
MAX_BACKLOG = 5000
RETRY_SECONDS = 1.0
STOP_SECONDS = 5.0
# Rows cost far less in one transaction than in several. So after a save the thread rests for this many times
# the processor time that it took, up to a limit: a lone change is saved at once, and a stream each second.
REST_FACTOR, LONGEST_REST = 25, 1.0
# Reading the repeats takes longer the more has happened, so it is done less often then.
RECALL_FACTOR, LONGEST_WITHOUT_RECALL = 100, 60.0
# A worker that has handed over its management cluster keeps trying this long, in case Redis loses the spool.
LINGER_SECONDS = 3600

_Detector = MachineDetector | FleetRolloutDetector | ProblemDetector


class _Detectors:
    """The detectors that compare the fleet with what earlier workers stored, and their clock."""

    def __init__(self, management: str, remembered: Remembered) -> None:
        self.clock = GapClock(remembered.until)
        self.machines = MachineDetector(management, remembered)
        self.rollouts = FleetRolloutDetector(management, remembered)
        self.recorded_until = remembered.until

    def remember(self) -> Remembered:
        remembered = Remembered(self.clock.live_until)
        self.machines.remember(remembered)
        self.rollouts.remember(remembered)
        return remembered


def _with_watch(batch: HistoryBatch, clock: GapClock) -> HistoryBatch:
    if clock.live_since and clock.live_until:
        batch.watches[clock.live_since] = clock.live_until
    return batch


class Recorder:
    """`apply` gives the mirror records and takes others away. `judge_again` takes pools, or None for all."""

    def __init__(
        self,
        management: str,
        apply: Callable[[Iterable[Record], Iterable[Ref]], None],
        judge_again: Callable[[Iterable[PoolKey] | None], None],
    ) -> None:
        self.management, self._apply, self._judge_again = management, apply, judge_again
        self._unsaved = UnsavedRows(management)
        self._clusters = KnownClusters(management)
        self._detectors: _Detectors | None = None  # None until history has loaded
        self._backlog: deque[Commit] = deque()
        # Problems need no history, so they are followed from the first commit, on a clock that starts there.
        self._problems, self._clock_before_loading = ProblemDetector(management), GapClock(None)
        self._following = False
        self._checked_in: datetime | None = None
        self._recalled_at: datetime | None = None
        self._recall_every = timedelta()
        self._recalled: set[Ref] = set()
        self._left_open: deque[list[Observation]] = deque(maxlen=1)
        self._to_adopt: list[Observation] | None = None
        self.open_faults: dict[Holder | None, list[Sighting]] | None = None  # as last read from the database
        self._inherited = False
        self._loading, self.loaded = threading.Lock(), threading.Event()
        self._wake, self._stopping, self._stopped = threading.Event(), threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"history-{management}", daemon=True)

    def start(self, redis: Redis) -> None:
        self._unsaved.spool = Spool(redis, self.management)
        self._thread.start()

    def stop(self) -> None:
        """Call it after the last commit. What the database does not take at once is left in the spool."""
        try:
            self._load_from_spool()
            self._flush_after_stopping()
            self._stopping.set()
            self._wake.set()
            deadline = time.monotonic() + SPOOL_AFTER_SECONDS
            while self._unsaved and not self._unsaved.is_late() and time.monotonic() < deadline:
                time.sleep(0.01)
            self._write_spool(stopping=True)
        finally:
            for event in (self._stopping, self._stopped, self._wake):
                event.set()
        if self._thread.is_alive():
            self._thread.join(STOP_SECONDS)

    # The mirror's thread.

    @property
    def live_until(self) -> datetime | None:
        """When this worker last had live data, or an earlier one whose open faults we know."""
        detectors = self._detectors if self.open_faults is not None else None
        return latest(
            self._clock_before_loading.live_until, detectors.clock.live_until if detectors else None
        )

    def memory_after(self, status: PoolStatus, live: bool) -> RolloutMemory:
        """What the pool's rollout will remember once this status is committed. History does not change."""
        detectors = self._detectors
        if detectors is None or self._backlog:
            return NO_MEMORY
        if live:
            return detectors.rollouts.memory_after(status, detectors.clock.peek(status.at))
        return detectors.rollouts.memory(status)

    def on_commit(self, commit: Commit) -> None:
        if self._clusters.follow(commit):
            self._wake.set()
        if detectors := self._detectors:
            # One commit late, so that the repeats that were read with these problems have reached the pools.
            adopt, self._to_adopt = self._to_adopt, self._left_open.pop() if self._left_open else None
            if adopt is not None:
                self._problems.reconcile(adopt)
            elif self._to_adopt is not None and not self._inherited:
                self._inherited = True
                self._judge_again(None)
            self._catch_up(detectors)
            self._follow(detectors, commit, problems=True)
            self._judge_again(detectors.rollouts.due(commit.at))
        else:
            batch = HistoryBatch()
            self._run_detectors([self._problems], commit, self._clock_before_loading.advance(commit), batch)
            self._queue(batch)
            self._backlog.append(commit)
            self._shorten_backlog()
        if self._unsaved.spool_is_due():
            self._write_spool(stopping=False)

    def flush(self) -> None:
        """Queues all that the detectors have seen, including what they would hold back for a moment."""
        if detectors := self._detectors:
            self._catch_up(detectors)
            batch = HistoryBatch()
            detectors.rollouts.collect(batch)
            self._queue(_with_watch(batch, detectors.clock))

    def _flush_after_stopping(self) -> None:
        """Commits that are older than what the next worker has stored would read as changes back."""
        until = self._detectors.recorded_until if self._detectors else None
        if until and self._backlog and until > self._backlog[0].at:
            self._backlog.clear()
        self.flush()

    def _catch_up(self, detectors: _Detectors) -> None:
        if not self._following:
            self._following = True
            self._judge_again(None)
        while self._backlog:
            self._follow(detectors, self._backlog.popleft(), problems=False)

    def _follow(self, detectors: _Detectors, commit: Commit, *, problems: bool) -> None:
        batch, clock = HistoryBatch(), detectors.clock
        live_since, live_until = clock.live_since, clock.live_until
        when = clock.advance(commit)
        if when.since and live_since and live_until:
            batch.watches[live_since] = live_until
        if gap_ended := bool(when.since and commit.live):
            self._judge_again(None)
        self._run_detectors([detectors.machines, detectors.rollouts], commit, when, batch)
        if problems:
            self._run_detectors([self._problems], commit, when, batch)
        due = self._checked_in is None or abs(commit.at - self._checked_in) >= CHECK_IN_EVERY
        if (check_in := due and commit.live) and problems:
            batch.still_wrong = dict.fromkeys(self._problems.in_sight(), commit.at)
        if batch or check_in or gap_ended:
            self._queue(_with_watch(batch, clock))
        if check_in:
            self._checked_in = commit.at
            self._wake.set()

    def _run_detectors(
        self, detectors: list[_Detector], commit: Commit, when: ObservedTime, batch: HistoryBatch
    ) -> None:
        for each in detectors:
            try:
                each.follow(commit, when, batch)
            except Exception:
                logger.exception("Part of the history of %s could not be worked out", self.management)

    def _queue(self, batch: HistoryBatch) -> None:
        if batch:
            self._unsaved.add(batch)
            self._wake.set()

    def _shorten_backlog(self) -> None:
        backlog = self._backlog
        if len(backlog) >= 3:
            earlier, idle, last = backlog[-3], backlog[-2], backlog[-1]
            unchanged = not (idle.pools or idle.clusters) and earlier.live == idle.live == last.live
            if unchanged and last.at - earlier.at < CHECK_IN_EVERY:
                backlog.pop()
                rechecked = {key: each for key, each in idle.rechecked.items() if key not in last.pools}
                backlog[-1] = replace(last, rechecked=rechecked | last.rechecked)
        if len(backlog) > MAX_BACKLOG:
            first, second = backlog.popleft(), backlog[0]
            pools, clusters = first.pools | second.pools, first.clusters | second.clusters
            backlog[0] = replace(second, pools=pools, clusters=clusters)

    def _write_spool(self, *, stopping: bool) -> None:
        detectors = self._detectors
        # The detectors' memory must not be ahead of the rows that are spooled with it.
        if detectors and detectors.rollouts.holds_back:
            self.flush()
        self._unsaved.write_spool(detectors.remember if detectors else None, stopping=stopping)

    # The recorder's thread.

    def save(self) -> None:
        """Saves what is queued, and loads history the first time. If this raises, the rows go on waiting."""
        checked_in = self._checked_in
        # Before any row about a new Cluster, which would otherwise belong to the last one of its name.
        self._clusters.save()
        # First, so that within one second an action comes before its effects.
        if not self._unsaved.failing:
            copy_actions()
        self._unsaved.save()
        if self._detectors is None:
            remembered = store.load(self.management)
            self._recall(remembered.until)
            self._carry_on_from(remembered)
        elif checked_in and self._is_recall_due(checked_in):
            spent = time.thread_time()
            self._recall(checked_in)
            pause = min(RECALL_FACTOR * (time.thread_time() - spent), LONGEST_WITHOUT_RECALL)
            self._recalled_at, self._recall_every = checked_in, timedelta(seconds=pause)

    def _is_recall_due(self, checked_in: datetime) -> bool:
        return self._recalled_at is None or abs(checked_in - self._recalled_at) > self._recall_every

    def _recall(self, now: datetime | None) -> None:
        """Reads what keeps happening in each pool, and the problems that are open in the database."""
        repeats = recall(self.management, now) if now else []
        self._apply(repeats, self._recalled)
        self._recalled = {each.ref for each in repeats}
        stored = left_open(self.management)
        self._left_open.append(stored)
        faults = defaultdict(list)
        for each in stored:
            faults[each.sighting.holder].append(each.sighting)
        self.open_faults = faults

    def _carry_on_from(self, remembered: Remembered) -> None:
        with self._loading:
            self._detectors = self._detectors or _Detectors(self.management, remembered)
        self.loaded.set()

    def _load_from_spool(self) -> None:
        spool = self._unsaved.spool
        if self._detectors is None and spool and (remembered := spool.remembered()):
            self._carry_on_from(remembered)

    def _run(self) -> None:
        adopt_at = 0.0
        while not self._stopping.is_set():
            if self._detectors is None or time.monotonic() >= adopt_at:
                self._unsaved.adopt()
                adopt_at = time.monotonic() + CHECK_IN_EVERY.total_seconds()
            began, spent = time.monotonic(), time.thread_time()
            if self._try_to_save():
                rest = min(REST_FACTOR * (time.thread_time() - spent), LONGEST_REST)
                # Slow saves follow each other without a break, and would keep SQLite's lock from everyone.
                if time.monotonic() - began > store.LET_OTHERS_WRITE:
                    rest = max(rest, store.LET_OTHERS_WRITE)
                self._stopping.wait(rest)
                self._wake.wait(CHECK_IN_EVERY.total_seconds())
                self._wake.clear()
            else:
                self._load_from_spool()
                self._stopping.wait(RETRY_SECONDS)
        self._try_to_save()
        # From here on the mirror's thread has left the detectors to this one.
        self._stopped.wait()
        give_up = time.monotonic() + LINGER_SECONDS
        while (self._unsaved or self._backlog) and time.monotonic() < give_up:
            if self._backlog:
                self._flush_after_stopping()
            if not self._try_to_save():
                time.sleep(RETRY_SECONDS)
        connection.close()

    def _try_to_save(self) -> bool:
        unsaved = self._unsaved
        try:
            self.save()
        except Exception as error:
            report_failure(error, repeated=unsaved.failing)
            if not unsaved.failing:
                message = "The history of %s cannot be stored, and waits: %s"
                logger.error(message, self.management, error, exc_info=not outage_cause(error))
            unsaved.failing = True
            connection.close()
            return False
        if unsaved.failing:
            logger.info("The history of %s is being stored again", self.management)
        unsaved.failing = False
        return True

"""Follows the rollouts, sizes and versions of every pool of one management cluster. It uses no database."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from pools.history.batch import HistoryBatch, Remembered
from pools.history.gaps import ObservedTime
from pools.history.location import Labels, location_of
from pools.history.rollouts.detector import RolloutDetector
from pools.history.rollouts.notifications import take_notices
from pools.history.rollouts.rollout_record import Outcome
from pools.history.rollouts.sampler import Sampler
from pools.status.pool_status import PoolStatus
from pools.status.state.target import NO_MEMORY, RolloutMemory
from topology.mirror.commit import Commit
from topology.records import PoolKey

# A rollout's row holds all its machines, so it is stored at most this often.
STORE_EVERY = timedelta(seconds=1)
# A pool whose rollout is open, or may be about to start, is judged again this often.
OPEN_EVERY = timedelta(seconds=10)
# After this long with live data, a stored pool that has not appeared is taken to be deleted.
MISSING_FOR = timedelta(seconds=30)


class FleetRolloutDetector:
    def __init__(self, management: str, remembered: Remembered) -> None:
        self.management = management
        self._sampler = Sampler(remembered.namespaces)
        self._detectors: dict[PoolKey, RolloutDetector] = {}
        rollouts = {each.key: each for each in remembered.rollouts}
        for key, (observed_at, known) in remembered.known.items():
            detector = self._detectors[key] = RolloutDetector(management, known, rollouts.get(key))
            detector.unwatched_since = max(remembered.until or observed_at, observed_at)
        self._missing = set(self._detectors)  # in history, and not yet observed by this worker
        self._mirrored: set[PoolKey] = set()  # even if only with stale data, or with no status
        self._labels: dict[PoolKey, Labels] = {}
        self._open: dict[PoolKey, datetime] = {}  # when each such pool was last observed
        self._trials: dict[PoolKey, tuple[PoolStatus, RolloutDetector]] = {}
        self._changed: dict[PoolKey, datetime] = {}  # those whose latest state is in no batch yet
        self._live_since: datetime | None = None
        self._live_at: datetime | None = None  # None while the data is stale
        self._collected_at: datetime | None = None

    @property
    def holds_back(self) -> bool:
        return bool(self._changed)

    def memory_after(self, status: PoolStatus, when: ObservedTime) -> RolloutMemory:
        """Observes the pool with a copy of its detector, which takes over if the status is committed."""
        key = status.records.key
        detector = self._detector_of(status)
        if detector and not when.since and detector.has_nothing_to_learn(status):
            return detector.memory()
        trial = detector.copy() if detector else RolloutDetector.meet(self.management, status.records)
        if detector:
            trial.unwatched_since = trial.unwatched_since or when.since
        trial.observe(status)
        self._trials[key] = (status, trial)
        return trial.memory()

    def memory(self, status: PoolStatus) -> RolloutMemory:
        """As it stands, for records that may be stale."""
        detector = self._detector_of(status)
        return detector.memory() if detector else NO_MEMORY

    def due(self, now: datetime) -> list[PoolKey]:
        """The pools whose rollouts need another look, though nothing has changed."""
        return [key for key, at in self._open.items() if abs(now - at) >= OPEN_EVERY]

    def _detector_of(self, status: PoolStatus) -> RolloutDetector | None:
        detector = self._detectors.get(status.records.key)
        return detector if detector and detector.known.uid == status.records.pool.uid else None

    def follow(self, commit: Commit, when: ObservedTime, batch: HistoryBatch) -> None:
        now, self._live_at = when.at, when.at if commit.live else None
        for key, change in commit.pools.items():
            self._open.pop(key, None)
            if change.after:
                self._mirrored.add(key)
            else:
                self._mirrored.discard(key)
                self._forget(key, now, batch)
        if commit.live:
            self._follow_live(commit, when, batch)
        self._trials.clear()
        if self._collected_at is None or abs(now - self._collected_at) >= STORE_EVERY:
            self._collected_at = now
            self.collect(batch)

    def collect(self, batch: HistoryBatch) -> None:
        """Adds the rows that were held back."""
        for key, at in list(self._changed.items()):
            self._collect(self._detectors[key], at, batch)
        if self._live_at and not self._missing:
            self._sampler.count_versions(batch, self._live_at)

    def remember(self, into: Remembered) -> None:
        for key, detector in self._detectors.items():
            if at := detector.unwatched_since or into.until:
                into.known[key] = (at, detector.known)
                into.rollouts += filter(None, [detector.record])
        into.namespaces = self._sampler.namespaces

    def _follow_live(self, commit: Commit, when: ObservedTime, batch: HistoryBatch) -> None:
        now = when.at
        if when.since:
            self._live_since = now
            for detector in self._detectors.values():
                detector.unwatched_since = detector.unwatched_since or when.since
        changed = {key: change.after for key, change in commit.pools.items()}
        for snapshot in (commit.rechecked | changed).values():
            if snapshot and snapshot.status:
                self._observe(snapshot.status, batch)
        if self._live_since and now - self._live_since > MISSING_FOR:
            while self._missing:
                if (key := self._missing.pop()) not in self._mirrored:
                    self._forget(key, now, batch)

    def _observe(self, status: PoolStatus, batch: HistoryBatch) -> None:
        records, key, now = status.records, status.records.key, status.at
        if key in self._detectors and self._detectors[key].known.uid != records.pool.uid:
            self._forget(key, now, batch)
        tried, detector = self._trials.get(key, (None, None))
        if not (tried and detector and tried.records is records and tried.at == now):
            detector = self._detectors.get(key) or RolloutDetector.meet(self.management, records)
            if not detector.has_nothing_to_learn(status):
                detector.observe(status)
        self._detectors[key] = detector
        self._missing.discard(key)
        self._labels[key] = location_of(self.management, records).labels
        if detector.changed:
            self._changed[key] = now
            # A notification does not wait, and is saved together with its rollout.
            if self._take_notices(detector, batch):
                self._collect(detector, now, batch)
        self._open.pop(key, None)
        known = detector.known
        if (
            status.progress.under_way
            or detector.record
            or known.origin
            or known.unrolled
            or known.suspected_image
        ):
            self._open[key] = now
        self._sampler.note(batch, status.summary, now)

    def _forget(self, key: PoolKey, now: datetime, batch: HistoryBatch) -> None:
        self._missing.discard(key)
        self._sampler.forget(batch, key, now)
        if detector := self._detectors.pop(key, None):
            detector.close(Outcome.CANCELLED, now, "The pool was deleted.")
            self._take_notices(detector, batch)
            self._collect(detector, now, batch)
            batch.known[key] = (now, None)
        self._labels.pop(key, None)

    def _collect(self, detector: RolloutDetector, at: datetime, batch: HistoryBatch) -> None:
        key = detector.known.key
        for rollout in filter(None, (*detector.ended, detector.record)):
            batch.rollouts[rollout.id] = (rollout.copy(), self._labels.get(key))
        batch.known[key] = (at, replace(detector.known))
        detector.ended, detector.changed = [], False
        self._changed.pop(key, None)

    def _take_notices(self, detector: RolloutDetector, batch: HistoryBatch) -> bool:
        rollouts = filter(None, (*detector.ended, detector.record))
        notices = {(each.rollout, each.key): each for rollout in rollouts for each in take_notices(rollout)}
        batch.notices |= notices
        return bool(notices)

"""Gives the mirror each pool's progress, and keeps its history. No call here waits for SQL.

Every method but `start` and `stop` belongs to the mirror's writer thread. Summarising changes nothing:
history moves only in `on_commit`, once Redis holds what was summarised.
"""

from datetime import datetime, timedelta

from pools.history.rollouts.detector import RolloutDetector
from pools.history.rollouts.models import Watch
from pools.history.rollouts.notifications import take_notices
from pools.history.rollouts.rollout_record import GAP, Outcome
from pools.history.rollouts.sampler import Sampler
from pools.history.rollouts.sql_writer import SqlWriter
from pools.history.rollouts.store import UnsavedRows, known_row, rollout_row
from pools.status.progress.progress import Progress, progress
from pools.status.summary import PoolSummary, summarise
from topology.graph.joined import PoolRecords
from topology.mirror.commit import Commit
from topology.records import PoolKey

STORE_EVERY = timedelta(seconds=1)
WATCH_EVERY = timedelta(seconds=10)
# After this long with live data, a stored pool that has not appeared is taken to be deleted.
ROLL_CALL = timedelta(seconds=30)
MAX_BACKLOG = 200  # observations of one pool, kept until history has loaded


class RolloutRecorder:
    def __init__(self, management: str) -> None:
        self.management = management
        self.historian = SqlWriter(management)
        self._sampler = Sampler(management)
        self._batch = UnsavedRows()
        self._detectors: dict[PoolKey, RolloutDetector] | None = None
        self._backlog: dict[PoolKey, list[tuple[PoolRecords, datetime, Progress]]] = {}
        self._touched: set[PoolKey] = set()
        self._missing: set[PoolKey] = set()  # in history, and not yet seen by this process
        self._live = True
        self._watch: tuple[datetime, datetime] | None = None
        self._now: datetime | None = None
        self._stored_at: datetime | None = None
        self._watch_stored_at: datetime | None = None

    def start(self) -> None:
        self.historian.start()

    def stop(self) -> None:
        self.flush()
        self.historian.stop()

    def summarise(self, records: PoolRecords, now: datetime) -> PoolSummary:
        """With the progress that history will hold once these records are committed."""
        if (detectors := self._remembered()) is None:
            return summarise(records, now, progress(records, now))
        detector = detectors.get(records.key)
        if detector is None or detector.known.uid != records.pool.uid:
            trial = RolloutDetector.meet(self.management, records)
        else:
            trial = detector.copy()
            trial.unwatched_since = trial.unwatched_since or self._gap_start(now)
        return summarise(records, now, trial.observe(records, now))

    def summarise_stale(self, records: PoolRecords, now: datetime) -> PoolSummary:
        return summarise(records, now, self._last_progress(records, now))

    def on_commit(self, commit: Commit) -> None:
        self.seen(commit.at, commit.live)
        for key, change in commit.pools.items():
            if change.after is None:
                self.forget(key)
        for each in (*(change.after for change in commit.pools.values()), *commit.rechecked.values()):
            if each and each.summary:
                self.note(each.records, each.summary, commit.at)

    def note(self, records: PoolRecords, summary: PoolSummary, now: datetime) -> None:
        """Adds one observation of a pool to history, unless the data is stale."""
        self._now = now
        if not self._live:
            return
        detector = (self._loaded() or {}).get(records.key)
        if summary.progress.under_way or not (detector and detector.has_nothing_to_learn(records)):
            self.observe(records, now)
        self._sampler.note(self._batch, records.key, (summary.desired, summary.ready), summary.versions, now)

    def observe(self, records: PoolRecords, now: datetime) -> Progress:
        self._now = now
        detectors = self._loaded()
        if not self._live:
            return self._last_progress(records, now)
        if detectors is None:
            return self._hold_back(records, now)
        return self._follow(detectors, records, now)

    def forget(self, key: PoolKey) -> None:
        self._backlog.pop(key, None)
        detector = (self._loaded() or {}).pop(key, None)
        self._missing.discard(key)
        if self._now is None:
            return
        self._sampler.forget(self._batch, key, self._now)
        if detector:
            detector.close(Outcome.CANCELLED, self._now, "The pool was deleted.")
            self._collect(detector, self._now)
            self._batch.pools[key] = None

    def seen(self, now: datetime, live: bool) -> None:
        detectors = self._loaded() or {}
        if live:
            self._extend_watch(detectors, now)
        self._now, self._live = now, live
        if self._stored_at and abs(now - self._stored_at) < STORE_EVERY:
            return
        self._stored_at = now
        if live and self._watch and now - self._watch[0] > ROLL_CALL:
            while self._missing:
                self.forget(self._missing.pop())
        recent = self._watch_stored_at is not None and now - self._watch_stored_at < WATCH_EVERY
        self.flush(watch=live and not recent)

    def flush(self, watch: bool = True) -> None:
        """Hands everything that changed to the SQL writer's thread."""
        if self._now is None:
            return
        detectors = self._loaded() or {}
        while self._touched:
            if detector := detectors.get(self._touched.pop()):
                self._collect(detector, self._now)
        if self._live and not self._missing:
            self._sampler.count_versions(self._batch, self._now)
        if watch and self._watch:
            self._store_watch(*self._watch)
        if self._batch:
            self.historian.hand_over(self._batch)
            self._batch = UnsavedRows()

    def _last_progress(self, records: PoolRecords, now: datetime) -> Progress:
        # On stale data use the last live time, so that an outage is not reported as a stall.
        then = self._watch[1] if self._watch else now
        detector = (self._remembered() or {}).get(records.key)
        return detector.peek(records, then) if detector else progress(records, then)

    def _gap_start(self, now: datetime) -> datetime | None:
        """When the current gap in the data began, if live data at `now` would end one."""
        longest = GAP if self._live else WATCH_EVERY
        return self._watch[1] if self._watch and now - self._watch[1] > longest else None

    def _extend_watch(self, detectors: dict[PoolKey, RolloutDetector], now: datetime) -> None:
        start = self._watch[0] if self._watch else now
        if since := self._gap_start(now):
            self._store_watch(start, since)
            for detector in detectors.values():
                detector.unwatched_since = detector.unwatched_since or since
            start = now
        self._watch = (start, now)

    def _store_watch(self, start: datetime, end: datetime) -> None:
        self._batch.watches[start] = Watch(management=self.management, start=start, end=end)
        self._watch_stored_at = end

    def _remembered(self) -> dict[PoolKey, RolloutDetector] | None:
        """What `_loaded` would return, without changing the recorder."""
        if self._detectors is None and not self._backlog and (stored := self.historian.stored):
            return stored.followers
        return self._detectors

    def _loaded(self) -> dict[PoolKey, RolloutDetector] | None:
        if self._detectors is None and (stored := self.historian.stored):
            self._detectors, self._missing = stored.followers, set(stored.followers)
            self._sampler.stale_namespaces |= stored.namespaces
            backlog, self._backlog = self._backlog, {}
            for looks in backlog.values():
                for records, then, _ in looks:
                    self._follow(stored.followers, records, then)
        return self._detectors

    def _hold_back(self, records: PoolRecords, now: datetime) -> Progress:
        found, looks = progress(records, now), self._backlog.setdefault(records.key, [])
        if not looks or looks[-1][2] != found or looks[-1][0].pool.template != records.pool.template:
            looks.append((records, now, found))
            if len(looks) > MAX_BACKLOG:
                del looks[MAX_BACKLOG // 2]
        return found

    def _follow(
        self, detectors: dict[PoolKey, RolloutDetector], records: PoolRecords, now: datetime
    ) -> Progress:
        key = records.key
        if key in detectors and detectors[key].known.uid != records.pool.uid:
            self.forget(key)
        if key not in detectors:
            detectors[key] = RolloutDetector.meet(self.management, records)
        detector = detectors[key]
        found = detector.observe(records, now)
        self._missing.discard(key)
        if detector.changed:
            self._touched.add(key)
            self._take_notices(detector)
        return found

    def _collect(self, detector: RolloutDetector, now: datetime) -> None:
        self._take_notices(detector)
        for rollout in filter(None, (*detector.ended, detector.record)):
            self._batch.rollouts[rollout.id] = rollout_row(self.management, rollout)
        self._batch.pools[detector.known.key] = known_row(self.management, detector.known, now)
        detector.ended, detector.changed = [], False

    def _take_notices(self, detector: RolloutDetector) -> None:
        for rollout in filter(None, (*detector.ended, detector.record)):
            self._batch.notices |= {(each.rollout, each.key): each for each in take_notices(rollout)}

"""Keeps one management cluster's records in memory, and commits what has changed, with its summaries."""

import heapq
import logging
import math
import threading
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from topology.graph.index import Index
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.mirror.batch import Batch
from topology.mirror.commit import Commit, Judge, Listener, Snapshot, Transition
from topology.mirror.keys import Holder, name_of
from topology.mirror.leases import Lease, LeaseLost
from topology.mirror.status import Report
from topology.mirror.store import Store
from topology.records import ClusterClass, Meta, PoolKey, Record, Ref, Unreadable

log = logging.getLogger(__name__)

# The most time that one commit spends on `judge_again`, so that a new change never waits for the whole fleet.
JUDGE_AGAIN_BUDGET = 0.1
RETRY_JUDGING_AFTER = 10.0
HEARTBEAT_SECONDS = 1.0
MAX_UNREADABLE_REPORTED = 100


class Writer:
    """Any thread may `put`, `remove` and `apply`. The rest, `index` included, is for one thread only.

    A pool or cluster is judged when its records change, and at the time that its last judgement named.
    """

    def __init__(self, lease: Lease, judge: Judge) -> None:
        self.lease = lease
        self.index = Index()
        self.listeners: list[Listener] = []
        self.sharing_with = 0
        """How many other writers the process runs. They divide one writer's budget between them."""
        self._judge = judge
        self._lock = threading.Lock()
        # Keyed by object, so that a busy object costs one entry however long Redis is down.
        self._inbox: dict[Ref, Record | None] = {}
        self._store: Store | None = None
        self._live = False
        self._told: dict[Holder, Snapshot[Any]] = {}
        self._untold: dict[Holder, Snapshot[Any] | None] = {}
        self._judged: dict[Holder, Snapshot[Any]] = {}
        self._timers: dict[Holder, float] = {}
        self._to_judge_again: dict[Holder, None] = {}
        self._live_at: datetime | None = None
        self._changed_classes: set[Ref] = set()
        self._unreadable: dict[Ref | Holder, Unreadable] = {}
        self._last_said = (b"", float("-inf"))

    def put(self, record: Record) -> None:
        self.apply([record])

    def remove(self, ref: Ref) -> None:
        self.apply(removed=[ref])

    def apply(self, records: Iterable[Record] = (), removed: Iterable[Ref] = ()) -> None:
        """Queues changes that must all be in the same commit."""
        changes: dict[Ref, Record | None] = dict.fromkeys(removed)
        changes.update((record.meta.ref, record) for record in records)
        with self._lock:
            self._inbox.update(changes)

    def records(self) -> list[Record]:
        return list(self.current_index().records())

    def current_index(self) -> Index:
        """With everything given so far, committed or not."""
        self._absorb()
        return self.index

    def announce(self, report: Report) -> None:
        """Store the status without changing the data, as is needed before the first list is complete."""
        self.lease.keep()
        encoded = msgspec.json.encode(report)
        if self._has_news(encoded):
            batch = Batch()
            batch.command("HSET", self.lease.keys.meta, "report", encoded)
            if batch.commit(self.lease):
                self._last_said = (encoded, time.monotonic())

    def judge_again(self, holders: Iterable[Holder] | None) -> None:
        """For when something that the judge reads has changed. None means all, over several commits."""
        self._to_judge_again |= dict.fromkeys(self._judged if holders is None else holders)

    def commit(self, now: datetime, report: Report, *, contact_age: float | None) -> None:
        """Make Redis equal to the records so far. Raises LeaseLost, or RedisError (try again)."""
        self.lease.keep()
        self._absorb()
        self._live = not (report.problem or report.syncing)
        if self._live:
            if self._live_at and now < self._live_at:
                self.judge_again(None)  # The clock was set back, and timers only look ahead.
            self._live_at = now
        # Until this commit lands we cannot say what Redis holds.
        store, self._store = self._store, None
        # While the data is stale its time stands still, or "stuck for 20 minutes" could be false.
        store = self._save_changed(store, self._live_at or now)
        if self._live:
            self._save_due(store, now)

        unreadable = heapq.nsmallest(MAX_UNREADABLE_REPORTED, self._unreadable.values(), key=lambda r: r.ref)
        whole_report = msgspec.structs.replace(report, unreadable=tuple(unreadable))
        encoded = msgspec.json.encode(whole_report)
        if store.pending or self._has_news(encoded):
            if not store.commit(whole_report, contact_age):
                # Redis was flushed or rolled back, or this worker was paused. Start again from what Redis
                # holds.
                if not self.lease.acquire():
                    raise LeaseLost
                return
            self._last_said = (encoded, time.monotonic())
        self._store = store
        self._tell(self._take_commit(now, report))

    def skip(self, now: datetime) -> None:
        """Notify the listeners of a tick with no commit: Redis is down, or the first list is incomplete."""
        self._tell(Commit(at=now, live=False))

    def resign(self) -> None:
        """Mark the data stale at once, and release the lease for another worker."""
        Batch().commit(self.lease, alive=False)
        self.lease.release()

    def _has_news(self, report: bytes) -> bool:
        said, when = self._last_said
        return report != said or time.monotonic() - when >= HEARTBEAT_SECONDS

    def _absorb(self) -> None:
        with self._lock:
            inbox, self._inbox = self._inbox, {}
        for ref, record in inbox.items():
            if ref.kind == "ClusterClass" and record != self.index.get(ref):
                self._changed_classes.add(ref)
            if isinstance(record, Unreadable):
                self._unreadable[ref] = record
            elif self._unreadable:
                self._unreadable.pop(ref, None)
            if record:
                self.index.put(record)
            else:
                self.index.remove(ref)

    def _save_changed(self, store: Store | None, now: datetime) -> Store:
        changed: set[Holder] = {holder for group in self.index.take_changed() for holder in group}
        classes, self._changed_classes = self._changed_classes, set()
        afresh = store is None
        if store is None:
            store = Store(self.lease)
            changed.update(self.index.pool_keys(), self.index.cluster_keys(), store.inherited(), self._judged)
            classes = {record.ref for record in self.index.records() if isinstance(record, ClusterClass)}
        for holder in changed:
            joined = self.index.pool(holder) if isinstance(holder, PoolKey) else self.index.cluster(holder)
            earlier = self._judged.get(holder)
            if joined is None:
                self._drop(store, holder)
            elif afresh or not earlier or earlier.records is not joined:
                self._save(store, joined, now)
        for ref in classes:
            record = self.index.get(ref)
            store.save_class(ref, record if isinstance(record, ClusterClass) else None)
        return store

    def _save_due(self, store: Store, now: datetime) -> None:
        seconds = now.timestamp()
        if min(self._timers.values(), default=math.inf) <= seconds:
            for holder in [holder for holder, due in self._timers.items() if due <= seconds]:
                self._save(store, self._judged[holder].records, now)
        deadline = time.monotonic() + JUDGE_AGAIN_BUDGET
        share = time.thread_time() + JUDGE_AGAIN_BUDGET / (1 + self.sharing_with)
        for holder in list(self._to_judge_again):
            if time.monotonic() > deadline or time.thread_time() > share:
                return
            del self._to_judge_again[holder]
            if earlier := self._judged.get(holder):
                self._save(store, earlier.records, now)

    def _save(self, store: Store, joined: Any, now: datetime) -> None:
        self.lease.keep()
        holder: Holder = joined.key
        failed_before = self._unreadable.pop(holder, None)
        try:
            snapshot = self._judge(joined, now, self._live, self._judged.get(holder))
        except Exception as error:
            # Drop its last summary, which may wrongly say healthy. Other pools are not affected.
            if not failed_before:
                log.exception("Could not summarise %s", name_of(holder))
            self._unreadable[holder] = _unsummarised(joined, error)
            snapshot = Snapshot(joined, None, changes_at=now.timestamp() + RETRY_JUDGING_AFTER)
            store.drop(holder)
        else:
            store.save(snapshot)
        self._judged[holder] = self._untold[holder] = snapshot
        self._timers.pop(holder, None)
        if snapshot.changes_at < math.inf:
            self._timers[holder] = snapshot.changes_at
        if self._live:
            self._to_judge_again.pop(holder, None)
        else:
            self._to_judge_again[holder] = None

    def _drop(self, store: Store, holder: Holder) -> None:
        for known in (self._judged, self._timers, self._to_judge_again):
            known.pop(holder, None)
        self._unreadable.pop(holder, None)
        self._untold[holder] = None
        store.drop(holder)

    def _take_commit(self, now: datetime, report: Report) -> Commit:
        commit, untold, self._untold = Commit(at=now, live=self._live, report=report), self._untold, {}
        for holder, after in untold.items():
            before = self._told.pop(holder, None)
            if after:
                self._told[holder] = after
            if before and after and before.records is after.records and _shows_the_same(before, after):
                if isinstance(holder, PoolKey):
                    commit.rechecked[holder] = after
            elif isinstance(holder, PoolKey):
                commit.pools[holder] = Transition(before, after)
            else:
                commit.clusters[holder] = Transition(before, after)
        return commit

    def _tell(self, commit: Commit) -> None:
        for listener in self.listeners:
            try:
                listener(commit)
            except Exception:
                log.exception("A listener to the mirror's commits failed")


def _unsummarised(joined: PoolRecords | ClusterRecords, error: Exception) -> Unreadable:
    subject = joined.pool if isinstance(joined, PoolRecords) else joined.cluster
    ref = subject.ref if subject else Ref("", "Cluster", joined.key.namespace, joined.key.name)
    reason = f"working out its health failed with {type(error).__name__}; the worker's log has the details"
    return Unreadable(meta=Meta(ref), reason=reason)


def _shows_the_same(before: Snapshot[Any], after: Snapshot[Any]) -> bool:
    return (before.summary, before.buckets) == (after.summary, after.buckets)

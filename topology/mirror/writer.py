"""Keeps one management cluster's records in memory, and commits what has changed, with its summaries."""

import heapq
import logging
import threading
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from topology.graph.index import Index
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.mirror.batch import Batch
from topology.mirror.commit import Commit, Listener, Snapshot, Transition
from topology.mirror.keys import Holder, name_of
from topology.mirror.leases import Lease, LeaseLost
from topology.mirror.status import Report
from topology.mirror.store import Store
from topology.records import ClusterClass, ClusterKey, Meta, PoolKey, Record, Ref, Unreadable

log = logging.getLogger(__name__)

RESUMMARISE_AFTER = timedelta(seconds=10)
# The most time that one commit spends on that, so that a new change never waits for the whole fleet.
RESUMMARISE_BUDGET = 0.1
HEARTBEAT_SECONDS = 1.0
MAX_UNREADABLE_REPORTED = 100


class Changes(msgspec.Struct, frozen=True):
    """What `Writer.after_commit` is given: the records that a commit joined afresh.

    None stands for a pool or cluster that is gone.
    """

    pools: dict[PoolKey, PoolRecords | None] = {}
    clusters: dict[ClusterKey, ClusterRecords | None] = {}


class Writer:
    """Any thread may `put`, `remove` and `apply`. The rest, `index` included, is for one thread only.

    The functions that summarise must change nothing, since a commit may fail and be tried again. Whatever
    needs to remember goes in `listeners`. `summarise_stale` takes over while the records may be out of date.
    """

    def __init__(
        self,
        lease: Lease,
        summarise: Callable[[PoolRecords, datetime], object],
        summarise_cluster: Callable[[ClusterRecords, datetime], object],
        summarise_stale: Callable[[PoolRecords, datetime], object] | None = None,
        list_machines: Callable[[PoolRecords | ClusterRecords, datetime], object] | None = None,
    ) -> None:
        self.lease = lease
        self.index = Index()
        self.listeners: list[Listener] = [self._call_after_commit]
        self.after_commit: list[Callable[[Changes], None]] = []
        self.sharing_with = 0
        """How many other writers the process may run. They divide one writer's budget between them."""
        self._summarise = summarise
        self._summarise_stale = summarise_stale or summarise
        self._summarise_cluster = summarise_cluster
        self._list_machines = list_machines
        self._lock = threading.Lock()
        # Keyed by object, so that a busy object costs one entry however long Redis is down.
        self._inbox: dict[Ref, Record | None] = {}
        self._store: Store | None = None
        self._live = False
        self._told: dict[Holder, Snapshot[Any]] = {}
        self._untold: dict[Holder, Snapshot[Any] | None] = {}
        self._summarised: dict[Holder, tuple[datetime, PoolRecords | ClusterRecords]] = {}  # oldest first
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
        """Everything given so far, committed or not."""
        self._absorb()
        return list(self.index.records())

    def announce(self, report: Report) -> None:
        """Store the status without changing the data, as is needed before the first list is complete."""
        self.lease.keep()
        encoded = msgspec.json.encode(report)
        if self._has_news(encoded):
            batch = Batch()
            batch.command("HSET", self.lease.keys.meta, "report", encoded)
            if batch.commit(self.lease):
                self._last_said = (encoded, time.monotonic())

    def commit(
        self,
        now: datetime,
        report: Report = Report(),  # noqa: B008 (frozen)
        *,
        contact_age: float | None = 0.0,
        resummarise_all: bool = False,
    ) -> None:
        """Make Redis equal to the records so far. Raises LeaseLost, or RedisError (try again)."""
        self.lease.keep()
        self._absorb()
        self._live = not (report.problem or report.syncing)
        # Until this commit lands we cannot say what Redis holds.
        store, self._store = self._store, None
        store = self._save_changed(store, now)
        # Stale records are not summarised again: a finding such as "stuck for 20 minutes" could be false.
        if resummarise_all or not report.problem:
            self._resummarise(store, now, everything=resummarise_all)

        unreadable = heapq.nsmallest(MAX_UNREADABLE_REPORTED, self._unreadable.values(), key=lambda r: r.ref)
        encoded = msgspec.json.encode(msgspec.structs.replace(report, unreadable=tuple(unreadable)))
        if store.pending or self._has_news(encoded):
            if not store.commit(encoded, contact_age):
                # Redis was flushed or rolled back, or this worker was paused. Start again from what Redis
                # holds.
                if not self.lease.acquire():
                    raise LeaseLost
                return
            self._last_said = (encoded, time.monotonic())
        self._store = store
        self._tell(self._take_commit(now, report))

    def judge_again(self) -> None:
        """Has the next commits summarise everything again."""
        long_ago = datetime.min.replace(tzinfo=UTC)
        self._summarised = {holder: (long_ago, joined) for holder, (_, joined) in self._summarised.items()}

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
        changed: list[Iterable[Holder]] = [*self.index.take_changed()]
        classes, self._changed_classes = self._changed_classes, set()
        if store is None:
            store = Store(self.lease)
            changed += (
                self.index.pool_keys(),
                self.index.cluster_keys(),
                store.inherited(),
                self._summarised,
            )
            classes = {record.ref for record in self.index.records() if isinstance(record, ClusterClass)}
        for holder in {holder for group in changed for holder in group}:
            self._save(store, holder, self._join(holder), now, records_changed=True)
        for ref in classes:
            record = self.index.get(ref)
            store.save_class(ref, record if isinstance(record, ClusterClass) else None)
        return store

    def _join(self, holder: Holder) -> PoolRecords | ClusterRecords | None:
        return self.index.pool(holder) if isinstance(holder, PoolKey) else self.index.cluster(holder)

    def _resummarise(self, store: Store, now: datetime, everything: bool) -> None:
        deadline = time.monotonic() + RESUMMARISE_BUDGET
        share = time.thread_time() + RESUMMARISE_BUDGET / (1 + self.sharing_with)
        for holder, (when, joined) in list(self._summarised.items()):
            spent = time.monotonic() > deadline or time.thread_time() > share
            if not everything and (abs(now - when) < RESUMMARISE_AFTER or spent):
                return
            if when != now:
                self._save(store, holder, joined, now, records_changed=False)

    def _save(
        self,
        store: Store,
        holder: Holder,
        joined: PoolRecords | ClusterRecords | None,
        now: datetime,
        records_changed: bool,
    ) -> None:
        self.lease.keep()
        self._summarised.pop(holder, None)
        failed_before = self._unreadable.pop(holder, None)
        if joined is None:
            self._untold[holder] = None
            store.drop(holder)
            return
        self._summarised[holder] = (now, joined)
        summary = None
        try:
            if isinstance(joined, PoolRecords):
                summary = (self._summarise if self._live else self._summarise_stale)(joined, now)
            else:
                summary = self._summarise_cluster(joined, now)
            machines = self._list_machines(joined, now) if self._list_machines else None
        except Exception as error:
            # Drop its last summary, which may wrongly say healthy. Other pools are not affected.
            if not failed_before:
                log.exception("Could not summarise %s", name_of(holder))
            self._unreadable[holder] = _unsummarised(joined, error)
            store.drop(holder)
        else:
            store.save(joined, summary, records_changed=records_changed, machines=machines)
        records: Any = joined
        self._untold[holder] = Snapshot(records, summary)

    def _take_commit(self, now: datetime, report: Report) -> Commit:
        commit, untold, self._untold = Commit(at=now, live=self._live, report=report), self._untold, {}
        for holder, after in untold.items():
            before = self._told.pop(holder, None)
            if after:
                self._told[holder] = after
            if before and after and before.records is after.records and before.summary == after.summary:
                if isinstance(holder, PoolKey):
                    commit.rechecked[holder] = after
            elif isinstance(holder, PoolKey):
                commit.pools[holder] = Transition(before, after)
            else:
                commit.clusters[holder] = Transition(before, after)
        return commit

    def _tell(self, commit: Commit) -> None:
        _call_each(self.listeners, commit)

    def _call_after_commit(self, commit: Commit) -> None:
        if self.after_commit:
            changes = Changes(_joined_afresh(commit.pools), _joined_afresh(commit.clusters))
            if changes.pools or changes.clusters:
                _call_each(self.after_commit, changes)


def _call_each(listeners: Iterable[Callable[[Any], None]], event: object) -> None:
    for listener in listeners:
        try:
            listener(event)
        except Exception:
            log.exception("A listener to the mirror's commits failed")


def _joined_afresh(transitions: dict[Any, Transition[Any]]) -> dict[Any, Any]:
    return {
        key: each.after and each.after.records
        for key, each in transitions.items()
        if not (each.before and each.after and each.before.records is each.after.records)
    }


def _unsummarised(joined: PoolRecords | ClusterRecords, error: Exception) -> Unreadable:
    subject = joined.pool if isinstance(joined, PoolRecords) else joined.cluster
    ref = subject.ref if subject else Ref("", "Cluster", joined.key.namespace, joined.key.name)
    reason = f"working out its health failed with {type(error).__name__}; the worker's log has the details"
    return Unreadable(meta=Meta(ref), reason=reason)

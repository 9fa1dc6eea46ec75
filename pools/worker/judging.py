"""Makes what the mirror stores of each pool and cluster: one status, once for each change."""

from datetime import datetime
from typing import Any

from pools.history.recorder import Recorder
from pools.status.buckets import cluster_buckets, pool_buckets
from pools.status.clock import Clock
from pools.status.pool_status import PoolStatus, pool_status
from pools.status.state.target import NO_MEMORY
from pools.status.summary import summarise_cluster
from pools.worker.first_seen import first_seen_before, starts_to_keep
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.mirror.commit import Snapshot


def judge(
    recorder: Recorder,
    records: PoolRecords | ClusterRecords,
    now: datetime,
    live: bool,
    earlier: Snapshot[Any] | None,
) -> Snapshot[Any]:
    first_seen = first_seen_before(recorder, records, now, earlier)
    if isinstance(records, ClusterRecords):
        clock = Clock(now, first_seen)
        summary, faults = summarise_cluster(records, clock)
        rows = cluster_buckets(recorder.management, records)
        starts = starts_to_keep(first_seen, clock.starts, earlier, live)
        return Snapshot(records, summary, rows, changes_at=clock.changes_at, faults=faults, memory=starts)

    before: PoolStatus | None = earlier.status if earlier else None
    status = pool_status(records, now, before.memory if before else NO_MEMORY, before, first_seen)
    # This very change may start, move or end a rollout, and then the status must say so too.
    if (memory := recorder.memory_after(status, live)) != status.memory:
        status = pool_status(records, now, memory, status, first_seen)
    buckets = pool_buckets(recorder.management, status, before, earlier.buckets if earlier else ())
    starts = starts_to_keep(first_seen, status.first_seen.starts, earlier, live)
    return Snapshot(records, status.summary, buckets, status, status.changes_at, status.faults, starts)

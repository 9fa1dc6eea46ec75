"""Makes what the mirror stores of each pool and cluster: one status, once for each change."""

from datetime import datetime
from typing import Any

from pools.history.recorder import Recorder
from pools.status.buckets import cluster_buckets, pool_buckets
from pools.status.clock import Clock
from pools.status.pool_status import PoolStatus, pool_status
from pools.status.state.target import NO_MEMORY
from pools.status.summary import summarise_cluster
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.mirror.commit import Snapshot


def judge(
    recorder: Recorder,
    records: PoolRecords | ClusterRecords,
    now: datetime,
    live: bool,
    earlier: Snapshot[Any] | None,
) -> Snapshot[Any]:
    if isinstance(records, ClusterRecords):
        clock = Clock(now)
        summary, faults = summarise_cluster(records, clock)
        rows = cluster_buckets(recorder.management, records)
        return Snapshot(records, summary, rows, changes_at=clock.changes_at, faults=faults)

    before: PoolStatus | None = earlier.status if earlier else None
    status = pool_status(records, now, before.memory if before else NO_MEMORY, before)
    # This very change may start, move or end a rollout, and then the status must say so too.
    if (memory := recorder.memory_after(status, live)) != status.memory:
        status = pool_status(records, now, memory, status)
    buckets = pool_buckets(recorder.management, status, before, earlier.buckets if earlier else ())
    return Snapshot(records, status.summary, buckets, status, status.changes_at, status.faults)

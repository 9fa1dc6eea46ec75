"""A pool's whole status. Pages, the API, history and plans all get theirs from `pool_status`."""

from datetime import datetime

from msgspec import Struct

from pools.status.clock import Clock
from pools.status.first_seen import FIRST_LOOK, FirstSeen
from pools.status.health.faults import Faults
from pools.status.progress.counts import MachineCounts, count_machines
from pools.status.progress.progress import Progress, RolloutState, progress_of
from pools.status.state.cloud_size import with_cloud_size
from pools.status.state.members import Members, members_of
from pools.status.state.target import RolloutMemory
from pools.status.summary import PoolSummary, summarise
from topology.graph.joined import PoolRecords
from topology.records import PoolType


class PoolStatus(Struct, frozen=True):
    records: PoolRecords
    at: datetime
    memory: RolloutMemory
    members: Members
    counts: MachineCounts
    summary: PoolSummary
    faults: Faults
    changes_at: float  # when time alone could next change it, in seconds since 1970
    first_seen: FirstSeen  # for the next judgement

    @property
    def progress(self) -> Progress:
        return self.summary.progress

    @property
    def replacing(self) -> bool:
        """Whether something is at work on the pool's outdated machines, and not only waiting."""
        progress, records = self.progress, self.records
        held = (
            progress.state in (RolloutState.WAITING, RolloutState.PAUSED) or progress.code == "pinned-image"
        )
        if not progress.under_way or records.pool.type is not PoolType.MACHINE_POOL:
            return progress.under_way
        failing = any(each.code == "provider-error" for each in self.summary.findings)
        return not held and (self.memory.taken_up or not failing)


def pool_status(
    records: PoolRecords,
    now: datetime,
    memory: RolloutMemory,
    earlier: PoolStatus | None = None,
    first_seen: FirstSeen = FIRST_LOOK,
) -> PoolStatus:
    """An `earlier` status of the pool only saves work: the result is the same without it."""
    records, clock = with_cloud_size(records), Clock(now, first_seen)
    members = members_of(records, clock, memory, earlier.members if earlier else None)
    counts = count_machines(members, memory)
    summary, faults = summarise(members, progress_of(members, counts, memory, clock), clock)
    found = FirstSeen(clock.starts)
    return PoolStatus(records, now, memory, members, counts, summary, faults, clock.changes_at, found)

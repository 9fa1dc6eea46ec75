"""When a rollout began and when it last moved. Times come from the objects, so a restart resets neither."""

from datetime import datetime

from pools.status.clock import Clock
from pools.status.progress.counts import MachineCounts
from pools.status.state.machine_state import LEAVING_LABEL
from pools.status.state.target import RolloutMemory, target_of
from pools.status.state.thresholds import latest
from pools.status.state.up_to_date import current_set
from topology.graph.joined import PoolRecords
from topology.records import BaseRecord, PoolType

_STARTS_A_ROLLOUT = {"version", "template", "rollout_after"}


def changed_at(records: PoolRecords, counts: MachineCounts, clock: Clock) -> datetime | None:
    """When a rollout that we did not see start began, by the earliest trace that it left."""
    target = target_of(records)
    if target.pending:
        return None
    traces = [each.meta.created for each in records.machines if counts.up_to_date.get(each.name) is not False]
    if current := current_set(records, clock):
        traces = [current.meta.created] if current.revision == records.pool.revision else []
    # A set that was used before, or a machine that was spared, is older than the machines being replaced.
    old = [each.meta.created for each in records.machines if counts.up_to_date.get(each.name) is False]
    floor = max(filter(None, old), default=None)
    return min((each for each in traces if each and (floor is None or each > floor)), default=None)


def last_movement(counts: MachineCounts, memory: RolloutMemory) -> datetime | None:
    """When the rollout last progressed, from stored history or from the machines in progress."""
    if memory.moved_at:
        return memory.moved_at
    # A cloud ends an instance before its Machine is deleted.
    left = (each.since for each in counts.states.values() if each.label == LEAVING_LABEL)
    return latest(*left, *(each.meta.deleted or each.meta.created for each in counts.moving))


def quiet_since(
    records: PoolRecords, counts: MachineCounts, clock: Clock, memory: RolloutMemory
) -> datetime | None:
    """When progress stopped. None if there is no evidence."""
    return last_movement(counts, memory) or _last_trace(records, counts, clock)


def _last_trace(records: PoolRecords, counts: MachineCounts, clock: Clock) -> datetime | None:
    pool = records.pool
    current = current_set(records, clock)
    # An instance with no Machine has no creation time, and a missing set means that the change is very
    # recent.
    if not (records.has_machines or pool.hosted) or (pool.type is PoolType.DEPLOYMENT and current is None):
        return None
    writers = (*pool.writers, *(records.infra_pool.writers if records.infra_pool else ()))
    asked = latest(*(each.time for each in writers if _STARTS_A_ROLLOUT.intersection(each.fields)))
    new = [each for each in records.machines if counts.up_to_date.get(each.name) is not False]
    # A field manager's time is that of its last write to any field, so use it only as a last resort.
    reported = _since(pool, "RollingOut", "True") if new else None
    begun = reported or latest(
        asked,
        _since(pool, "RollingOut", "True"),
        changed_at(records, counts, clock),
        target_of(records).after,
    )
    if begun is None:
        return None
    arrivals = (_since(each, "Ready", "True") or each.meta.created for each in new)
    waits_ended = (_since(pool, "Paused", "False"), _since(records.control_plane, "RollingOut", "False"))
    return latest(begun, *arrivals, *waits_ended)


def _since(record: BaseRecord | None, type: str, status: str) -> datetime | None:
    condition = record.condition(type) if record else None
    return condition.since if condition and condition.status == status else None

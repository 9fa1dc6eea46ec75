"""Signs that work is moving, for waits on a pool whose machines are not at hand."""

from datetime import datetime

from pools.status.state.conditions import is_error
from pools.status.state.thresholds import latest
from topology.graph.joined import PoolRecords
from topology.providers.states import is_busy
from topology.records import BaseRecord, Condition, Pool

LONG_STEP = 4
"""Work that shows nothing until it ends, such as a cloud's own upgrade, gets so many times `rollout`."""


def counters(pool: Pool) -> tuple[object, ...]:
    """Changes when a machine comes, goes or is brought up to date, and not when one only flaps."""
    sizes = pool.reported_replicas, pool.reported_up_to_date, pool.versions
    return pool.version, pool.observed_version, pool.provider_ids, sizes


def says_it_rolls(pool: Pool) -> bool:
    """Up to v1.12, a rollout time can leave the condition True for good, so with one it proves nothing."""
    return pool.is_true("RollingOut") and pool.rollout_after is None


def activities(records: PoolRecords) -> list[tuple[BaseRecord, Condition]]:
    """The conditions by which a pool's provider says whether it is at work, each with its object."""
    holders = filter(None, (records.pool, records.infra_pool))
    return [(record, each) for record in holders for each in record.conditions if each.meaning == "activity"]


def at_work(records: PoolRecords) -> list[tuple[BaseRecord, Condition]]:
    """The conditions that say so now. Some providers turn a readiness condition False, with that reason."""
    return [
        (record, each)
        for record in filter(None, (records.pool, records.infra_pool))
        for each in record.conditions
        if (each.status == "True" if each.meaning == "activity" else _is_busy(each))
    ]


def _is_busy(condition: Condition) -> bool:
    return condition.status == "False" and is_busy(condition.reason) and not is_error(condition)


def work_ended(*records: BaseRecord | None) -> datetime | None:
    """When the last of their rollouts, pauses or reported activities ended."""
    return latest(
        *(
            each.since
            for record in filter(None, records)
            for each in record.conditions
            if each.status == "False"
            and (each.type in ("RollingOut", "Paused") or each.meaning == "activity")
        )
    )

"""How many machines a step replaces, and how long that should take."""

import math
from statistics import median

import msgspec

from pools.actions.planning.pace import machines_at_once
from pools.campaigns.planning.drafts import StepDraft
from pools.history.rollouts.models import KnownPool
from topology.graph.joined import PoolRecords
from topology.records import PoolKey, PoolType

# Assumed for a pool that has never been seen to roll.
SECONDS_PER_MACHINE = 300
SECONDS_PER_HOSTED_CONTROL_PLANE = 1200
# For a step that only writes, and checks what it wrote.
SECONDS_TO_WRITE = 5


class _KnownPaces(msgspec.Struct):
    paces: list[float] = []


def paces_in(management: str) -> dict[PoolKey, float]:
    """Seconds for one round of replacements, for each pool that has a history."""
    rows = KnownPool.objects.filter(management=management)
    known = ((row.key, msgspec.json.decode(bytes(row.detail), type=_KnownPaces).paces) for row in rows)
    return {key: median(paces) for key, paces in known if paces}


def machines_replaced(step: StepDraft) -> int:
    if not step.replaces_machines:
        return 0
    return len(step.chosen) if step.chosen else sum(map(_size, step.reached or step.pools))


def seconds_for(step: StepDraft, paces: dict[PoolKey, float]) -> int:
    if not step.replaces_machines:
        return SECONDS_TO_WRITE
    if step.chosen is not None:
        return round(paces.get(step.pools[0].key, SECONDS_PER_MACHINE))
    return round(
        sum(_seconds_to_roll(each, paces.get(each.key, SECONDS_PER_MACHINE)) for each in step.reached)
    )


def _size(records: PoolRecords) -> int:
    """A surge machine, or one that is being deleted, gets no replacement."""
    present = sum(not each.deleting for each in records.machines) or len(records.pool.provider_ids)
    return present if records.pool.desired is None else min(present, records.pool.desired)


def _seconds_to_roll(records: PoolRecords, pace: float) -> float:
    pool, machines = records.pool, _size(records)
    if pool.type is PoolType.CONTROL_PLANE:
        return machines * pace if records.has_machines else SECONDS_PER_HOSTED_CONTROL_PLANE
    return math.ceil(machines / machines_at_once(records)) * pace

"""How long a step should take, from the pace of its pools' earlier rollouts."""

import math
from statistics import median

import msgspec

from pools.actions.planning.victims.pool import count_of
from pools.campaigns.planning.drafts import StepDraft
from pools.history.rollouts.models import KnownPool
from topology.graph.joined import PoolRecords
from topology.records import PoolKey, PoolType

# Assumed for a pool that has never been seen to roll.
SECONDS_PER_MACHINE = 300
SECONDS_PER_HOSTED_CONTROL_PLANE = 1200


class _KnownPaces(msgspec.Struct):
    paces: list[float] = []


def paces_in(management: str) -> dict[PoolKey, float]:
    """Seconds for one round of replacements, for each pool that has a history."""
    rows = KnownPool.objects.filter(management=management)
    known = ((row.key, msgspec.json.decode(bytes(row.detail), type=_KnownPaces).paces) for row in rows)
    return {key: median(paces) for key, paces in known if paces}


def machines_in(records: PoolRecords) -> int:
    return len(records.machines) or len(records.pool.provider_ids)


def seconds_for(step: StepDraft, paces: dict[PoolKey, float]) -> int:
    if step.chosen is not None:
        return round(paces.get(step.pools[0].key, SECONDS_PER_MACHINE))
    return round(sum(_rolling(each, paces.get(each.key, SECONDS_PER_MACHINE)) for each in step.pools))


def _rolling(records: PoolRecords, pace: float) -> float:
    pool, machines = records.pool, machines_in(records)
    if pool.type is PoolType.CONTROL_PLANE:
        return machines * pace if records.has_machines else SECONDS_PER_HOSTED_CONTROL_PLANE
    strategy = (records.infra_pool or pool).strategy
    at_once = count_of(strategy.max_surge, machines) + count_of(strategy.max_unavailable, machines)
    return math.ceil(machines / max(at_once, 1)) * pace

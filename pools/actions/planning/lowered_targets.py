"""An action has not succeeded if it came to an end only because someone then asked for fewer machines."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from pools.actions.planning.plan import Plan, Setback
from pools.actions.planning.situation import PoolSituation
from pools.status.state.replica_owners import replica_owners
from pools.status.state.thresholds import latest


def planned_replicas(plan: Plan) -> int | None:
    """The size at which the preview expected the pool to end."""
    return plan.capacity.desired_after if plan.capacity else len(plan.members)


def shrinkage(planned: int | None, situation: PoolSituation) -> str:
    """A sentence, if the pool is now meant to be smaller than was planned."""
    now = situation.replicas
    if planned is None or now is None or now >= planned:
        return ""
    return f"{situation.pool.name} was scaled from {planned} to {now} in the meantime."


def cut_short(planned: int | None, situation: PoolSituation, setbacks: Iterable[Setback]) -> str:
    """For a rollout with nothing left to do: says so if a scale-down may be what ended it.

    Pools shrink during healthy rollouts too. That is no fault of the rollout, so long as nothing held it up,
    and either an autoscaler sizes the pool or the rollout went on to make another machine.
    """
    if not (shrunk := shrinkage(planned, situation)):
        return ""
    held = any(each.pool == situation.pool.uid for each in setbacks)
    resized = latest(*(each.time for each in situation.pool.writers if "replicas" in each.fields))
    if not held and (_is_autoscaled(situation) or _made_a_machine_after(resized, situation)):
        return ""
    if not situation.replicas:
        return shrunk
    return f"{shrunk} The machines that are left have the change, but the rest were removed, not replaced."


def setback_in(situation: PoolSituation, cause: str) -> tuple[Setback, ...]:
    if not cause:
        return ()
    return (Setback(situation.pool.uid, cause, situation.replicas or 0, situation.status.counts.updated),)


def still_standing(
    earlier: Iterable[Setback], pools: Sequence[PoolSituation], seen: Sequence[Setback] = ()
) -> tuple[Setback, ...]:
    """Each pool's latest setback, unless it has passed. `seen` are those that show now."""
    by_uid, renewed = {each.pool.uid: each for each in pools}, {each.pool for each in seen}
    kept = (
        each for each in earlier if not (each.pool in renewed or _has_passed(each, by_uid.get(each.pool)))
    )
    return (*kept, *seen)


def _has_passed(setback: Setback, situation: PoolSituation | None) -> bool:
    """Only another ready machine shows it: a fault also vanishes with the machine that reported it."""
    if situation is None or situation.status.counts.updated < min(setback.updated + 1, setback.replicas):
        return False
    # Someone may have shrunk the pool to get round the fault.
    return (situation.replicas or 0) >= setback.replicas or _is_autoscaled(situation)


def _is_autoscaled(situation: PoolSituation) -> bool:
    """Whether an autoscaler may have chosen the pool's present size."""
    return any(
        (situation.replicas or 0) >= ((each.bounds.min or 0) if each.bounds else 0)
        for each in replica_owners(situation.records)
        if each.kind in ("cloud", "autoscaler")
    )


def _made_a_machine_after(time: datetime | None, situation: PoolSituation) -> bool:
    ready = (each for each in situation.records.machines if each.name in situation.ready)
    newest = latest(*(each.meta.created for each in ready))
    return bool(time and newest and newest > time)

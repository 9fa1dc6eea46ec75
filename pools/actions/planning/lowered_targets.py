"""An action has not succeeded if it came to an end only because someone then asked for fewer machines."""

from datetime import datetime

from pools.actions.planning.plan import Plan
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


def cut_short(planned: int | None, situation: PoolSituation, setback: str) -> str:
    """For a rollout with nothing left to do: says so if a scale-down may be what ended it.

    Pools shrink during healthy rollouts too. That is no fault of the rollout, so long as nothing had held it
    up, and either an autoscaler sizes the pool or the rollout went on to make another machine.
    """
    shrunk = shrinkage(planned, situation)
    if not (shrunk and situation.replicas):
        return shrunk
    records = situation.records
    autoscaled = any(each.kind in ("cloud", "autoscaler") for each in replica_owners(records))
    resized = latest(*(each.time for each in records.pool.writers if "replicas" in each.fields))
    if not setback and (autoscaled or _made_a_machine_after(resized, situation)):
        return ""
    return f"{shrunk} The machines that are left have the change, but the rest were removed, not replaced."


def _made_a_machine_after(time: datetime | None, situation: PoolSituation) -> bool:
    ready = (each for each in situation.records.machines if each.name in situation.ready)
    newest = latest(*(each.meta.created for each in ready))
    return bool(time and newest and newest > time)

"""Why an action that has been written is still waiting."""

from collections.abc import Iterable

from pools.actions.planning.plan import Plan
from pools.actions.planning.situation import PoolSituation
from pools.status.progress.progress import RolloutState
from pools.status.state.conditions import complaint_of, error_of, words_of
from pools.status.state.etcd import unlocated_etcd_fault
from pools.status.state.pauses import pauses
from topology.records import PoolType


def obstacle(plan: Plan, situation: PoolSituation, *, whole_pool: bool, needs_new: bool) -> str:
    """The root cause of the wait, if known.

    Machines that were already unhealthy and unrelated are ignored.
    """
    named = {*plan.request.names, *(each.name for each in (*plan.removes, *plan.may_remove))}
    # A control plane changes nothing while any of its machines is unhealthy.
    everyone = whole_pool or situation.pool.type is PoolType.CONTROL_PLANE
    bystanders = set() if everyone else {each.uid for each in plan.members if each.name not in named}
    involved = [
        each.name
        for each in situation.records.machines
        # A Machine that is being deleted still counts towards replicas, which delays a new one.
        if each.uid not in bystanders or (needs_new and each.deleting)
    ]
    states, progress = situation.states, situation.progress
    finding = situation.stops_new_machines if needs_new else None
    return (
        _first_cause(situation, (name for name in involved if states[name].problem))
        or _first_cause(situation, (name for name in involved if states[name].code))
        or (progress.cause if whole_pool and progress.state is RolloutState.STALLED else "")
        or unlocated_etcd_fault(situation.records)
        or _reported(situation)
        or (finding.message if finding else "")
        or progress.cause
        or _pause(situation)
        or _first_cause(situation, involved)
    )


def _first_cause(situation: PoolSituation, names: Iterable[str]) -> str:
    return next((f"{name}: {cause}" for name in names if (cause := situation.states[name].cause)), "")


def _reported(situation: PoolSituation) -> str:
    infra = situation.records.infra_pool
    if infra and infra.failure:
        return f"{infra.kind} {infra.name} says: {infra.failure}"
    if infra and (condition := complaint_of(infra)):
        return (
            f"{infra.kind} {infra.name} says: {condition.type} is {condition.status}: {words_of(condition)}"
        )
    for record in (situation.pool, *reversed(situation.records.machine_sets)):
        if condition := error_of(record):
            return f"{record.kind} {record.name} says: {words_of(condition)}"
    return ""


def _pause(situation: PoolSituation) -> str:
    pause = next(iter(pauses(situation.records)), None)
    return pause.sentence if pause else ""

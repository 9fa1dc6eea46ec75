"""What several actions' outcomes have in common: who went, and what the pool is still waiting for."""

from collections.abc import Iterable

from pools.actions.planning.plan import ActionOutcome, Change, Plan, PlannedMachine
from pools.actions.planning.situation import PoolSituation, Situation
from pools.rollouts.measure.progress import RolloutState
from pools.state.conditions import complaint_of, error_of, words_of
from pools.wording import counted, listed
from topology.records import fields
from topology.records.raw import get
from topology.records.versions import same_version


def names_of(members: Iterable[PlannedMachine]) -> list[str]:
    return [member.name for member in members]


def remaining(members: Iterable[PlannedMachine], situation: PoolSituation) -> list[PlannedMachine]:
    uids = {machine.uid for machine in situation.records.machines}
    return [member for member in members if member.uid in uids]


def untouched(members: Iterable[PlannedMachine], situation: PoolSituation) -> list[PlannedMachine]:
    uids = {machine.uid for machine in situation.records.machines if not machine.deleting}
    return [member for member in members if member.uid in uids]


def targets_of(plan: Plan) -> list[PlannedMachine]:
    return [member for member in plan.members if member.name in plan.request.names]


def strays(plan: Plan, situation: PoolSituation) -> list[PlannedMachine]:
    """Machines that went, or are going, though the preview did not name them."""
    spared = {member.uid for member in (*plan.removes, *plan.may_remove, *untouched(plan.members, situation))}
    return [member for member in plan.members if member.uid not in spared]


def overwritten(plan: Plan, situation: Situation) -> ActionOutcome | None:
    """Whether something has since changed a value that the plan wrote to an object that is still there."""
    for write in plan.writes:
        raw = situation.raw.get(write.ref)
        if get(raw, "metadata.uid") != write.uid:
            continue
        for change in write.changes:
            value = fields.value_at(raw, change.steps)
            if not _still_holds(change, value):
                now = f"is now {value}" if isinstance(value, int) else "has been changed again"
                return ActionOutcome("diverged", f"{change.path} on {write.ref.kind} {write.ref.name} {now}.")
    return None


def _still_holds(change: Change, value: object) -> bool:
    """Webhooks fill in the defaults of a section, and some cut a version's patch number off."""
    if change.steps[-1] == "version" and isinstance(value, str):
        return same_version(value, change.after)
    return (
        value == change.after or isinstance(change.after, dict) or (value is False and change.after is None)
    )


def written(message: str, plan: Plan, situation: Situation) -> ActionOutcome:
    """For an action whose whole effect is its writes."""
    return overwritten(plan, situation) or ActionOutcome("succeeded", message)


def unfinished(
    plan: Plan,
    awaited: str,
    situation: PoolSituation,
    *,
    overdue: bool,
    started: bool,
    whole_pool: bool = False,
) -> ActionOutcome:
    return waiting(awaited, _obstacle(plan, situation, whole_pool), overdue=overdue, started=started)


def waiting(awaited: str, why: str, *, overdue: bool, started: bool) -> ActionOutcome:
    if not overdue:
        return ActionOutcome("verifying", f"Waiting for {awaited}. {why}".strip())
    if started:
        return ActionOutcome("failed", f"Still waiting for {awaited}. {why}".strip())
    return ActionOutcome("no_effect", f"The change was accepted, but nothing acted on it. {why}".strip())


def _obstacle(plan: Plan, situation: PoolSituation, whole_pool: bool) -> str:
    """The deepest known reason why the pool is not moving. A sick machine that is not involved is none."""
    involved = {*plan.request.names, *names_of((*plan.removes, *plan.may_remove))}
    bystanders = set() if whole_pool else set(names_of(plan.members)) - involved
    for name, state in situation.states.items():
        if state.cause and (state.problem or state.code) and name not in bystanders:
            return f"{name}: {state.cause}"
    infra = situation.records.infra_pool
    if infra and infra.failure:
        return f"{infra.kind} {infra.name} says: {infra.failure}"
    if infra and (condition := error_of(infra) or complaint_of(infra)):
        return (
            f"{infra.kind} {infra.name} says: {condition.type} is {condition.status}: {words_of(condition)}"
        )
    if condition := error_of(situation.pool):
        return f"{situation.pool.kind} {situation.pool.name} says: {words_of(condition)}"
    return situation.progress.cause


def newcomers(plan: Plan, situation: PoolSituation) -> list[str]:
    known = {member.uid for member in plan.members}
    return [each.name for each in situation.records.machines if each.uid not in known and not each.deleting]


def judge_replaced(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    targets = targets_of(plan)
    names = listed(names_of(targets))
    if left := remaining(targets, situation):
        started = len(untouched(targets, situation)) < len(targets)
        return unfinished(
            plan, f"{listed(names_of(left))} to go", situation, overdue=overdue, started=started
        )
    new = newcomers(plan, situation)
    ready = [name for name in new if name in situation.ready]
    if len(ready) >= len(targets):
        return ActionOutcome("succeeded", f"{names} went, and {listed(ready)} came in {_its(targets)} place.")
    staying = sum(not machine.deleting for machine in situation.records.machines)
    if len(ready) == len(new) and staying >= (situation.replicas or 0):
        return ActionOutcome(
            "succeeded", f"{names} went, and the pool has all the machines that it is meant to."
        )
    return unfinished(plan, "a ready replacement", situation, overdue=overdue, started=True)


def _its(members: list[PlannedMachine]) -> str:
    return "its" if len(members) == 1 else "their"


def _unexcused(members: Iterable[PlannedMachine]) -> list[PlannedMachine]:
    """A health check or the cloud may take a broken or spot machine at any time, beside what we asked for."""
    return [member for member in members if member.ready is not False and not member.may_go_anyway]


def judge_shrunk(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    """For a pool with Machines, whose replicas were lowered."""
    others = strays(plan, situation)
    spared = untouched(plan.removes, situation)
    unexpected = _unexcused(others)
    if unexpected or (others and spared and overdue):
        went = f"{listed(names_of(unexpected or others))} went, which the preview did not name."
        return ActionOutcome("diverged", went + (f" {listed(names_of(spared))} stayed." if spared else ""))
    if verdict := overwritten(plan, situation):
        return verdict
    named = (*plan.removes, *plan.may_remove)
    staying = untouched(plan.members, situation)
    drawn = _unexcused(member for member in plan.may_remove if member not in staying)
    if len(drawn) > max(len(plan.members) - len(plan.removes) - (situation.replicas or 0), 1):
        return ActionOutcome(
            "diverged", f"{listed(names_of(drawn))} went, which is more than the preview said."
        )
    left = [member for member in remaining(named, situation) if member in spared or member not in staying]
    if left or len(staying) > (situation.replicas or 0):
        awaited = f"{listed(names_of(left))} to go" if left else "the pool to shrink"
        started = len(untouched(named, situation)) < len(named)
        return unfinished(plan, awaited, situation, overdue=overdue, started=started)
    gone = [member.name for member in named if member not in staying]
    message = f"{listed(gone) or 'No machine'} went, and the pool is down to {situation.replicas}."
    if others:
        message += f" {listed(names_of(others))} also went, for reasons of {_its(others)} own."
    return ActionOutcome("succeeded", message)


def judge_rolled(
    plan: Plan, situation: PoolSituation, overdue: bool, *, old: int, total: int
) -> ActionOutcome:
    """`old` of the `total` machines or instances that the plan set out to replace are still there."""
    if verdict := overwritten(plan, situation):
        return verdict
    desired = situation.replicas or 0
    up = len(situation.ready) if situation.records.has_machines else len(situation.pool.node_names)
    if not old and up >= desired:
        return ActionOutcome("succeeded", f"{counted(total, 'machine')} replaced.")
    # A large pool takes longer than any fixed deadline, and is not failing for as long as it moves.
    moving = situation.progress.state is RolloutState.ROLLING and old < total
    started = old < total or bool(newcomers(plan, situation))
    awaited = f"{counted(old, 'old machine')} to be replaced" if old else "the new machines to be ready"
    return unfinished(
        plan, awaited, situation, overdue=overdue and not moving, started=started, whole_pool=True
    )

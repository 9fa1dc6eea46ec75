"""Outcome checks that several actions share: which machines were deleted, and what is still pending."""

from collections.abc import Iterable

from msgspec.structs import replace

from pools.actions.planning.lowered_targets import cut_short, planned_replicas, setback_in, shrinkage
from pools.actions.planning.movement import is_moving, provider_has_begun, provider_is_working
from pools.actions.planning.plan import ActionOutcome, Change, Plan, PlannedMachine, PlannedPool
from pools.actions.planning.situation import PoolSituation, Situation
from pools.status.progress.progress import RolloutState
from pools.status.state.conditions import complaint_of, error_of, words_of
from pools.status.state.etcd import unlocated_etcd_fault
from pools.status.state.leaving import ENDED_UNUSED
from pools.status.state.movement import activities, at_work
from pools.status.state.pauses import pauses
from pools.status.state.provider_errors import may_be_unlisted, provider_error_of
from pools.status.wording import counted, listed, words
from topology.records import Machine, PoolType, fields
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
    """Machines that are deleted or deleting, though the preview did not name them."""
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
    """Compares loosely, since webhooks fill in defaults and some drop a version's patch number."""
    if change.steps[-1] == "version" and isinstance(value, str) and value != change.after:
        return same_version(value, change.after)
    return (
        value == change.after
        or isinstance(change.after, dict | list)
        or (value is False and change.after is None)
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
    needs_new: bool = False,
) -> ActionOutcome:
    why = _cause_of_wait(plan, situation, whole_pool=whole_pool, needs_new=needs_new)
    unlisted = may_be_unlisted(situation.records) if needs_new and not whole_pool else ""
    if unlisted and (not why or unlisted in why):
        why, started = unlisted, True  # Nothing shows that it has not.
    outcome = waiting(awaited, why, overdue=overdue, started=started or provider_has_begun(plan, situation))
    fault = _setback(plan, situation, whole_pool=whole_pool) if needs_new else ""
    return replace(outcome, setbacks=setback_in(situation, fault))


def waiting(awaited: str, why: str, *, overdue: bool, started: bool) -> ActionOutcome:
    if not overdue:
        return ActionOutcome("verifying", f"Waiting for {awaited}. {why}".strip())
    if started:
        return ActionOutcome("failed", f"Still waiting for {awaited}. {why}".strip())
    return ActionOutcome("no_effect", f"The change was accepted, but nothing acted on it. {why}".strip())


def newcomers(plan: Plan, situation: PoolSituation) -> list[str]:
    known, states = {member.uid for member in plan.members}, situation.states
    new = (each.name for each in situation.records.machines if each.uid not in known and not each.deleting)
    return [name for name in new if states[name].cause != ENDED_UNUSED]


def judge_replaced(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    targets = targets_of(plan)
    left = remaining(targets, situation)
    own, candidates = _share_of_newcomers(plan, situation, len(targets) - len(left))
    names = listed(names_of(targets))
    if left:
        started = len(untouched(targets, situation)) < len(targets)
        outcome = unfinished(
            plan, f"{listed(names_of(left))} to go", situation, overdue=overdue, started=started
        )
    elif candidates and situation.ready.issuperset(each.name for each in candidates):
        came = listed([each.name for each in own])
        outcome = ActionOutcome("succeeded", f"{names} went, and {came} came in {_its(targets)} place.")
    elif _is_whole(plan, situation) and situation.ready.issuperset(each.name for each in own):
        if shrunk := shrinkage(planned_replicas(plan), situation):
            came = f"only {listed([each.name for each in own])}" if own else "nothing"
            outcome = ActionOutcome(
                "diverged", f"{names} went, and {came} came in {_its(targets)} place. {shrunk}"
            )
        else:
            outcome = ActionOutcome(
                "succeeded", f"{names} went, and the pool has all the machines that it is meant to."
            )
    else:
        outcome = unfinished(
            plan, "a ready replacement", situation, overdue=overdue, started=True, needs_new=True
        )
    return replace(outcome, newcomers=tuple(each.uid for each in own))


def _share_of_newcomers(
    plan: Plan, situation: PoolSituation, gone: int
) -> tuple[list[Machine], list[Machine]]:
    """Returns the new machines that count for this action, and all that must be ready for it to succeed.

    Nothing records which machine a new one replaces, so our actions are assigned them oldest first. If
    something else also deleted a machine, either new one could be ours, so both must be ready. The second
    list is empty until enough machines have been created.
    """
    names = set(newcomers(plan, situation))
    new = [each for each in situation.records.machines if each.name in names]
    free = sorted(
        (each for each in new if each.uid not in situation.counted_elsewhere),
        key=lambda each: (each.meta.created or situation.now, each.name not in situation.ready, each.name),
    )
    stayed = {member.uid for member in remaining(plan.members, situation)}
    others_gone = {member.uid for member in plan.members} & situation.replaced_elsewhere - stayed
    others = max(len(others_gone), len(new) - len(free))
    needed = max((situation.replicas or 0) - len(stayed) - others, gone)
    return free[:gone], free[:needed] if len(free) >= needed else []


def _is_whole(plan: Plan, situation: PoolSituation) -> bool:
    """Whether the pool has its full size without a replacement, and is not about to make one."""
    records = situation.records
    arrived = {each.name for each in records.machines if each.node} | situation.ready
    earlier = arrived.intersection(names_of(untouched(plan.members, situation)))
    new = situation.ready.intersection(newcomers(plan, situation))
    # In a rollout, the MachineSets together want more machines than the pool does.
    making = sum(each.desired for each in records.machine_sets) > len(records.machines)
    return len(earlier) + len(new) >= (situation.replicas or 0) and not making


def _its(members: list[PlannedMachine]) -> str:
    return "its" if len(members) == 1 else "their"


def _unexcused(members: Iterable[PlannedMachine]) -> list[PlannedMachine]:
    """Leaves out broken and spot machines, which a health check or the cloud may delete at any time."""
    return [
        member
        for member in members
        if (member.ready is not False or (member.node_works and not member.flagged))
        and not member.may_go_anyway
    ]


def wrong_machine_went(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome | None:
    others = strays(plan, situation)
    spared = untouched(plan.removes, situation)
    unexpected = _unexcused(others)
    if unexpected or (others and spared and overdue):
        went = f"{listed(names_of(unexpected or others))} went, which the preview did not name."
        return ActionOutcome("diverged", went + (f" {listed(names_of(spared))} stayed." if spared else ""))
    return None


def judge_shrunk(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    """For a pool with Machines, whose replicas were lowered."""
    if outcome := wrong_machine_went(plan, situation, overdue) or overwritten(plan, situation):
        return outcome
    others, spared = strays(plan, situation), untouched(plan.removes, situation)
    named = (*plan.removes, *plan.may_remove)
    staying = untouched(plan.members, situation)
    drawn = _unexcused(member for member in plan.may_remove if member not in staying)
    if len(drawn) > max(len(plan.members) - len(plan.removes) - (situation.replicas or 0), 1):
        return ActionOutcome(
            "diverged", f"{listed(names_of(drawn))} went, which is more than the preview said."
        )
    left = [member for member in remaining(named, situation) if member in spared or member not in staying]
    # Apart from a rollout's surge, a new machine means that the pool has not shrunk.
    returned = [] if situation.progress.under_way else newcomers(plan, situation)
    if left or len(staying) + len(returned) > (situation.replicas or 0):
        awaited = f"{listed(names_of(left))} to go" if left else "the pool to shrink"
        started = len(untouched(named, situation)) < len(named)
        return unfinished(plan, awaited, situation, overdue=overdue, started=started)
    gone = [member.name for member in named if member not in staying]
    message = f"{listed(gone) or 'No machine'} went, and the pool is down to {situation.replicas}."
    if others:
        message += f" {listed(names_of(others))} also went, for reasons of {_its(others)} own."
    return ActionOutcome("succeeded", message)


def how_many_up(situation: PoolSituation) -> int:
    pool = situation.pool
    if situation.records.has_machines:
        return len(situation.ready)
    if pool.type is PoolType.CONTROL_PLANE:
        return pool.reported_ready or 0
    # The list of Nodes can outlast the instances.
    return min(len(pool.provider_ids), len(pool.node_names))


def unfinished_rollout(
    plan: Plan, awaited: str, situation: PoolSituation, *, overdue: bool, started: bool
) -> ActionOutcome:
    outcome = unfinished(
        plan, awaited, situation, overdue=overdue, started=started, whole_pool=True, needs_new=True
    )
    if overdue or situation.progress.state is RolloutState.STALLED:
        return replace(outcome, message=f"The rollout is stalled. {outcome.message}")
    return outcome


def judge_rolled(
    plan: Plan,
    situation: PoolSituation,
    overdue: bool,
    *,
    old: int,
    total: int,
    planned: PlannedPool | None = None,
) -> ActionOutcome:
    """`old` of the `total` machines or instances that the plan set out to replace are still there."""
    if outcome := overwritten(plan, situation):
        return outcome
    replicas = planned.replicas if planned else planned_replicas(plan)
    ended = cut_short(replicas, situation, situation.setbacks)
    if ended and situation.replicas == 0:
        return ActionOutcome("diverged", "The pool was scaled to 0 in the meantime.")
    if not old and how_many_up(situation) >= (situation.replicas or 0):
        if total and ended:
            return ActionOutcome("diverged", ended)
        if shrunk := shrinkage(replicas, situation):
            total = min(total, situation.replicas or 0)
        return ActionOutcome("succeeded", f"{counted(total, 'machine')} replaced. {shrunk}".strip())
    advanced = old < total or any(each.updating_in_place for each in situation.records.machines)
    moving = (advanced and is_moving(plan, situation)) or provider_is_working(plan, situation)
    started = advanced or bool(newcomers(plan, situation))
    awaited = f"{counted(old, 'old machine')} to be replaced" if old else "the new machines to be ready"
    if not (situation.records.has_machines or plan.instances or (planned and planned.outdates)):
        awaited = f"its provider to update {situation.pool.name}"
    return unfinished_rollout(plan, awaited, situation, overdue=overdue and not moving, started=started)


def _setback(plan: Plan, situation: PoolSituation, *, whole_pool: bool) -> str:
    """A fault that keeps new machines from coming, as opposed to a wait that is only taking its time."""
    states, progress, finding = situation.states, situation.progress, situation.stops_new_machines
    return (
        _first_cause(situation, (name for name in newcomers(plan, situation) if states[name].problem))
        or (progress.cause if whole_pool and progress.state is RolloutState.STALLED else "")
        or (finding.message if finding else "")
    )


def _cause_of_wait(plan: Plan, situation: PoolSituation, *, whole_pool: bool, needs_new: bool) -> str:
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
        or _activity(situation)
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
    if infra and (error := provider_error_of(situation.records, situation.clock)):
        return f"{infra.kind} {infra.name} says: {error.words}"
    for record in (situation.pool, *reversed(situation.records.machine_sets)):
        if condition := error_of(record):
            return f"{record.kind} {record.name} says: {words_of(condition)}"
    return ""


def _activity(situation: PoolSituation) -> str:
    """What the provider is at work on. At rest, such a condition has a message only after a refusal."""
    for record, each in (*at_work(situation.records), *activities(situation.records)):
        if each.status == "True" or each.message:
            return f"{record.kind} {record.name} says: {each.message.strip() or words(each.type)}"
    return ""


def _pause(situation: PoolSituation) -> str:
    pause = next(iter(pauses(situation.records)), None)
    return pause.sentence if pause else ""

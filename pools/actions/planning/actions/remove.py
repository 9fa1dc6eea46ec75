"""Marks machines, then lowers replicas, so that exactly these go and none replaces them."""

import dataclasses
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect, GuardColumn
from pools.actions.planning.actions.mark import write_mark
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.drains import drain_and
from pools.actions.planning.guards.state import REPLACE_INSTEAD
from pools.actions.planning.plan import ActionOutcome, Guard, Plan, PlanChanged, Write
from pools.actions.planning.situation import PoolSituation
from pools.actions.planning.victims.choice import Victims
from pools.actions.planning.victims.pool import (
    active_sets,
    is_predictable,
    scale_down_victims,
    scale_set_candidates,
)
from pools.status.wording import are, listed
from topology.records import PoolType, keys

# Warnings that another writer may restore replicas, which would turn the removal into a replacement.
_MAY_UNDO = (Code.GITOPS, Code.GENERATED, Code.OTHER_WRITER)


def effect(situation: PoolSituation) -> Effect:
    replicas = (situation.replicas or 0) - len(situation.targets) if situation.targets else None
    return Effect(GuardColumn.REMOVE, Victims(frozenset(situation.names)), replicas)


def check(situation: PoolSituation, effect: Effect) -> Iterator[Guard]:
    if effect.replicas is None or not is_predictable(situation.records):
        return
    if problem := _miss(situation, effect.replicas):
        yield block(
            Code.WRONG_VICTIM, problem, f"Wait until the pool has settled. {REPLACE_INSTEAD}", offer="replace"
        )
    if situation.marks_delete_at_once:
        message = (
            "On this provider the mark deletes the machine at once and cannot be undone. "
            "If replicas cannot be lowered after it, the machine is replaced rather than removed."
        )
        yield warn(Code.DELETES_AT_ONCE, message)


def _miss(situation: PoolSituation, replicas: int) -> str:
    """A final check: simulate the scale-down, and verify that it deletes these machines and no others."""
    if replicas < 0:
        return f"Replicas is {situation.replicas}, and cannot be lowered that far."
    # A controller that has not yet seen an earlier replica change may still create or delete a machine for
    # it.
    heard = {situation.pool.desired, *(each.desired for each in active_sets(situation.records))}
    if heard != {situation.replicas}:
        return "An earlier change to replicas has not reached all of the pool's controllers yet."
    if condemned := _awaiting_remediation(situation):
        return f"{are(condemned)} about to be deleted by a health check, and would count as the one removed."
    targets = set(situation.names)
    victims = scale_down_victims(situation.records, replicas, situation.now, marking=targets)
    if others := sorted((victims.certain | victims.possible) - targets - _doomed(situation)):
        return f"Lowering replicas to {replicas} could take {listed(others)}."
    if spared := sorted(targets - victims.certain):
        return f"Lowering replicas to {replicas} is not sure to take {listed(spared)}."
    return ""


def _awaiting_remediation(situation: PoolSituation) -> list[str]:
    """An owner remediates before it scales, and then counts the deleting machine as the one to remove."""
    if situation.pool.type is PoolType.MACHINE_POOL:
        return []
    return [
        each.name
        for each in situation.siblings
        if (keys.REMEDIATE in each.meta.annotations or each.is_false("OwnerRemediated")) and not each.deleting
    ]


def _doomed(situation: PoolSituation) -> set[str]:
    """The machines that the provider will delete whatever we do."""
    if not situation.marks_delete_at_once:
        return set()
    return {each.name for each in scale_set_candidates(situation.records, situation.now) if each.doomed}


def draft(situation: PoolSituation, effect: Effect) -> Draft:
    assert effect.replicas is not None
    marks = [write_mark(situation, machine) for machine in situation.targets if not machine.marked]
    delete = drain_and("delete", situation.records)
    sentence = (
        f"{delete} {listed(situation.names)}, and shrink {situation.pool.name} "
        f"from {situation.replicas} to {effect.replicas}. No replacement is made."
    )
    doomed = sorted(_doomed(situation) - set(situation.names))
    notes = (
        (f"{are(doomed)} failed or ending in the cloud, and will go whatever is done here.",)
        if doomed
        else ()
    )
    return Draft(sentence, (*marks, situation.set_replicas(effect.replicas)), notes, destructive=True)


def judge(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    """Once the machines are being deleted, a later change to replicas does not alter the outcome."""
    assert plan.capacity
    before, after, now = plan.capacity.desired, plan.capacity.desired_after, situation.replicas
    put_back = now == before and any(guard.code in _MAY_UNDO for guard in plan.guards)
    if now == after or put_back or outcome_checks.untouched(plan.removes, situation):
        return outcome_checks.judge_shrunk(plan, situation, overdue)
    if outcome := outcome_checks.wrong_machine_went(plan, situation, overdue):
        return outcome
    if left := outcome_checks.remaining(plan.removes, situation):
        awaited = f"{listed(outcome_checks.names_of(left))} to go"
        return outcome_checks.unfinished(plan, awaited, situation, overdue=overdue, started=True)
    went = f"{listed(outcome_checks.names_of(plan.removes))} went, and replicas was lowered to {after}."
    return ActionOutcome("succeeded", f"{went} It has since been changed to {now}.")


def _before_our_marks(situation: PoolSituation, done: Sequence[Write]) -> PoolSituation:
    """Where a mark deletes at once, ignore the deletions that our own marks started."""
    for machine in situation.targets:
        if not machine.marked and any(write.uid == machine.uid for write in done):
            raise PlanChanged(f"Someone has unmarked {machine.name}.")
    if not situation.marks_delete_at_once:
        return situation
    ours = {write.uid for write in done}
    machines = {
        each.name: replace(each, meta=replace(each.meta, deleted=None)) if each.uid in ours else each
        for each in situation.records.machines
    }
    records = replace(situation.records, machines=tuple(machines.values()))
    return dataclasses.replace(
        situation, records=records, targets=tuple(map(machines.__getitem__, situation.names))
    )


def _half_done(done: Sequence[Write]) -> str:
    if any(write.reversible for write in done):
        return "Replicas were not lowered. If the machine has gone it is replaced; if not, unmark it."
    return "This provider deletes a marked machine at once, so it is replaced instead of removed."


ACTION = ActionType[PoolSituation](
    name="remove",
    target="machine",
    label="Remove and shrink",
    description="Drain and delete this machine, and lower replicas so that nothing replaces it.",
    role=Role.ON_CALL,
    destructive=True,
    several=True,
    effect=effect,
    check=check,
    draft=draft,
    judge=judge,
    # Replicas must not be lowered while a mark is missing.
    writes_in_order=True,
    between_writes=_before_our_marks,
    half_done=_half_done,
    # It names its machines, so a later action never explains the deletion of a different one.
    can_be_superseded=False,
)

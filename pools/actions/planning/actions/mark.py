"""Marks machines to go first in the next scale-down. Some providers delete them at once."""

from collections.abc import Iterator

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect, GuardColumn
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.plan import ActionOutcome, Guard, Plan, Write
from pools.actions.planning.situation import PoolSituation
from pools.actions.planning.victims.choice import Victims
from pools.actions.planning.writes import timestamp
from pools.status.wording import are, listed
from topology.records import Machine, fields, keys

MARK = fields.annotation(keys.MARK)


def effect(situation: PoolSituation) -> Effect:
    """If a mark only sets the order, its effect is that of the future scale-down that would act on it."""
    queues = situation.targets and not situation.marks_delete_at_once
    replicas = (situation.replicas or 0) - len(situation.targets) if queues else None
    return Effect(GuardColumn.MARK, Victims(frozenset(situation.names)), replicas)


def check(situation: PoolSituation, _: Effect) -> Iterator[Guard]:
    if marked := [machine.name for machine in situation.targets if machine.marked]:
        yield block(Code.NO_CHANGE, f"{are(marked)} already marked.", "Leave it out, or unmark it.")
    if situation.behaviour.mark == "deletes":
        message = "On this provider a marked machine is deleted at once, and unmarking will not stop it."
        yield warn(Code.DELETES_AT_ONCE, message)


def write_mark(situation: PoolSituation, machine: Machine) -> Write:
    reversible = not situation.marks_delete_at_once
    return situation.patch(
        machine, {MARK: timestamp(situation.now)}, f"Mark {machine.name}", reversible=reversible
    )


def draft(situation: PoolSituation, _: Effect) -> Draft:
    names, at_once = listed(situation.names), situation.marks_delete_at_once
    writes = tuple(write_mark(situation, machine) for machine in situation.targets)
    if at_once:
        deletes = "drains, deletes" if situation.records.drains else "deletes"
        sentence = f"Mark {names}. The provider {deletes} and replaces a marked machine at once."
        return Draft(sentence, writes, destructive=True)
    sentence = f"Mark {names}, to go first when {situation.pool.name} next shrinks. Nothing is deleted now."
    notes = ["A mark never expires."]
    if situation.behaviour.mark == "after-outdated":
        notes.append("Outdated machines still go before marked ones.")
    return Draft(sentence, writes, tuple(notes), deletes_victims=False)


def judge(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    if plan.removes:
        return outcome_checks.judge_replaced(plan, situation, overdue)
    return outcome_checks.written(f"{are(list(plan.request.names))} marked.", plan, situation)


ACTION = ActionType[PoolSituation](
    name="mark",
    target="machine",
    label="Mark for deletion",
    description="Have this machine go first when the pool shrinks. Some providers delete it at once.",
    role=Role.ON_CALL,
    several=True,
    effect=effect,
    check=check,
    draft=draft,
    judge=judge,
    shown=lambda situation: not any(machine.marked for machine in situation.targets),
)

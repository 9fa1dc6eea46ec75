"""Removes a machine's deletion mark, if it is not too late."""

from collections.abc import Iterator

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect
from pools.actions.planning.actions.mark import MARK
from pools.actions.planning.guards import state
from pools.actions.planning.guards.codes import Code, block
from pools.actions.planning.guards.table import blocking
from pools.actions.planning.plan import ActionOutcome, Guard, Plan
from pools.actions.planning.situation import PoolSituation
from pools.actions.planning.writes import kubectl
from topology.records import keys


def check(situation: PoolSituation, effect: Effect) -> Iterator[Guard]:
    (machine,) = situation.targets
    yield from blocking(state.incomplete_read(situation, effect), state.target_deleting(situation, effect))
    infra = situation.records.infra_machines.get(machine.name) if situation.records.infra_pool else None
    if infra and infra.marked:
        yield block(
            Code.PROVIDER_IGNORES,
            f"The mark is also on {infra.kind} {infra.name}, which the provider reads and never clears.",
            "Expect the machine to go, unless the mark is taken off both before the provider acts.",
            snippet="\n".join(kubectl("annotate", each, f"{keys.MARK}-") for each in (machine, infra)),
        )
    elif not machine.marked:
        yield block(Code.NO_CHANGE, f"{machine.name} is not marked.", "There is nothing to do.")
    elif situation.pool.template_marked:
        message = "The pool's template marks all of its machines, so the mark would come straight back."
        yield block(Code.WOULD_BE_UNDONE, message, "Take the annotation out of the pool's template.")


def draft(situation: PoolSituation, _: Effect) -> Draft:
    (machine,) = situation.targets
    write = situation.patch(machine, {MARK: None}, f"Unmark {machine.name}")
    race = "The provider has not copied the mark yet. If it does so first, the machine goes anyway."
    notes = (race,) if situation.marks_delete_at_once else ()
    return Draft(f"Unmark {machine.name}, so that it is no longer the first to go.", (write,), notes)


def judge(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    (name,) = plan.request.names
    machine = situation.records.machine(name)
    if machine is None or not outcome_checks.untouched(outcome_checks.targets_of(plan), situation):
        return ActionOutcome("diverged", f"{name} was deleted all the same.")
    if situation.records.is_marked(machine):
        return ActionOutcome("diverged", f"{name} is marked again.")
    return ActionOutcome("succeeded", f"{name} is no longer marked.")


ACTION = ActionType[PoolSituation](
    name="unmark",
    target="machine",
    label="Unmark",
    description="Take the deletion mark off this machine.",
    role=Role.ON_CALL,
    check=check,
    draft=draft,
    needs_controllers=False,
    judge=judge,
    shown=lambda situation: any(map(situation.records.is_marked, situation.targets)),
)

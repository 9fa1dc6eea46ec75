"""Removes the deletion mark from machines, if it is not too late."""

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
from pools.status.wording import are, listed
from topology.records import keys


def check(situation: PoolSituation, effect: Effect) -> Iterator[Guard]:
    yield from blocking(state.incomplete_read(situation, effect), state.target_deleting(situation, effect))
    infra_machines = situation.records.infra_machines if situation.records.infra_pool else {}
    pairs = [(machine, infra_machines.get(machine.name)) for machine in situation.targets]
    if copied := [(machine, infra) for machine, infra in pairs if infra and infra.marked]:
        holders = f"{copied[0][1].kind} {listed([infra.name for _, infra in copied])}"
        yield block(
            Code.PROVIDER_IGNORES,
            f"The mark is also on {holders}, which the provider reads and never clears.",
            "Expect the machine to go, unless the mark is taken off both before the provider acts.",
            snippet="\n".join(kubectl("annotate", each, f"{keys.MARK}-") for pair in copied for each in pair),
        )
    elif plain := [machine.name for machine in situation.targets if not machine.marked]:
        advice = "There is nothing to do." if len(plain) == len(pairs) else "Tick only marked machines."
        yield block(Code.NO_CHANGE, f"{are(plain)} not marked.", advice)
    elif situation.pool.template_marked:
        message = "The pool's template marks all of its machines, so the mark would come straight back."
        yield block(Code.WOULD_BE_UNDONE, message, "Take the annotation out of the pool's template.")


def draft(situation: PoolSituation, _: Effect) -> Draft:
    writes = tuple(situation.patch(each, {MARK: None}, f"Unmark {each.name}") for each in situation.targets)
    race = "The provider has not copied the mark yet. If it does so first, the machine goes anyway."
    notes = (race,) if situation.marks_delete_at_once else ()
    they_are = "it is" if len(writes) == 1 else "they are"
    sentence = f"Unmark {listed(situation.names)}, so that {they_are} no longer the first to go."
    return Draft(sentence, writes, notes)


def judge(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    names, records = plan.request.names, situation.records
    kept = {each.name for each in outcome_checks.untouched(outcome_checks.targets_of(plan), situation)}
    if gone := [name for name in names if name not in kept]:
        was = "was" if len(gone) == 1 else "were"
        return ActionOutcome("diverged", f"{listed(gone)} {was} deleted all the same.")
    if marked := [each.name for each in records.machines if each.name in kept and records.is_marked(each)]:
        return ActionOutcome("diverged", f"{are(marked)} marked again.")
    return ActionOutcome("succeeded", f"{are(names)} no longer marked.")


def _any_marked(situation: PoolSituation) -> bool:
    """The button for ticked machines has no targets yet."""
    return any(map(situation.records.is_marked, situation.targets or situation.records.machines))


ACTION = ActionType[PoolSituation](
    name="unmark",
    target="machine",
    label="Unmark",
    description="Take the deletion mark off this machine.",
    role=Role.ON_CALL,
    several=True,
    check=check,
    draft=draft,
    needs_controllers=False,
    judge=judge,
    shown=_any_marked,
)

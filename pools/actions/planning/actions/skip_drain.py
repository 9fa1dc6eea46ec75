"""Lets a deletion go on without its drain, or without waiting for volumes. Hooks and finalizers stay."""

from collections.abc import Iterator

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect
from pools.actions.planning.drain_preview import DRAIN_SKIPPED
from pools.actions.planning.guards import state
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.table import blocking
from pools.actions.planning.plan import ActionOutcome, Guard, Plan
from pools.actions.planning.situation import MachineSituation, PoolSituation
from pools.status.state.deletion import deletion_state
from pools.status.state.machine_state import MachineState
from pools.status.state.pauses import cluster_pauses
from topology.records import Machine, fields, keys

Either = PoolSituation | MachineSituation

_SKIPS = {"DrainingNode": keys.SKIP_DRAIN, "WaitingForVolumeDetach": keys.SKIP_VOLUME_WAIT}
_STEPS = {keys.SKIP_DRAIN: "the drain", keys.SKIP_VOLUME_WAIT: "the wait for volumes"}
_RISKS = {
    keys.SKIP_DRAIN: "The machine's Pods are killed with it, whatever their disruption budgets say.",
    keys.SKIP_VOLUME_WAIT: "The instance is ended with volumes still attached, which can lose data.",
}


def _skip_for(machine: Machine) -> str | None:
    """The annotation that skips the step which the deletion has reached."""
    condition = machine.condition("Deleting")
    return _SKIPS.get(condition.reason) if condition and machine.deleting else None


def _narrowed(situation: Either) -> MachineSituation:
    return situation.around(situation.targets[0]) if isinstance(situation, PoolSituation) else situation


def _step(situation: MachineSituation) -> MachineState:
    paused = situation.cluster is not None and situation.cluster.paused
    return deletion_state(situation.machine, situation.infra, paused, situation.clock)


def check(either: Either, _: Effect) -> Iterator[Guard]:
    situation = _narrowed(either)
    machine = situation.machine
    skip, at = _skip_for(machine), _step(situation)
    for pause in cluster_pauses(situation.cluster):
        if pause.kind == "cluster":
            yield block(Code.PAUSED, pause.sentence, f"Resume {pause.subject.name} first.")
    if machine.pause_annotated:
        yield from blocking(state.paused_by_annotation(machine))
    if not machine.deleting:
        message = f"{machine.name} is not being deleted."
        yield block(
            Code.NOT_DRAINING, message, "Replace it, and skip the drain if it gets stuck.", offer="replace"
        )
    elif skip is None:
        message = f"{machine.name} is neither draining nor waiting for volumes. {at.cause}".strip()
        yield block(
            Code.NOT_DRAINING,
            message,
            "Look at whatever it waits for: hooks and finalizers are never skipped.",
        )
    elif skip in machine.meta.annotations:
        message = f"Skipping {_STEPS[skip]} has already been asked for."
        yield block(Code.NO_CHANGE, message, "Give Cluster API 20 seconds to notice.")
    else:
        yield warn(Code.OVERRIDES_PROTECTION, f"{at.cause} {_RISKS[skip]}")
    if frozen := state.freeze_on(situation.pool, situation.cluster, now=situation.now):
        yield warn(Code.FROZEN, frozen.message)


def draft(either: Either, _: Effect) -> Draft:
    situation = _narrowed(either)
    machine = situation.machine
    skip = _skip_for(machine)
    assert skip
    summary = f"Skip {_STEPS[skip]} of {machine.name}"
    write = situation.patch(machine, {fields.annotation(skip): "true"}, summary)
    notes = (*_step(situation).details, "Cluster API takes up to 20 seconds to notice.")
    return Draft(f"{summary}, so that its deletion goes on.", (write,), notes, destructive=True)


def _gone(plan: Plan) -> ActionOutcome:
    return ActionOutcome("succeeded", f"{plan.target_name} has gone.")


def judge(plan: Plan, either: Either, overdue: bool) -> ActionOutcome:
    (write,) = plan.writes
    machine = either.records.machine(write.ref.name) if isinstance(either, PoolSituation) else either.machine
    if machine is None or machine.uid != write.uid:
        return _gone(plan)
    situation = either.around(machine) if isinstance(either, PoolSituation) else either
    skip = write.changes[0].steps[-1]
    return outcome_checks.overwritten(plan, situation) or outcome_checks.waiting(
        f"{machine.name} to go", _step(situation).cause, overdue=overdue, started=_skip_for(machine) != skip
    )


def _is_shown(situation: Either) -> bool:
    machines = situation.targets if isinstance(situation, PoolSituation) else [situation.machine]
    return any(machine.deleting for machine in machines)


ACTION = ActionType[Either](
    name="skip-drain",
    target="machine",
    label="Skip drain",
    description="Let a stuck deletion go on, without evicting its Pods or waiting for its volumes.",
    role=Role.ON_CALL,
    destructive=True,
    check=check,
    draft=draft,
    judge=judge,
    shown=_is_shown,
    needs_pool=False,
    why_undrained=lambda records: DRAIN_SKIPPED,
    when_gone=_gone,
)

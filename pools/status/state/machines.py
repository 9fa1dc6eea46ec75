"""The state of a Machine, with its root cause where known."""

from datetime import datetime

from msgspec.structs import replace

from pools.status.clock import Clock
from pools.status.state.causes import with_root_cause
from pools.status.state.conditions import complaint_of, error_of, is_error, is_quiet, words_of
from pools.status.state.deletion import deletion_state
from pools.status.state.in_place import in_place_state
from pools.status.state.inputs import MachineInputs, runs_without_a_node
from pools.status.state.links import only_waits
from pools.status.state.machine_state import DOWN, READY, MachineState, leaving_state
from pools.status.state.moves import is_unchecked_copy
from pools.status.state.nodes import SAME_MOMENT, excuse_spot, pressure_cause, unready_state
from pools.status.state.pauses import paused_by
from pools.status.state.quoting import gist, named, one_line, says
from pools.status.state.thresholds import earliest, latest, thresholds
from pools.status.state.working import NODE_UNSEEN
from pools.status.wording import words as spaced
from topology.records import Condition, InfraMachine, Machine, PoolType, keys

_VITAL = {"Ready", "NodeReady", "NodeHealthy", "InfrastructureReady", "HealthCheckSucceeded"}
_NODE_GONE = {"NodeDeleted", "NodeNotFound", "NodeDoesNotExist"}
# These follow from other conditions, or say nothing of readiness.
_NOT_CAUSES = {"Ready", "Available", "UpToDate", "Paused", "OwnerRemediated", "ExternallyRemediated"}


def machine_state(machine: Machine, inputs: MachineInputs, clock: Clock) -> MachineState:
    infra, pool, lost = inputs.infra, inputs.pool, inputs.pool.lost
    if machine.meta.deleted is not None:
        return with_root_cause(
            deletion_state(machine, infra, pool.cluster_paused, clock, pool.unready_link),
            machine,
            inputs,
            clock,
        )
    failed = machine.failure or machine.phase == "Failed" or (infra and infra.failed)
    without_node = not (machine.node or pool.expects_nodes) and machine.provisioned
    if lost and (machine.node or without_node) and not failed:
        cause = "Cluster API cannot reach the workload cluster."
        return MachineState("unknown", None, "Unknown", cause, lost.since)
    if failed:
        state = with_root_cause(_failed(machine, infra), machine, inputs, clock)
        if not lost and _is_ready(machine) and _second_opinion(machine, infra, inputs, clock) is READY:
            unrefreshed = _unrefreshed_state(machine, inputs, clock)
            return _failed_but_working(infra, state, current=not (unrefreshed or paused_by(machine, infra)))
    elif (
        without_node or _is_ready(machine) or (pool.some_run_without_a_node and runs_without_a_node(machine))
    ):
        state = _second_opinion(machine, infra, inputs, clock)
        if state is READY and without_node:
            state = _by_infrastructure(machine, infra, clock)
        if state is READY:
            state = _unrefreshed_state(machine, inputs, clock) or READY
        if state is READY:
            holder = paused_by(machine, infra)
            return _paused(holder) if holder else in_place_state(machine, clock, ready=True) or READY
    elif machine.node:
        state = _unwell(machine, infra, clock)
    elif _is_copy(machine, inputs, clock):
        return _no_status(machine, clock)
    else:
        return with_root_cause(_arriving(machine, infra, inputs, clock), machine, inputs, clock)
    if _is_leaving(machine, state, inputs, clock):
        return leaving_state("The provider is removing it.", state.since)
    spot = pool.spot or (infra is not None and infra.hardware.spot)
    return excuse_spot(state, clock) if spot else state


def _unrefreshed_state(machine: Machine, inputs: MachineInputs, clock: Clock) -> MachineState | None:
    """For a Machine that still says Ready, though Cluster API may be down or paused. None if that stands."""
    core = inputs.pool.stopped_core
    if not (core or machine.pause_annotated or inputs.pool.cluster_paused) or inputs.node:
        return None
    if fault := _unnoticed_fault(machine, inputs, clock):
        return fault
    cause = "Cluster API's controller is down, so its status is not refreshed. It was last seen ready."
    return MachineState("unknown", None, "Unknown", cause, core.since) if core else None


def _unnoticed_fault(machine: Machine, inputs: MachineInputs, clock: Clock) -> MachineState | None:
    if inputs.pool.nodes_vouch and machine.node and machine.provider_id:
        cause = "The Node was removed from the workload cluster."
        return MachineState("not-ready", False, "Node gone", cause, None, True, "node-gone")
    last = inputs.last_node
    if last is None or last.is_true("Ready"):
        return None
    state = unready_state(last.condition("Ready"), last.meta.created, clock, was_ready=True)
    reported = machine.condition("NodeReady")
    if reported and reported.since and state.since and reported.since > state.since:
        return None  # Cluster API saw it recover after we lost sight of it.
    return replace(state, cause=f"Last seen: {state.cause}")


def _paused(holder: Machine | InfraMachine) -> MachineState:
    cause = f"{named(holder)} is paused, so its status is not refreshed. It was last seen ready."
    return MachineState("paused", None, "Paused", cause, holder.meta.annotated.get(keys.PAUSED))


def _is_ready(machine: Machine) -> bool:
    vouched = False
    for condition in machine.conditions:
        if condition.type in _VITAL:
            if condition.status == "True":
                vouched = vouched or condition.type in ("Ready", "NodeReady")
            elif not is_quiet(condition, machine):
                return False
        # Only newer control planes pass these on to Ready.
        elif condition.status == "False" and machine.components and machine.component(condition.type):
            return False
    return vouched and bool(machine.node)


def _by_infrastructure(machine: Machine, infra: InfraMachine | None, clock: Clock) -> MachineState:
    """For a machine that runs no kubelet. Cluster API never calls it Ready, since it waits for a Node."""
    check = machine.condition("InfrastructureReady")
    if check is None or check.status == "True":
        return READY
    cause = says(named(infra) if infra else "The provider", words_of(complaint_of(infra) or check))
    problem = clock.lasted(check.since, thresholds().settle)
    return MachineState(
        "not-ready", False, "Not ready", cause, check.since, problem, "machine-not-ready", machine.infra
    )


def _second_opinion(
    machine: Machine, infra: InfraMachine | None, inputs: MachineInputs, clock: Clock
) -> MachineState:
    """Checks the Node and InfraMachine, since a Machine's Ready lags, or freezes with its controller."""
    node = inputs.node
    if node and not node.is_true("Ready"):
        return unready_state(node.condition("Ready"), node.meta.created, clock, was_ready=True)
    if infra and infra.down:
        complaint = complaint_of(infra)
        reported = infra.meta.deleted or (complaint.since if complaint else None)
        written = None if reported else infra.written or clock.now
        start = clock.began("instance-gone", infra.ref, reported=reported, not_before=written)
        # Routine work terminates an instance shortly before its Machine is deleted, but never only stops one.
        late = clock.lasted(start.waits_from, thresholds().settle)
        state = _instance_down(infra, start.since, problem=late or infra.lifecycle == "stopped")
        return replace(state, not_before=start.waits_from if infra.written else None)
    return READY


def _instance_down(infra: InfraMachine, since: datetime | None, *, problem: bool) -> MachineState:
    cause = f"The provider reports the instance as {infra.state.lower()}."
    label = "Instance gone" if problem else "Stopping"
    return MachineState("not-ready", False, label, cause, since, problem, "instance-gone", infra.ref)


def _was_ready(machine: Machine) -> bool:
    """Available stays False from a Machine's first status until it is first ready."""
    available, created = machine.condition("Available"), machine.meta.created
    if not (available and available.since and created) or available.since < created:
        return False
    if available.status == "True":
        return True
    first_status = max(created, min(each.since for each in machine.conditions if each.since))
    return available.status == "False" and available.since > first_status + SAME_MOMENT


def _is_leaving(machine: Machine, state: MachineState, inputs: MachineInputs, clock: Clock) -> bool:
    """A cloud that shrinks a pool terminates the instance first. The Machine is updated minutes later."""
    return (
        inputs.pool.type is PoolType.MACHINE_POOL
        and state.code in DOWN
        and not clock.lasted(state.since or state.not_before, thresholds().settle)
        and (state.code == "node-gone" or machine.provider_id not in inputs.pool_provider_ids)
    )


def _failed(machine: Machine, infra: InfraMachine | None) -> MachineState:
    error = error_of(infra) or error_of(machine) or complaint_of(machine)
    words = (infra.failure if infra else "") or machine.failure or (words_of(error) if error else "")
    gone = bool(machine.node and infra and infra.down)
    return MachineState(
        "failed",
        False,
        "Failed",
        says("The provider", words) if words else "The provider gives no reason.",
        error.since if error else None,
        problem=True,
        code="instance-gone" if gone else "machine-failed",
        subject=infra.ref if infra else None,
        quote=gist(words),
    )


def _failed_but_working(infra: InfraMachine | None, failed: MachineState, *, current: bool) -> MachineState:
    """Cluster API never clears a Machine's failure, even after its provider has recovered."""
    recovered = infra is None or not infra.failed or (infra.is_true("Ready") and infra.lifecycle != "failed")
    if not (recovered and current):
        return failed
    cause = f"{failed.cause} That failure has never been cleared, but the Node is ready."
    return MachineState("ready", True, "Ready, with an old failure", cause, code="failure-outlived")


def _is_copy(machine: Machine, inputs: MachineInputs, clock: Clock) -> bool:
    # A MachinePool's Machine can be made with its provider ID, and get its status a moment later.
    settled = inputs.pool.cluster_paused or clock.lasted(machine.meta.created, thresholds().settle)
    return settled and is_unchecked_copy(machine, inputs.pool.moving_in)


def _no_status(machine: Machine, clock: Clock) -> MachineState:
    cause = "No controller here has written a status, as happens after a move or a restore."
    code = "no-status" if clock.lasted(machine.meta.created, thresholds().settle) else ""
    return MachineState("unknown", None, "No status", cause, machine.meta.created, code=code)


def _arriving(
    machine: Machine, infra: InfraMachine | None, inputs: MachineInputs, clock: Clock
) -> MachineState:
    limits, subject = thresholds(), infra.ref if infra else None
    infra_ready, bootstrap = (
        machine.condition("InfrastructureReady"),
        machine.condition("BootstrapConfigReady"),
    )
    provisioned = machine.provisioned or (infra is not None and infra.ready)
    born = latest(machine.meta.created, inputs.pool.cluster_started)

    error = (None if provisioned else error_of(infra)) or (
        infra_ready if infra_ready and is_error(infra_ready) else None
    )
    if error:
        words = words_of(error)
        return MachineState(
            "provisioning", False, "Cannot be created", says("The provider", words), error.since or born,
            True, "provisioning-failed", subject, quote=gist(words),
        )  # fmt: skip
    if bootstrap and is_error(bootstrap):
        cause = says("The bootstrap provider", words_of(bootstrap))
        return MachineState(
            "provisioning", False, "Cannot be created", cause, bootstrap.since, True, "bootstrap-failed",
            machine.bootstrap,
        )  # fmt: skip
    if provisioned:
        since = latest(born, infra_ready.since if infra_ready and infra_ready.status == "True" else None)
        cause = "The instance is running, but its Node has not registered."
        if inputs.pool.some_run_without_a_node:
            cause = f"The instance is running, but its phase is still {machine.phase or 'unset'}."
        late = clock.lasted(since, limits.joining)
        label, code = ("Not joining", "machine-not-joining") if late else ("Joining", "")
        return MachineState("joining", False, label, cause, since, late, code)

    starting, link, quote = inputs.pool.cluster_starting, inputs.pool.unready_link, ""
    limit = limits.cluster_start if starting else limits.provisioning
    # A control plane's machines are what a starting cluster waits for, so they give their own cause.
    follows = starting and inputs.pool.type is not PoolType.CONTROL_PLANE
    if link and (follows or only_waits(complaint_of(infra))):
        cause, subject, quote = link.sentence, link.subject, f"waiting for {link.quote}"
    elif follows:
        cause, subject = "The cluster is still starting.", None
    elif bootstrap and bootstrap.status != "True":
        cause, subject = "Its bootstrap data is not ready.", machine.bootstrap
    elif complaint := complaint_of(infra):
        cause = says("The provider", words_of(complaint))
    elif infra is None and infra_ready and infra_ready.message:
        # The Machine repeats what its InfraMachine says, which we may not be allowed to read.
        cause = says("The provider", infra_ready.message)
    else:
        cause = "The provider has not reported an instance."
    late = clock.lasted(born, limit)
    label, code = ("Stuck provisioning", "machine-not-provisioning") if late else ("Provisioning", "")
    return MachineState("provisioning", False, label, cause, born, late, code, subject, quote=quote)


def _unwell(machine: Machine, infra: InfraMachine | None, clock: Clock) -> MachineState:
    """The state of a Machine that has had a Node and is not ready."""
    node, infra_ready = machine.condition("NodeReady"), machine.condition("InfrastructureReady")
    if updating := in_place_state(machine, clock, ready=False):
        return updating
    if infra and infra.down:
        since = earliest(*(each.since for each in (node, infra_ready) if each and each.status != "True"))
        return _instance_down(infra, since, problem=True)
    if node is None or node.status == "True":
        return _failing_check(machine, infra, clock)
    if node.reason in _NODE_GONE:
        cause = "The Node was removed from the workload cluster."
        return _quoting(
            MachineState("not-ready", False, "Node gone", cause, node.since, True, "node-gone"), node
        )
    if node.reason in NODE_UNSEEN:
        # The first control plane Node registers before Cluster API has connected to the cluster.
        new = not clock.lasted(earliest(machine.meta.created, node.since), thresholds().settle)
        if new and not _was_ready(machine):
            return MachineState("joining", False, "Starting", since=machine.meta.created)
        return _quoting(_not_reported(node.since), node)
    return _quoting(unready_state(node, machine.meta.created, clock, _was_ready(machine)), node)


def _quoting(state: MachineState, condition: Condition) -> MachineState:
    """Our sentence is plainer, but people search logs and the web for the controller's."""
    words = one_line(condition.message)
    if not (state.code and words) or words in state.cause:
        return state
    return replace(state, details=(*state.details, says("Cluster API", condition.message)))


def _not_reported(since: datetime | None) -> MachineState:
    cause = "Cluster API has no current report of the Node."
    return MachineState("unknown", None, "Unknown", cause, since, code="node-unknown")


def _failing_check(machine: Machine, infra: InfraMachine | None, clock: Clock) -> MachineState:
    """The Node is not known to be down, yet something keeps the Machine from being ready."""
    loud = [each for each in machine.conditions if not is_quiet(each, machine)]
    causes = [each for each in loud if each.type not in _NOT_CAUSES] or [
        each for each in loud if each.type == "Ready"
    ]
    if not causes:
        return _not_reported(None)
    check = min(causes, key=lambda each: (each.status == "Unknown", each.type == "HealthCheckSucceeded"))
    limits, words = thresholds(), words_of(check)
    code, label, subject = "machine-not-ready", "Not ready", None
    if check.type == "NodeHealthy" and (pressure := pressure_cause(check.message)):
        code, label, cause = "node-pressure", "Under pressure", pressure
    elif component := machine.component(check.type):
        code, cause = "component-unhealthy", says(f"The check of {component.title}", words)
    elif check.type == "InfrastructureReady":
        complaint, subject = complaint_of(infra), machine.infra
        cause = says(named(infra) if infra else "The provider", words_of(complaint) if complaint else words)
    elif check.type in ("Ready", "NodeHealthy", "HealthCheckSucceeded"):
        cause = says("Cluster API", words)
    else:
        cause = says(f"The check “{spaced(check.type)}”", words)

    # Node checks count at once. Other checks lag a new Node, and flicker as other machines change.
    direct = check.status == "False" and (check.type in _VITAL - {"InfrastructureReady"} or is_error(check))
    born = earliest(machine.meta.created, check.since)
    new = not clock.lasted(born, limits.provisioning + limits.joining) and not _was_ready(machine)
    if new and not direct and not clock.lasted(check.since or born, limits.joining):
        return MachineState("joining", False, "Starting", cause, born)
    problem = clock.lasted(check.since, limits.not_ready if direct else limits.settle)
    return MachineState("not-ready", False, label, cause, check.since, problem, code, subject)

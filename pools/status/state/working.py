"""Whether a machine does its job, which is a different question from whether its Machine is Ready.

Much can hold Ready down while Pods run: an error that a provider never cleared, a readiness gate, a health
check's flag, pressure. Each answer here is True, False, or None where nothing live tells.
"""

from msgspec.structs import replace

from pools.status.state.inputs import MachineInputs
from pools.status.state.machine_state import MachineState
from pools.status.state.pauses import paused_by
from topology.records import Machine

# The reasons for which Cluster API has no report of a Node, good or bad.
NODE_UNSEEN = {"ConnectionDown", "InspectionFailed", "InternalError", "NodeInspectionFailed"}


def with_node_verdict(state: MachineState, machine: Machine, inputs: MachineInputs) -> MachineState:
    if state.ready or state.state == "deleting":
        return state
    works = _node_works(state, machine, inputs)
    if not (works and state.ready is False):
        return replace(state, node_works=works)
    label = f"{state.label}, Node works" if state.code in ("machine-not-ready", "machine-failed") else None
    cause = f"{state.cause} The Node is ready, and runs Pods."
    return replace(state, node_works=True, label=label or state.label, cause=cause)


def _node_works(state: MachineState, machine: Machine, inputs: MachineInputs) -> bool | None:
    ready, infra = _node_is_ready(state, machine, inputs), inputs.infra
    if infra and infra.down:
        # A stopped instance can be started again without its provider noticing.
        return None if ready and infra.lifecycle == "stopped" else False
    # A machine that is starting or being updated may not take Pods, though its Node is ready.
    return None if ready and state.state in ("joining", "provisioning") else ready


def _node_is_ready(state: MachineState, machine: Machine, inputs: MachineInputs) -> bool | None:
    pool = inputs.pool
    if inputs.node:
        return inputs.node.is_true("Ready")
    if not machine.node:
        # Some machines run no kubelet, and a copy of a Machine has no status.
        runs = machine.phase == "Running" or (machine.provisioned and not pool.expects_nodes)
        return None if runs or state.ready is None else False
    if pool.nodes_vouch and state.code == "node-gone":
        return False
    if pool.lost or pool.stopped_core or pool.cluster_paused or paused_by(machine, inputs.infra):
        return None
    return _last_report(machine)


def _last_report(machine: Machine) -> bool | None:
    report = machine.condition("NodeReady")
    if report is None:
        return machine.is_true("NodeHealthy") or None
    return None if report.status != "True" and report.reason in NODE_UNSEEN else report.status == "True"


def does_its_job(machine: Machine, state: MachineState) -> bool | None:
    """As `state.works`, but a control plane's machine also needs its components."""
    if state.ready or not state.works:
        return state.works
    if machine.etcd_down:
        return False
    return all(machine.is_true(each.condition) for each in machine.components) or None


def is_broken(machine: Machine, state: MachineState) -> bool:
    """Whether it is known not to do its whole job. A check that could not be made is no such knowledge."""
    failing = state.problem and any(machine.is_false(each.condition) for each in machine.components)
    return does_its_job(machine, state) is False or failing


def has_etcd_vote(machine: Machine, state: MachineState) -> bool | None:
    if machine.etcd_down:
        return False
    if machine.etcd_healthy is False:  # The check could not be made.
        return None if state.works else state.works
    # etcd needs no Pod network, so a member can be sound while its kubelet reports a fault.
    if machine.etcd_healthy and state.code == "node-not-ready" and machine.is_false("NodeReady"):
        return None
    return state.works


def worth(state: MachineState) -> tuple[bool, bool, bool]:
    """Sorts the machines whose loss costs least first."""
    return state.works is not False, bool(state.works), bool(state.ready)

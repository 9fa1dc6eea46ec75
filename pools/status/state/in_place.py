"""The state of a Machine that an extension is updating without replacing it."""

from pools.status.clock import Clock
from pools.status.state.machine_state import MachineState
from pools.status.state.quoting import gist, says
from pools.status.state.thresholds import thresholds
from topology.records import Machine


def in_place_state(machine: Machine, clock: Clock, *, ready: bool) -> MachineState | None:
    updating = machine.condition("Updating")
    if updating is None or updating.status != "True":
        return None
    cause = says("Cluster API", updating.message) if updating.message else ""
    failed, limits = "Failed" in updating.reason, thresholds()
    late = clock.lasted(updating.since, limits.settle if failed else limits.provisioning)
    # The Node may restart during an update. After that, a Node that is down says more than this does.
    if late and not (ready or machine.is_true("NodeReady")):
        return None
    return MachineState(
        "ready" if ready else "not-ready" if late else "provisioning",
        ready,
        "Updating in place",
        cause,
        updating.since,
        late,
        "update-in-place" if late or ready or failed else "",
        quote=gist(updating.message) if late else "",
    )

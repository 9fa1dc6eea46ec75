"""Adds the drain preview, and its warnings, to a plan that destroys machines."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from pools.actions.planning.drain_preview import DRAIN_SKIPPED, DrainPreview, MachineDrain
from pools.actions.planning.guards.drains import never_drained
from pools.actions.planning.plan import Guard, Plan
from pools.actions.planning.request import action_for
from pools.fleet.workloads import sources_for
from pools.status.wording import counted, duration
from topology.graph.joined import PoolRecords
from topology.records import Machine, keys
from topology.workload.client import WorkloadUnreadable
from topology.workload.preview import Victim, read_drains

# Each machine costs two requests, and the whole preview has three seconds.
MAX_MACHINES = 20
# Pods come and go, so these warnings are given once and not compared when the plan is confirmed.
DRAIN_GUARDS = frozenset({"budget-blocks-drain", "pods-without-controller", "pods-with-local-storage"})


def with_drain(plan: Plan, records: PoolRecords) -> Plan:
    """Takes three seconds at most. The plan is unchanged unless we may read its workload cluster."""
    sources = sources_for(plan.request.management)
    cluster = records.pool.cluster_key
    machines, certain = _doomed(plan, records)
    if not (plan.allowed and machines and sources and sources.covers(*cluster)):
        return plan
    shown = machines[:MAX_MACHINES]
    undrained = {machine.name: _why_undrained(plan, records, machine) for machine in shown}
    victims = [Victim(each.node, each.meta.labels, drained=not undrained[each.name]) for each in shown]
    try:
        found = read_drains(
            sources, *cluster, records.cluster.meta.labels if records.cluster else {}, victims
        )
    except WorkloadUnreadable as error:
        return structs.replace(plan, drain=DrainPreview(problem=error.message))
    drains = tuple(
        MachineDrain(machine.name, machine.node, "Its Node is gone, so there is nothing to drain.")
        if pods is None
        else MachineDrain.of(machine.name, machine.node, undrained[machine.name] or _timeout(machine), pods)
        for machine, pods in zip(shown, found, strict=True)
    )
    preview = DrainPreview(drains, len(machines) - len(shown), certain)
    return structs.replace(plan, drain=preview, guards=(*plan.guards, *_warnings(preview, shown)))


def _doomed(plan: Plan, records: PoolRecords) -> tuple[list[Machine], bool]:
    """The machines with a Node that the plan can destroy, and whether all of them go."""
    members = (*plan.removes, *plan.may_remove, *(plan.replacement.machines if plan.replacement else ()))
    names = [member.name for member in members]
    if not names and plan.destructive:
        if plan.request.kind == "machine":
            names = list(plan.request.names)
        elif action_for(plan.request).replaces_all:
            names = [machine.name for machine in records.machines]
    by_name = {machine.name: machine for machine in records.machines if machine.node}
    return [by_name[name] for name in dict.fromkeys(names) if name in by_name], not plan.may_remove


def _why_undrained(plan: Plan, records: PoolRecords, machine: Machine) -> str:
    if keys.SKIP_DRAIN in machine.meta.annotations:
        return DRAIN_SKIPPED
    by_action = action_for(plan.request).why_undrained(records)
    return by_action or never_drained(records)


def _timeout(machine: Machine) -> str:
    if not machine.drain_timeout:
        return ""
    return f"After {duration(machine.drain_timeout)} the drain gives up, and the machine goes regardless."


def _warnings(preview: DrainPreview, machines: Sequence[Machine]) -> Iterator[Guard]:
    """These go into the log, which viewers read, so they name no Pod or budget."""
    pods = [pod for drain in preview.machines for pod in drain.pods]
    where = "" if preview.certain else " on the machines that may go"
    if blocked := sum(pod.fate == "blocked" for pod in pods):
        held = [
            each for each, drain in zip(machines, preview.machines, strict=True) if "blocked" in drain.counts
        ]
        until = "the budget allows it" + (", or it times out" if all(m.drain_timeout for m in held) else "")
        yield Guard(
            "budget-blocks-drain",
            "warn",
            f"A disruption budget refuses to evict {counted(blocked, 'Pod')}{where}. "
            f"The drain waits until {until}.",
            instead="Give that workload another healthy replica first, or loosen its budget.",
        )
    if bare := sum(pod.no_controller for pod in pods):
        message = f"{counted(bare, 'Pod')}{where} with no controller will be gone for good."
        yield Guard("pods-without-controller", "warn", message)
    if local := sum(pod.local_storage for pod in pods):
        message = f"{counted(local, 'Pod')}{where} will lose local storage (emptyDir)."
        yield Guard("pods-with-local-storage", "warn", message)

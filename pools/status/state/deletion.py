"""Which step a Machine's deletion has reached, and what blocks it."""

import re
from datetime import datetime

from msgspec.structs import replace

from pools.status.clock import Clock
from pools.status.state.conditions import complaint_of
from pools.status.state.links import Link, error_words
from pools.status.state.machine_state import BUDGET_LABEL, MachineState
from pools.status.state.pauses import paused_by
from pools.status.state.quoting import bounded, gist, lines, named, says
from pools.status.state.thresholds import thresholds
from pools.status.wording import listed
from topology.records import Condition, InfraMachine, Machine, keys

_PODS = re.compile(r"Pods? ((?:[\w.-]+/[\w.-]+(?:, )?)+)")
_BUDGET = re.compile(r"[Tt]he disruption budget ([\w.-]+) ")


def deletion_state(
    machine: Machine, infra: InfraMachine | None, cluster_paused: bool, clock: Clock, link: Link | None = None
) -> MachineState:
    holder = paused_by(machine, infra)
    # A paused InfraMachine holds up only its own deletion, which comes after the drain.
    if holder is infra and not (infra and infra.deleting):
        holder = None
    if holder or cluster_paused:
        paused = "machine" if holder else "cluster"
        cause = f"The {paused} is paused."
        return MachineState(
            "deleting", False, "Deletion paused", cause, machine.meta.deleted, code="deletion-paused"
        )
    step = _with_error(_step(machine, infra), infra, link)
    limits = thresholds()
    if clock.lasted(step.since, limits.drain if step.code == "drain-blocked" else limits.deletion):
        return replace(step, problem=True)
    # Report a blocking disruption budget at once, though it often clears by itself.
    return step if step.held_by_budget else replace(step, code="")


def _step(machine: Machine, infra: InfraMachine | None) -> MachineState:
    def at(label: str, code: str, cause: str, since: datetime | None = None) -> MachineState:
        return MachineState("deleting", False, label, cause, since or machine.meta.deleted, code=code)

    condition = machine.condition("Deleting")
    reason, message = (condition.reason, condition.message) if condition else ("", "")
    match reason:
        case "DrainingNode":
            label = BUDGET_LABEL if "disruption budget" in message else "Draining"
            step = at(label, "drain-blocked", _drain_cause(message), machine.drain_started)
            return replace(
                step, details=bounded(line for line in lines(message) if "not completed" not in line)
            )
        case "WaitingForVolumeDetach":
            cause = says("Cluster API", message) if message else "Volumes are still attached to the Node."
            return at("Detaching volumes", "volumes-attached", cause, machine.volume_wait_started)
        case "WaitingForPreDrainHook":
            return at("Waiting for a hook", "hook-waiting", _hook_cause(machine, keys.PRE_DRAIN_HOOK))
        case "WaitingForPreTerminateHook":
            return at("Waiting for a hook", "hook-waiting", _hook_cause(machine, keys.PRE_TERMINATE_HOOK))
        case "WaitingForBootstrapDeletion":
            what = named(machine.bootstrap) if machine.bootstrap else "The bootstrap config"
            return at("Deleting", "deletion-stuck", f"{what} has not gone yet.")
        case "DeletingNode":
            return at("Removing its Node", "deletion-stuck", "The workload cluster has not removed the Node.")
        case "InternalError":
            return at("Deleting", "deletion-stuck", says("Cluster API", message or "internal error"))
    if reason == "WaitingForInfrastructureDeletion" or (infra and infra.deleting):
        # The Machine repeats what its InfraMachine says, which we may not be allowed to read.
        repeated = None if infra else machine.condition("InfrastructureReady")
        cause = _quoted(complaint_of(infra) or repeated) or "The provider has not ended the instance."
        step = at("Terminating", "instance-not-terminating", cause, infra.meta.deleted if infra else None)
        held = [f"Finalizer {each}" for each in infra.meta.finalizers] if infra else []
        return replace(step, subject=machine.infra, details=bounded(held))
    finalizers = machine.meta.finalizers
    cause = f"The finalizer {listed(finalizers)} has not been released." if finalizers else ""
    return at("Deleting", "finalizer-waiting", cause)


def _with_error(step: MachineState, infra: InfraMachine | None, link: Link | None) -> MachineState:
    """Only the steps that wait for the provider are explained by its error, or by its cluster's."""
    if step.code not in ("instance-not-terminating", "finalizer-waiting"):
        return step
    held = f" {step.cause}" if step.code == "finalizer-waiting" else ""
    if words := error_words(infra):
        return replace(step, cause=f"{says('The provider', words)}{held}".strip(), quote=gist(words))
    if link and link.broken and link.role == "infrastructure":
        return replace(step, cause=f"{link.sentence} {step.cause}".strip(), quote=link.quote)
    return step


def _quoted(complaint: Condition | None) -> str:
    words = complaint.message.strip() if complaint and complaint.status != "True" else ""
    return says("The provider", words) if words else ""


def _drain_cause(message: str) -> str:
    def pods(text: str) -> str:
        found = list(dict.fromkeys(pod for run in _PODS.findall(text) for pod in run.split(", ") if pod))
        return f"Pod{'s' * (len(found) > 1)} {listed(found)}" if found else "a Pod"

    if "disruption budget" in message:
        budgets = list(dict.fromkeys(_BUDGET.findall(message)))
        protected = pods("\n".join(line for line in message.splitlines() if "disruption budget" in line))
        if len(budgets) > 1:
            return f"The disruption budgets {listed(budgets)} protect {protected}."
        who = f"The disruption budget {budgets[0]}" if budgets else "A disruption budget"
        return f"{who} protects {protected}."
    if _PODS.search(message):
        return f"The Node still runs {pods(message)}."
    return says("Cluster API", message) if message else "Pods are still being evicted."


def _hook_cause(machine: Machine, prefix: str) -> str:
    owners = machine.meta.annotations
    hooks = [
        hook.rpartition("/")[2] + (f" (set by {owners[hook]})" if owners[hook] else "")
        for hook in machine.hooks
        if hook.startswith(prefix)
    ]
    stage = prefix.partition(".")[0]
    return f"The {stage} hook {listed(hooks)} has not finished." if hooks else f"A {stage} hook is running."

"""Tells an instance that a cloud ends on purpose from one that has failed.

A cloud ends an instance first, and its provider notices minutes later. Until then the Machine looks dead.
"""

from datetime import datetime

from pools.status.clock import Clock
from pools.status.state.inputs import PoolInputs
from pools.status.state.machine_state import DOWN, MachineState
from pools.status.state.thresholds import thresholds
from topology.records import Condition, InfraMachine, Machine

# A provider reports the end of an instance this soon after the Node goes silent.
_CONFIRMED_WITHIN = 60
ENDED_UNUSED = "Its instance has ended, and the provider still lists it."


def why_expected(pool: PoolInputs, outdated: bool, node_ready: Condition | None) -> str:
    """Why the cloud would end this instance now. Empty if nothing suggests that it would."""
    silent_since = node_ready.since if node_ready and node_ready.status != "True" else None
    suspected = pool.refresh_from and (silent_since is None or silent_since > pool.refresh_from)
    if outdated or suspected:
        return "The cloud is replacing it in a rollout."
    return "The cloud is removing it to shrink the pool." if pool.shrinking else ""


def excuse_departure(state: MachineState, infra: InfraMachine | None, why: str, clock: Clock) -> MachineState:
    """A cloud never only stops an instance."""
    if not why or state.code not in (*DOWN, "spot-reclaimed") or (infra and infra.lifecycle == "stopped"):
        return state
    settle = thresholds().settle
    doubted = infra is not None and not infra.down and state.code != "node-gone"
    if clock.lasted(state.since or state.not_before, min(settle, _CONFIRMED_WITHIN) if doubted else settle):
        return state
    return MachineState("deleting", False, "Leaving", why, state.since)


def ended_unused(machine: Machine, infra: InfraMachine | None, clock: Clock) -> MachineState | None:
    """While a group lists a terminated instance, its provider may make a second Machine for it."""
    if infra is None or infra.lifecycle not in ("ending", "ended") or machine.node or machine.deleting:
        return None
    since: datetime | None = clock.began(
        "instance-gone", infra.ref, not_before=machine.meta.created
    ).waits_from
    if not clock.lasted(since, thresholds().scaling):
        return MachineState("deleting", False, "Leaving", ENDED_UNUSED, since)
    return MachineState(
        "not-ready", False, "Instance gone", ENDED_UNUSED, since, True, "instance-gone", infra.ref
    )

"""Tells an instance that a cloud ends on purpose from one that has failed.

A cloud ends an instance first, and its provider notices minutes later. Until then the Machine looks dead.
"""

from datetime import datetime

from pools.status.clock import Clock
from pools.status.state.behaviour import behaviour_of
from pools.status.state.machine_state import DOWN, MachineState
from pools.status.state.thresholds import thresholds
from topology.graph.joined import PoolRecords
from topology.records import InfraMachine, Machine

# A provider reports the end of an instance, or its Node is removed, this soon after the Node goes silent.
_CONFIRMED_WITHIN = 60
ENDED_UNUSED = "Its instance has ended, and the provider still lists it."


def is_shrinking(records: PoolRecords, clock: Clock) -> bool:
    """Whether the cloud has instances to end, and no more than that many have just gone down."""
    desired, size = records.pool.desired, len(records.machines or records.provider_ids)
    if desired is None or size <= desired or not behaviour_of(records).cloud_picks:
        return False
    if records.has_machines:
        staying = [each for each in records.machines if not each.deleting]
        size, checks = len(staying), [each.condition("NodeReady") for each in staying if each.node]
    else:
        checks = [each.condition("Ready") for each in records.nodes.values()]
    down = [each for each in checks if each and each.status != "True"]
    recent = sum(not clock.lasted(each.since, thresholds().settle) for each in down)
    return size > desired and recent <= size - desired


def excuse_departure(state: MachineState, infra: InfraMachine | None, why: str, clock: Clock) -> MachineState:
    """For a machine whose instance the cloud is expected to end. A cloud never only stops one."""
    if state.code not in (*DOWN, "spot-reclaimed") or (infra and infra.lifecycle == "stopped"):
        return state
    settle = thresholds().settle
    confirmed = state.code == "node-gone" or (infra is not None and infra.down)
    if clock.lasted(state.since or state.not_before, settle if confirmed else min(settle, _CONFIRMED_WITHIN)):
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

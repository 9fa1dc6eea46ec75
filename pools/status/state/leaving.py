"""Tells an instance that a cloud ends on purpose from one that has failed.

A cloud ends an instance first, and its provider notices minutes later. Until then the Machine looks dead.
"""

from datetime import datetime

from msgspec import Struct

from pools.status.clock import Clock
from pools.status.state.behaviour import behaviour_of
from pools.status.state.machine_state import DOWN, MachineState, leaving_state
from pools.status.state.target import RolloutMemory
from pools.status.state.thresholds import thresholds
from topology.graph.joined import PoolRecords
from topology.records import Condition, InfraMachine, Machine

# A provider reports the end of an instance this soon after the Node goes silent.
_CONFIRMED_WITHIN = 60
# A refresh takes a few instances at a time, and those that it has taken stay listed for a while.
_FEW = 3
_NOT_LOWERED = 2**31
ENDED_UNUSED = "Its instance has ended, and the provider still lists it."


class ExpectedEnds(Struct, frozen=True):
    """Which of a pool's instances its cloud may be ending just now."""

    outdated: bool = True
    surplus: bool = False  # any, since the pool is shrinking
    autoscaled: bool = False  # any that has ended, since the replicas follow the cloud
    new_image_from: datetime | None = None  # any that worked then, since a new image may have come


def expected_ends(records: PoolRecords, memory: RolloutMemory, clock: Clock) -> ExpectedEnds:
    desired, suspect = records.pool.desired, memory.suspected_image
    if desired is None or not behaviour_of(records).cloud_picks:
        return ExpectedEnds()
    size = len(records.machines or records.provider_ids)
    autoscaled = records.pool.replicas_managed_by is not None
    # A scale-down has ended its instances even if the pool is scaled up again before its provider says so.
    asked = clock.lowest("scaled-down-to", desired if size > desired else _NOT_LOWERED, thresholds().settle)
    desired = min(desired, asked)
    if size <= desired and not (memory.old_ids or suspect or autoscaled):
        return ExpectedEnds()
    surplus = size - sum(each.deleting for each in records.machines) - desired
    down = _just_down(records, clock)
    if len(down) > max(_FEW, size // 2, surplus):
        return ExpectedEnds(outdated=False)
    stalled = memory.moved_at is not None and clock.outlasted(memory.moved_at, thresholds().rollout)
    return ExpectedEnds(
        outdated=not stalled,
        surplus=surplus > 0 and len(down - memory.old_ids) <= surplus,
        autoscaled=autoscaled,
        new_image_from=suspect.at if suspect and suspect.renewal_ruled_out else None,
    )


def _just_down(records: PoolRecords, clock: Clock) -> set[str]:
    """The provider IDs of the Nodes that stopped being ready within `settle`."""
    if records.has_machines:
        staying = (each for each in records.machines if each.node and not each.deleting)
        checks = {each.provider_id: each.condition("NodeReady") for each in staying}
    else:
        checks = {provider_id: node.condition("Ready") for provider_id, node in records.nodes.items()}
    return {
        provider_id
        for provider_id, check in checks.items()
        if check and check.status != "True" and not clock.lasted(check.since, thresholds().settle)
    }


def why_expected(
    expected: ExpectedEnds, outdated: bool, node_ready: Condition | None, infra: InfraMachine | None
) -> str:
    """Why the cloud would end this instance now. Empty if nothing suggests that it would."""
    silent_since = node_ready.since if node_ready and node_ready.status != "True" else None
    new_image = expected.new_image_from and (silent_since is None or silent_since > expected.new_image_from)
    if (outdated and expected.outdated) or new_image:
        return "The cloud is replacing it in a rollout."
    if expected.surplus:
        return "The cloud is removing it to shrink the pool."
    return (
        "The cloud sizes this pool, and has ended it." if expected.autoscaled and infra and infra.down else ""
    )


def excuse_departure(state: MachineState, infra: InfraMachine | None, why: str, clock: Clock) -> MachineState:
    """Calls a machine that is down "Leaving" for a while. A stopped instance is never one that is leaving."""
    if not why or state.code not in (*DOWN, "spot-reclaimed") or (infra and infra.lifecycle == "stopped"):
        return state
    limit = thresholds().settle
    if infra and not infra.down and state.code != "node-gone":
        # The provider still says that it runs, so its kubelet may simply have died.
        limit = min(limit, _CONFIRMED_WITHIN)
    if clock.lasted(state.since or state.not_before, limit):
        return state
    return leaving_state(why, state.since)


def ended_unused(machine: Machine, infra: InfraMachine | None, clock: Clock) -> MachineState | None:
    """While a group lists a terminated instance, its provider may make a second Machine for it."""
    if infra is None or not infra.ended or machine.node or machine.deleting:
        return None
    since = clock.began("instance-gone", infra.ref, not_before=machine.meta.created).waits_from
    if not clock.lasted(since, thresholds().scaling):
        return leaving_state(ENDED_UNUSED, since)
    return MachineState(
        "not-ready", False, "Instance gone", ENDED_UNUSED, since, True, "instance-gone", infra.ref
    )

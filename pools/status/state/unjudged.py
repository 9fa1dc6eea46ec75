"""Machines and instances that exist, but whose health nothing vouches for."""

from datetime import datetime

from pools.status.state.machine_state import MachineState
from pools.status.state.members import Member
from pools.status.state.nodes import instance_name
from pools.status.state.readiness import readiness
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.records import InfraMachine, Machine, Node

_UNVERIFIED = MachineState("unverified", None, "Unverified")
_ORPHAN = MachineState("unknown", None, "In no pool", "What should own it is missing, so it is not judged.")


def unverified_members(records: PoolRecords, now: datetime) -> list[Member]:
    """The instances of a pool without Machines whose Nodes cannot be read. Their last seen faults stay."""
    if records.has_machines or records.nodes_visible:
        return []
    faults = {each.name: each.state for each in readiness(records, now).exceptions}
    members = []
    for provider_id in dict.fromkeys(records.pool.provider_ids):
        node = records.last_nodes.get(provider_id)
        name = instance_name(provider_id, node)
        members.append(_member(name, provider_id, faults.get(name, _UNVERIFIED), node=node))
    return members


def orphan_members(records: ClusterRecords) -> list[Member]:
    infra = {each.ref: each for each in records.orphans if isinstance(each, InfraMachine)}
    return [
        _member(each.name, each.provider_id, _ORPHAN, each, infra.get(each.infra) if each.infra else None)
        for each in records.orphans
        if isinstance(each, Machine)
    ]


def _member(
    name: str,
    provider_id: str,
    state: MachineState,
    machine: Machine | None = None,
    infra: InfraMachine | None = None,
    node: Node | None = None,
) -> Member:
    marked = machine is not None and machine.marked
    return Member(name, provider_id, state, None, marked, False, machine, infra, node, refreshed=False)

"""How many of a pool's machines are ready, and how far that count can be trusted."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pools.status.state.controllers import is_unrefreshed
from pools.status.state.machine_state import READY, MachineState
from pools.status.state.machines import machine_states
from pools.status.state.moves import may_be_moving_in
from pools.status.state.nodes import instance_name, node_state
from pools.status.state.pauses import is_refreshed
from pools.status.state.reachability import lost_contact
from topology.graph.joined import PoolRecords
from topology.records import Condition, Node, Pool, PoolType, Ref


class NamedState(NamedTuple):
    """A Machine, or an instance of a pool without Machines."""

    name: str
    ref: Ref
    state: MachineState


class Readiness(Struct, frozen=True, kw_only=True):
    total: int
    ready: int | None  # None where it cannot be known
    counted: bool  # `ready` is our own count of Machines or Nodes
    verified: bool  # and something keeps each of them up to date
    exceptions: list[NamedState]  # every member that is neither plainly ready nor in `paused`
    paused: int = 0  # Machines that were ready when they were paused. They are not in `ready`.


def readiness(records: PoolRecords, now: datetime) -> Readiness:
    if records.has_machines:
        found = _of_machines(records, machine_states(records, now))
    else:
        found = _of_instances(records, now)
    unlisted = records.has_machines and any(each.unseen_kind == "Machine" for each in records.unseen)
    unwritten = may_be_moving_in(records.cluster) and not found.ready
    if unlisted or unwritten or is_unrefreshed(records) or lost_contact(records, now):
        return replace(found, ready=None, verified=False)
    return found


def last_seen(records: PoolRecords, lost: Condition, now: datetime) -> list[NamedState]:
    """The members that were not plainly ready when Cluster API lost contact with their cluster."""
    assert records.cluster
    conditions = tuple(each for each in records.cluster.conditions if each != lost)
    before = replace(records, cluster=replace(records.cluster, conditions=conditions))
    return readiness(before, lost.since or now).exceptions


def _of_machines(records: PoolRecords, states: Sequence[MachineState]) -> Readiness:
    machines = records.machines
    others = [
        NamedState(machine.name, machine.ref, state)
        for machine, state in zip(machines, states, strict=True)
        if state is not READY
    ]
    exceptions = [each for each in others if each.state.state != "paused"]
    return Readiness(
        total=len(machines),
        ready=len(machines) - sum(not each.state.ready for each in others),
        counted=True,
        verified=all(is_refreshed(machine, records) for machine in machines),
        exceptions=exceptions,
        paused=len(others) - len(exceptions),
    )


def _of_instances(records: PoolRecords, now: datetime) -> Readiness:
    pool = records.pool
    if records.nodes_visible and pool.type is PoolType.MACHINE_POOL:
        total, exceptions = len(pool.provider_ids), _exceptions(records, records.nodes, now)
        ready = total - sum(not each.state.ready for each in exceptions)
        return Readiness(total=total, ready=ready, counted=True, verified=True, exceptions=exceptions)
    total, reported = len(pool.provider_ids) or pool.reported_replicas or 0, _reported_ready(pool)
    faults = _last_seen_faults(records, now)
    if faults and reported is not None:
        reported = min(reported, total - sum(not each.state.ready for each in faults))
    return Readiness(total=total, ready=reported, counted=False, verified=False, exceptions=faults)


def _exceptions(records: PoolRecords, nodes: dict[str, Node], now: datetime) -> list[NamedState]:
    spot, found = records.hardware.spot, []
    for provider_id in records.pool.provider_ids:
        node = nodes.get(provider_id)
        if (state := node_state(node, now, spot)) is not READY:
            ref = node.ref if node else records.pool.ref
            found.append(NamedState(instance_name(provider_id, node), ref, state))
    return found


def _last_seen_faults(records: PoolRecords, now: datetime) -> list[NamedState]:
    """The faults last seen on Nodes that we can no longer read.

    Each lasts while its instance is in the pool.
    """
    if not (records.workload and records.last_nodes):
        return []
    lost_at = records.workload.meta.created or now
    return [
        each._replace(state=replace(each.state, cause=f"Last seen: {each.state.cause}"))
        for each in _exceptions(records, records.last_nodes, lost_at)
        if each.state.problem
    ]


def _reported_ready(pool: Pool) -> int | None:
    if pool.type is PoolType.CONTROL_PLANE:
        return None if pool.desired is None else pool.reported_ready or 0
    # The new-style counter only copies the number of instances; the old one did look at their Nodes.
    if pool.reported_ready_nodes is not None:
        return max(pool.reported_ready_nodes, 0)
    if pool.is_false("ReplicasReady"):
        return 0 if pool.condition("Ready") else len(pool.node_names)
    return len(pool.node_names) or max(pool.reported_ready or 0, 0)

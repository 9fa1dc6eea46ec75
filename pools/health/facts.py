"""What several rules need to know about a pool, worked out once."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from pools.state.machine_state import READY, MachineState
from pools.state.machines import machine_states
from pools.state.nodes import node_state
from pools.state.pauses import Pause, pauses
from pools.state.reachability import is_starting, lost_contact, started_at
from pools.state.thresholds import Thresholds, lasted, latest, thresholds
from topology.graph.joined import PoolRecords
from topology.providers.instances import parse_provider_id
from topology.records import Condition, Pool, PoolType, Ref


class NamedState(NamedTuple):
    """A Machine, or an instance of a pool without Machines."""

    name: str
    ref: Ref
    state: MachineState


class Facts(Struct, frozen=True, kw_only=True):
    records: PoolRecords
    pool: Pool
    now: datetime
    limits: Thresholds
    exceptions: list[NamedState]  # every member that is not plainly ready
    total: int
    ready: int | None
    counted: bool  # `ready` is our own count of Machines or Nodes
    lost: Condition | None
    pauses: tuple[Pause, ...]
    rolling: bool

    @property
    def halted(self) -> bool:
        """A pause explains why nothing moves."""
        return any(pause.kind in ("cluster", "pool", "infrastructure") for pause in self.pauses)

    @property
    def hosted(self) -> bool:
        return self.pool.type is PoolType.CONTROL_PLANE and not self.records.has_machines

    @property
    def troubled(self) -> list[NamedState]:
        return [member for member in self.exceptions if member.state.problem]

    def overdue(self, since: datetime | None, seconds: int) -> bool:
        """For work that waits while the cluster starts, and while it is paused."""
        cluster = self.records.cluster
        if is_starting(cluster):
            seconds = max(seconds, self.limits.cluster_start)
        return not self.halted and lasted(latest(since, started_at(cluster)), seconds, self.now)


def gather(records: PoolRecords, now: datetime, rolling: bool = False) -> Facts:
    pool, lost = records.pool, lost_contact(records, now)
    counted = records.has_machines or (records.nodes_visible and pool.type is PoolType.MACHINE_POOL)
    exceptions: list[NamedState] = []
    ready: int | None
    if counted:
        total = len(records.machines if records.has_machines else pool.provider_ids)
        exceptions = _machines(records, now) if records.has_machines else _instances(records, now)
        ready = total - sum(not member.state.ready for member in exceptions)
    else:
        total, ready = len(pool.provider_ids) or pool.reported_replicas or 0, _reported_ready(pool)
    blind = records.has_machines and any(each.unseen_kind == "Machine" for each in records.unseen)
    return Facts(
        records=records,
        pool=pool,
        now=now,
        limits=thresholds(),
        exceptions=exceptions,
        total=total,
        ready=None if lost or blind else ready,
        counted=counted,
        lost=lost,
        pauses=pauses(records),
        rolling=rolling,
    )


def _machines(records: PoolRecords, now: datetime) -> list[NamedState]:
    return [
        NamedState(machine.name, machine.ref, state)
        for machine, state in zip(records.machines, machine_states(records, now), strict=True)
        if state is not READY
    ]


def _instances(records: PoolRecords, now: datetime) -> list[NamedState]:
    spot, found = records.hardware.spot, []
    for provider_id in records.pool.provider_ids:
        node = records.nodes.get(provider_id)
        if (state := node_state(node, now, spot)) is not READY:
            name = node.name if node else parse_provider_id(provider_id).instance
            found.append(NamedState(name, node.ref if node else records.pool.ref, state))
    return found


def _reported_ready(pool: Pool) -> int | None:
    if pool.type is PoolType.CONTROL_PLANE:
        return None if pool.desired is None else pool.reported_ready or 0
    # The new-style counter only copies the number of instances; the old one did look at their Nodes.
    if pool.reported_ready_nodes is not None:
        return max(pool.reported_ready_nodes, 0)
    if pool.is_false("ReplicasReady"):
        return 0 if pool.condition("Ready") else len(pool.node_names)
    return len(pool.node_names) or max(pool.reported_ready or 0, 0)

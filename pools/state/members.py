"""A pool's machines, or its instances where it has no Machines, each with its state."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from pools.rollouts.measure.progress import freshness
from pools.state.machines import MachineState, machine_states, node_state
from topology.graph.joined import PoolRecords
from topology.providers.instances import parse_provider_id
from topology.records import InfraMachine, Machine, Node


class Member(Struct, frozen=True, gc=False):
    name: str
    provider_id: str
    state: MachineState
    up_to_date: bool | None
    marked: bool
    quiet: bool  # ready, with nothing to say about it
    machine: Machine | None
    infra: InfraMachine | None
    node: Node | None

    @property
    def node_name(self) -> str:
        return self.machine.node if self.machine else self.node.name if self.node else ""

    @property
    def version(self) -> str:
        source = self.machine or self.node
        return source.kubelet_version if source else ""

    @property
    def zone(self) -> str:
        source = self.machine or self.node
        return (source.zone if source else "") or parse_provider_id(self.provider_id).zone

    @property
    def instance_type(self) -> str:
        return (
            self.infra.hardware.instance_type if self.infra else self.node.instance_type if self.node else ""
        )

    @property
    def addresses(self) -> tuple[tuple[str, str], ...]:
        return next(
            (each.addresses for each in (self.machine, self.infra, self.node) if each and each.addresses), ()
        )

    @property
    def address(self) -> str:
        return next((address for type, address in self.addresses if type.endswith("IP")), "")

    @property
    def created(self) -> datetime | None:
        source = self.machine or self.node
        return source.meta.created if source else None


def members_of(records: PoolRecords, now: datetime, *, live: bool) -> list[Member]:
    """Empty for a pool without Machines, unless its Nodes are visible."""
    fresh = freshness(records, now)
    members = []
    # Nothing updates a paused Cluster's Machines, so one that was ready may have died since.
    unwatched = records.has_machines and records.cluster is not None and records.cluster.paused

    def add(
        name: str,
        provider_id: str,
        state: MachineState,
        machine: Machine | None = None,
        node: Node | None = None,
    ) -> None:
        infra = records.infra_machines.get(name) if machine else None
        marked = machine is not None and records.is_marked(machine)
        if not live or (unwatched and state.ready):
            state = _in_the_past(state)
        quiet = state.state == "ready" and not state.cause and not marked
        up_to_date = fresh.get(name if machine else provider_id)
        members.append(Member(name, provider_id, state, up_to_date, marked, quiet, machine, infra, node))

    if records.has_machines:
        for machine, state in zip(records.machines, machine_states(records, now), strict=True):
            add(machine.meta.ref.name, machine.provider_id, state, machine)
    elif records.nodes_visible:
        for provider_id in dict.fromkeys(records.pool.provider_ids):
            node = records.nodes.get(provider_id)
            name = node.name if node else parse_provider_id(provider_id).instance
            add(name, provider_id, node_state(node, now, records.hardware.spot), node=node)
    return members


def _in_the_past(state: MachineState) -> MachineState:
    return replace(state, state="unknown", ready=None, label=f"Last seen: {state.label.lower()}")

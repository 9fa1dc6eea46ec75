"""A pool's machines, or its instances where it has no Machines, each with its whole status."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from pools.status.state.behaviour import behaviour_of
from pools.status.state.machine_state import MachineState
from pools.status.state.machines import machine_states
from pools.status.state.nodes import instance_name, node_state
from pools.status.state.pauses import is_refreshed, paused_by
from pools.status.state.up_to_date import freshness
from topology.graph.joined import PoolRecords
from topology.providers.instances import parse_provider_id
from topology.records import InfraMachine, Machine, Node


class Member(Struct, frozen=True, gc=False):
    name: str
    provider_id: str
    state: MachineState
    up_to_date: bool | None
    marked: bool
    quiet: bool  # ready, with nothing to report
    machine: Machine | None
    infra: InfraMachine | None
    node: Node | None
    paused: bool = False  # by an annotation on the Machine or its InfraMachine
    refreshed: bool = True  # False where `state` is only what was last seen
    leaving: bool = False  # being deleted, or certain to be

    @property
    def ready(self) -> bool | None:
        return self.state.ready

    @property
    def node_ready(self) -> bool | None:
        """Of the Node alone: a machine can fail other checks while its Node works."""
        if self.state.state in ("unknown", "paused"):
            return None
        if self.node:
            return self.node.is_true("Ready")
        reported = self.machine.condition("NodeReady") if self.machine else None
        # Where we read the Node ourselves, we may know before its Machine does.
        return reported.status == "True" and self.state.code != "node-not-ready" if reported else None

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
    if records.has_machines:
        marks_delete = behaviour_of(records).mark == "deletes"
        for machine, state in zip(records.machines, machine_states(records, now), strict=True):
            name = machine.name
            infra, marked = records.infra_machines.get(name), records.is_marked(machine)
            refreshed = live and is_refreshed(machine, records)
            leaving = state.state == "deleting" or bool(infra and infra.deleting) or (marked and marks_delete)
            shown = in_the_past(state) if not live or (state.ready and not refreshed) else state
            members.append(
                Member(
                    name=name,
                    provider_id=machine.provider_id,
                    state=shown,
                    up_to_date=fresh[name],
                    marked=marked,
                    quiet=_is_plain(shown) and not marked,
                    machine=machine,
                    infra=infra,
                    node=None,
                    paused=paused_by(machine, infra) is not None,
                    refreshed=refreshed,
                    leaving=leaving,
                )
            )
    elif records.nodes_visible:
        for provider_id in dict.fromkeys(records.pool.provider_ids):
            node = records.nodes.get(provider_id)
            state = node_state(node, now, records.hardware.spot)
            shown = state if live else in_the_past(state)
            members.append(
                Member(
                    name=instance_name(provider_id, node),
                    provider_id=provider_id,
                    state=shown,
                    up_to_date=fresh.get(provider_id),
                    marked=False,
                    quiet=_is_plain(shown),
                    machine=None,
                    infra=None,
                    node=node,
                    refreshed=live,
                    leaving=state.state == "deleting",
                )
            )
    return members


def _is_plain(state: MachineState) -> bool:
    return state.state == "ready" and not state.cause


def in_the_past(state: MachineState) -> MachineState:
    return replace(state, state="unknown", ready=None, label=f"Last seen: {state.label.lower()}")

"""All that a machine's state depends on. A machine is judged again only when some of this changes."""

from datetime import datetime

from msgspec import Struct

from pools.status.clock import Clock
from pools.status.state.behaviour import behaviour_of
from pools.status.state.controllers import nodes_vouch, stopped_core
from pools.status.state.leaving import ExpectedEnds, expected_ends
from pools.status.state.links import Link, unready_link
from pools.status.state.moves import may_be_moving_in
from pools.status.state.reachability import is_starting, lost_contact, started_at
from pools.status.state.target import NO_MEMORY, RolloutMemory
from pools.status.state.thresholds import Thresholds, thresholds
from topology.graph.joined import PoolRecords
from topology.graph.related import RelatedObjects
from topology.records import Condition, Controller, InfraMachine, Machine, Node, PoolType


class PoolInputs(Struct, frozen=True, kw_only=True):
    """What a pool's machines share. It leaves out counters and conditions that follow every machine."""

    type: PoolType
    has_machines: bool
    expects_nodes: bool
    spot: bool
    marks_delete: bool
    reads_infra_marks: bool
    machine_sets: tuple[tuple[str, str, int | None], ...]  # UID, name, revision
    some_run_without_a_node: bool
    cluster_paused: bool
    cluster_starting: bool
    cluster_started: datetime | None
    unready_link: Link | None
    moving_in: bool
    lost: Condition | None  # the failed probe of the workload cluster
    stopped_core: Controller | None
    nodes_visible: bool
    nodes_vouch: bool
    nodes_lost_at: datetime | None  # since when Nodes that we used to read are unreadable
    limits: Thresholds
    expected_ends: ExpectedEnds


class MachineInputs(Struct, frozen=True, gc=False):
    pool: PoolInputs
    node: Node | None
    last_node: Node | None  # as last seen, while Nodes are unreadable
    infra: InfraMachine | None
    # These two never affect a machine that is ready.
    pool_provider_ids: tuple[str, ...]
    related: RelatedObjects


def pool_inputs(records: PoolRecords, clock: Clock, memory: RolloutMemory = NO_MEMORY) -> PoolInputs:
    cluster, standalone = records.cluster, records.pool.type is PoolType.MACHINES
    return PoolInputs(
        type=records.pool.type,
        has_machines=records.has_machines,
        expects_nodes=records.expects_nodes,
        spot=records.hardware.spot,
        marks_delete=behaviour_of(records).mark == "deletes",
        reads_infra_marks=records.infra_pool is not None,
        machine_sets=tuple((each.uid, each.name, each.revision) for each in records.machine_sets),
        some_run_without_a_node=standalone and any(map(runs_without_a_node, records.machines)),
        cluster_paused=cluster is not None and cluster.paused,
        cluster_starting=is_starting(cluster),
        cluster_started=started_at(cluster),
        unready_link=unready_link(records),
        moving_in=may_be_moving_in(cluster),
        lost=lost_contact(records, clock),
        stopped_core=stopped_core(records),
        nodes_visible=records.nodes_visible,
        nodes_vouch=nodes_vouch(records),
        nodes_lost_at=records.workload.meta.created if records.workload and records.last_nodes else None,
        limits=thresholds(),
        expected_ends=expected_ends(records, memory, clock),
    )


def machine_inputs(machine: Machine, records: PoolRecords, pool: PoolInputs) -> MachineInputs:
    return MachineInputs(
        pool,
        records.nodes.get(machine.provider_id),
        records.last_nodes.get(machine.provider_id),
        records.infra_machines.get(machine.name),
        records.pool.provider_ids,
        records.related,
    )


def runs_without_a_node(machine: Machine) -> bool:
    """As the members of an external etcd do. Only the Machine's phase tells that one has started."""
    return (
        not machine.node
        and machine.phase == "Running"
        and not any(map(machine.is_false, ("Ready", "InfrastructureReady")))
    )

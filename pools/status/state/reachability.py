"""Whether Cluster API can still see a workload cluster, and whether the cluster has come up at all."""

from datetime import datetime

from pools.status.clock import Clock
from pools.status.state.thresholds import thresholds
from topology.graph.joined import PoolRecords
from topology.records import Cluster, Condition


def started_at(cluster: Cluster | None) -> datetime | None:
    initialized = cluster.condition("ControlPlaneInitialized") if cluster else None
    return initialized.since if initialized and initialized.status == "True" else None


def is_starting(cluster: Cluster | None) -> bool:
    """A new cluster's control plane has not answered yet."""
    return not (
        cluster is None or cluster.control_plane_initialized or cluster.is_true("ControlPlaneInitialized")
    )


def lost_contact(records: PoolRecords, clock: Clock) -> Condition | None:
    """The failed probe, unless the cluster is too new to have passed one."""
    cluster = records.cluster
    probe = cluster.condition("RemoteConnectionProbe") if cluster else None
    if probe is None or probe.status != "False":
        return None
    started = started_at(cluster)
    just_started = started is not None and not clock.lasted(started, thresholds().settle)
    if just_started and started and probe.since and probe.since < started:
        return None
    has_nodes = records.pool.node_names or any(machine.node for machine in records.machines)
    return probe if has_nodes or not (just_started or is_starting(cluster)) else None

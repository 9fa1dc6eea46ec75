"""Recognises objects that were copied here, by clusterctl move or a restore, and arrived with no status."""

from topology.records import Cluster, Machine


def has_no_status(record: Cluster | Machine) -> bool:
    """A controller that finds an object paused writes only the Paused condition."""
    node = record.node if isinstance(record, Machine) else ""
    return not (record.phase or node) and all(each.type == "Paused" for each in record.conditions)


def may_be_moving_in(cluster: Cluster | None) -> bool:
    """A move pauses the Cluster, copies its objects one by one, and resumes it only at the end."""
    return cluster is not None and cluster.paused and not cluster.provisioned and has_no_status(cluster)


def is_unchecked_copy(machine: Machine, moving_in: bool) -> bool:
    """Its instance may be running well, or not at all. A Machine made here has no provider ID at first."""
    return has_no_status(machine) and (bool(machine.provider_id) or moving_in)

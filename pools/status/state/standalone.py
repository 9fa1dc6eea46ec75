"""What is known of the size of a pool of standalone Machines."""

from topology.graph.joined import PoolRecords
from topology.records import PoolType, keys


def is_size_unknown(records: PoolRecords) -> bool:
    """Whether a Machine could have gone with nothing to show that it is missed."""
    pool = records.pool
    if pool.type is not PoolType.MACHINES:
        return False
    if pool.kind == keys.NO_OWNER_KIND:
        # Each was made by hand, and stands for itself. Only a member of etcd needs the others.
        return any(each.runs_control_plane and not each.node for each in records.machines)
    return records.owner is None or records.owner.desired is None


def etcd_members(records: PoolRecords) -> int:
    """How many members the external etcd of these Machines has. Zero if they are none, or it is not known."""
    pool, owner, control = records.pool, records.owner, records.control_plane
    if pool.type is not PoolType.MACHINES or pool.kind == keys.NO_OWNER_KIND:
        return 0
    if owner and owner.etcd_members:
        # A list of members lags both ways while the etcd is resized.
        return min(owner.etcd_members, pool.desired or 0)
    in_etcd = any(keys.ETCD_LABEL in each.meta.labels for each in records.machines)
    return min(control.etcd_endpoints, pool.desired or 0) if control and in_etcd else 0


def hides_fault(records: PoolRecords, code: str) -> bool:
    """Whether a fault of this code would show only in the Machines' owner, which cannot be read."""
    if records.owner or records.pool.kind == keys.NO_OWNER_KIND or not is_size_unknown(records):
        return False
    return code == "etcd-unhealthy" or (code in ("quorum-lost", "too-few") and not etcd_members(records))

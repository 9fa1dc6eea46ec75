"""The size of a pool that the cloud autoscales, where its provider never updates its replicas."""

from msgspec.structs import replace

from topology.graph.joined import PoolRecords


def with_cloud_size(records: PoolRecords) -> PoolRecords:
    """Such a pool's replicas were only its first size. It wants what the cloud runs, within its minimum."""
    pool, infra = records.pool, records.infra_pool
    if not (infra and infra.cloud_autoscales and pool.provisioned) or pool.replicas_managed_by is not None:
        return records
    least = min(pool.desired or 0, (infra.bounds.min if infra.bounds else 0) or 0)
    size = max(len(records.provider_ids), least)
    if size == pool.desired:
        return records
    # Whoever wrote the replicas did not choose this size.
    writers = (
        replace(each, fields=tuple(f for f in each.fields if f != "replicas")) for each in pool.writers
    )
    return replace(records, pool=replace(pool, desired=size, writers=tuple(writers)))

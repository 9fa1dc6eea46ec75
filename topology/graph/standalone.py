"""Makes pools of the MachineSets and Machines that belong to no other pool."""

from topology.graph.lookup import POOL_LABELS, Lookup, standalone_key
from topology.records import (
    BaseRecord,
    ClusterKey,
    Machine,
    MachineSet,
    Meta,
    Pool,
    PoolKey,
    PoolType,
    Ref,
    Template,
    keys,
)


def standalone_pool(lookup: Lookup, key: PoolKey) -> Pool | None:
    members = standalone_members(lookup, key)
    machines = [each for each in members if isinstance(each, Machine)]
    if machines:
        return _pool_of(machines, key)
    return next((each.as_pool for each in members if isinstance(each, MachineSet)), None)


def standalone_members(lookup: Lookup, key: PoolKey) -> list[BaseRecord]:
    """The one MachineSet, or the Machines, that make this pool."""
    return _unclaimed(lookup, lookup.all(BaseRecord, "standalone", key))


def standalone_pools_of(lookup: Lookup, cluster: ClusterKey) -> list[Pool]:
    found = {standalone_key(each) for each in lookup.all(BaseRecord, "standalone in", *cluster)}
    pools = (standalone_pool(lookup, key) for key in found if key and not lookup.all(Pool, "pool", key))
    return [pool for pool in pools if pool and pool.cluster_key == cluster]


def _unclaimed(lookup: Lookup, records: list[BaseRecord]) -> list[BaseRecord]:
    """An object with no owner yet belongs to the pool that its label names, if that pool exists."""

    def claimed(record: BaseRecord) -> bool:
        labels = record.meta.labels
        return all(owner.kind == "Cluster" for owner in record.meta.owners) and any(
            pool.meta.cluster == record.meta.cluster
            for label in POOL_LABELS.values()
            if label in labels
            for pool in lookup.all(Pool, "named by", label, record.namespace, labels[label])
        )

    return sorted((each for each in records if not claimed(each)), key=lambda each: each.name)


def _pool_of(machines: list[Machine], key: PoolKey) -> Pool:
    """No object holds a desired count, so use the number of machines that are not being deleted."""
    first = machines[0]
    owner = next((each for each in first.meta.owners if each.kind.lower() == key.kind), None)
    staying = [each for each in machines if not each.deleting]
    versions = {each.version for each in staying}
    return Pool(
        meta=Meta(
            Ref("", owner.kind if owner else keys.NO_OWNER_KIND, key.namespace, key.name),
            uid=owner.uid if owner else f"machines-of-{key.namespace}-{key.name}"[:64],
            created=min(filter(None, (each.meta.created for each in machines)), default=None),
            cluster=first.meta.cluster,
            labels={keys.CLUSTER_LABEL: first.meta.cluster},
        ),
        type=PoolType.MACHINES,
        desired=len(staying),
        template=Template(version=versions.pop() if len(versions) == 1 else ""),
    )

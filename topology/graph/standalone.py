"""Makes pools of the MachineSets and Machines that belong to no other pool."""

from datetime import datetime

from topology.graph.lookup import POOL_LABELS, Lookup, standalone_key
from topology.records import (
    NO_CLUSTER,
    BaseRecord,
    Cluster,
    ClusterKey,
    Machine,
    MachineOwner,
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
    owner = owner_of(lookup, key)
    if machines:
        return _pool_of(machines, key, _size(lookup, machines, key, owner), owner)
    if owner and owner.desired and owner.meta.cluster != NO_CLUSTER:
        meta = _meta(key, owner.kind, owner.uid, owner.meta.cluster, owner.meta.created, owner)
        return Pool(meta=meta, type=PoolType.MACHINES, desired=owner.desired)
    return next((each.as_pool for each in members if isinstance(each, MachineSet)), None)


def owner_of(lookup: Lookup, key: PoolKey) -> MachineOwner | None:
    return next(iter(lookup.all(MachineOwner, "standalone", key)), None)


def standalone_members(lookup: Lookup, key: PoolKey) -> list[BaseRecord]:
    """The one MachineSet, or the Machines and their owner, that make this pool."""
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


def _size(lookup: Lookup, machines: list[Machine], key: PoolKey, owner: MachineOwner | None) -> int:
    """The owner's count. Without it, the least that the pool can be meant to have."""
    if owner and owner.desired is not None:
        return owner.desired
    staying = sum(not each.deleting for each in machines)
    # An etcd's former members lose their owner, and are then deleted one by one.
    if key.kind == keys.NO_OWNER_KIND.lower() or keys.ETCD_LABEL not in machines[0].meta.labels:
        return staying
    cluster = lookup.one(Cluster, Ref(keys.CORE_GROUP, "Cluster", *machines[0].cluster_key))
    control = lookup.one(Pool, cluster.control_plane) if cluster else None
    return max(staying, control.etcd_endpoints if control else 0)


def _pool_of(machines: list[Machine], key: PoolKey, desired: int, owner: MachineOwner | None) -> Pool:
    first = machines[0]
    named = next((each for each in first.meta.owners if each.kind.lower() == key.kind), None)
    kind = named.kind if named else keys.NO_OWNER_KIND
    uid = named.uid if named else f"machines-of-{key.namespace}-{key.name}"[:64]
    created = min(filter(None, (each.meta.created for each in machines)), default=None)
    versions = {each.version for each in machines if not each.deleting}
    return Pool(
        meta=_meta(key, kind, uid, first.meta.cluster, created, owner),
        type=PoolType.MACHINES,
        desired=desired,
        template=Template(version=versions.pop() if len(versions) == 1 else ""),
    )


def _meta(
    key: PoolKey, kind: str, uid: str, cluster: str, created: datetime | None, owner: MachineOwner | None
) -> Meta:
    return Meta(
        Ref("", kind, key.namespace, key.name),
        uid=uid,
        created=created,
        deleted=owner.meta.deleted if owner else None,
        cluster=cluster,
        labels={keys.CLUSTER_LABEL: cluster},
    )

"""Who decides a pool's replicas."""

from typing import Literal

from msgspec import Struct

from topology.graph.joined import PoolRecords
from topology.records import (
    Bounds,
    Cluster,
    GitOps,
    InfraPool,
    Pool,
    PoolType,
    TopologyEntry,
    keys,
)
from topology.records.managers import LAST_APPLIED, is_by_hand


class ReplicaOwner(Struct, frozen=True):
    kind: Literal["pool", "topology", "autoscaler", "cloud", "gitops", "generator", "manager"]
    sentence: str
    name: str = ""
    bounds: Bounds | None = None


def replica_owners(records: PoolRecords) -> tuple[ReplicaOwner, ...]:
    """Never empty. The writer nearest to the pool comes first."""
    pool = records.pool
    if pool.type is PoolType.CONTROL_PLANE and pool.hosted and pool.desired is None:
        hosted = ReplicaOwner("cloud", "The provider runs and sizes this control plane.", records.provider)
        return tuple(filter(None, (hosted, generator(records))))
    if pool.type is PoolType.MACHINES:
        if pool.kind == keys.NO_OWNER_KIND:
            return (ReplicaOwner("pool", "Nothing does: these machines have no owner to replace them.", ""),)
        sentence = f"{pool.kind} {pool.name} does. Change it with the tool that made it."
        return (ReplicaOwner("pool", sentence, pool.name),)
    rules = (_cloud, _autoscaler, _topology, _sizer, generator, _gitops, _manager)
    found = tuple(filter(None, (rule(records) for rule in rules)))
    sentence = f"This {pool.kind} sets its own replicas, and nothing else is known to change them."
    return found or (ReplicaOwner("pool", sentence, pool.name),)


def bounds_of(records: PoolRecords) -> Bounds | None:
    """The minimum and maximum that count: those of whatever sizes the pool, or else its cloud group's."""
    if found := next(filter(None, (each.bounds for each in replica_owners(records))), None):
        return found
    infra, profile = records.infra_pool, records.profile
    # Where the cloud can autoscale, its bounds count only while it does.
    return infra.bounds if infra and profile and not profile.fields.cloud_autoscales else None


def _between(bounds: Bounds | None) -> str:
    return f", between {bounds.min or 0} and {bounds.max}" if bounds and bounds.max is not None else ""


def _cloud(records: PoolRecords) -> ReplicaOwner | None:
    infra, manager = records.infra_pool, records.pool.replicas_managed_by
    bounds = infra.bounds if infra else None
    if infra and infra.cloud_autoscales:
        title = infra.profile.title if infra.profile else "pool"
        sentence = f"The cloud autoscales this {title}{_between(bounds)}, whatever replicas says."
        return ReplicaOwner("cloud", sentence, records.provider, bounds)
    if manager is None:
        return None
    name = "" if manager in ("", "true") else manager
    who = f"An autoscaler outside Cluster API{f' ({name})' if name else ''}"
    sentence = f"{who} sizes this pool{_between(bounds)}. Replicas only follows it."
    return ReplicaOwner("cloud", sentence, name or records.provider, bounds)


def _autoscaler(records: PoolRecords) -> ReplicaOwner | None:
    bounds = records.pool.autoscaler
    if bounds is None:
        return None
    sentence = f"The cluster autoscaler sizes this pool{_between(bounds)}."
    return ReplicaOwner("autoscaler", sentence, "cluster autoscaler", bounds)


def _topology(records: PoolRecords) -> ReplicaOwner | None:
    entry, cluster = records.entry, records.pool.meta.cluster
    if entry is None or entry.replicas is None:
        return None
    where = f"its entry {entry.name}" if entry.name else "its control plane"
    sentence = (
        f"The topology of Cluster {cluster} sets {entry.replicas} in {where}, and undoes edits to the pool."
    )
    return ReplicaOwner("topology", sentence, cluster)


def _sizer(records: PoolRecords) -> ReplicaOwner | None:
    sizer = records.pool.sizer
    if sizer is None or sizer.source:
        return None
    return ReplicaOwner("autoscaler", f"{sizer.name} sizes this pool.", sizer.name)


def generator(records: PoolRecords) -> ReplicaOwner | None:
    """What generates the pool, or the Cluster whose topology does."""
    return generator_of(records.pool) or (generator_of(records.cluster) if records.entry else None)


def generator_of(record: Pool | Cluster | None) -> ReplicaOwner | None:
    if not (record and (sizer := record.sizer) and sizer.source):
        return None
    what = f"Cluster {record.name}" if isinstance(record, Cluster) else "this pool"
    sentence = f"{sizer.name} generates {what} from {sizer.source}, and may undo an edit {sizer.undoes}."
    return ReplicaOwner("generator", sentence, sizer.name)


def _manager(records: PoolRecords) -> ReplicaOwner | None:
    entry = records.entry
    if generator(records) or _sizer(records):
        return None
    if entry and entry.replicas is not None:
        return other_manager(records.cluster, _topology_field(entry))
    return other_manager(records.pool, "replicas")


def _topology_field(entry: TopologyEntry) -> str:
    return "replicas" if entry.type is PoolType.CONTROL_PLANE else "workers"


def other_manager(record: Pool | InfraPool | Cluster | None, *fields: str) -> ReplicaOwner | None:
    """A field manager of one of these fields that is neither known to be harmless nor its GitOps tool."""
    if record is None:
        return None
    for each in record.writers:
        owned = [field.replace("rollout_after", "rollout time") for field in fields if field in each.fields]
        if owned and each.foreign and not (record.gitops and record.gitops.is_manager(each.manager)):
            sentence = (
                f"The field manager “{each.manager}” has written the {owned[0]} "
                f"of {record.kind} {record.name}. If it is a controller, it may undo an edit."
            )
            return ReplicaOwner("manager", sentence, each.manager)
    return None


def _gitops(records: PoolRecords) -> ReplicaOwner | None:
    pool, cluster, entry = records.pool, records.cluster, records.entry
    if entry and cluster:
        applies = entry.replicas is not None and _applies(cluster, _topology_field(entry))
        return _tool(cluster.gitops, "the Cluster's topology") if applies else None
    applies = _applies(pool, "replicas")
    # A manifest for an autoscaled pool normally leaves replicas out: claim it only on evidence.
    if not pool.writers and (pool.autoscaler or pool.replicas_managed_by is not None):
        applies = False
    return _tool(pool.gitops, "this pool's replicas") if applies else None


def _applies(record: Pool | Cluster, field: str) -> bool:
    """Whether a tool sets replicas.

    A manual edit takes over the field until the next sync, so assume that it does.
    """
    tool, writers = record.gitops, record.writers
    tools = [
        each for each in writers if each.manager == LAST_APPLIED or (tool and tool.is_manager(each.manager))
    ]
    by_hand = [each for each in writers if is_by_hand(each.manager)]
    return not tools or any(field in each.fields for each in tools + by_hand)


def _tool(gitops: GitOps | None, what: str) -> ReplicaOwner | None:
    return ReplicaOwner("gitops", gitops.applies(what), gitops.title) if gitops else None

"""Which pools a topology's upgrade reaches, and what holds it before it starts."""

from pools.actions.planning.actions import upgrade
from pools.actions.planning.situation import ClusterSituation, PoolSituation
from topology.records import Cluster, PoolType, Topology, keys


def is_deferred(pool: PoolSituation, topology: Topology) -> bool:
    entry = pool.records.entry
    return entry is not None and (
        entry.deferred
        or any(
            each.holds_sequence
            for each in topology.entries
            if each.type is entry.type and each.index <= entry.index
        )
    )


def following_pools(situation: ClusterSituation) -> list[PoolSituation]:
    topology = situation.cluster.topology
    return [
        each
        for each in situation.pools
        if topology and each.records.entry and not is_deferred(each, topology)
    ]


def stays_as_it_is(pool: PoolSituation, version: str) -> bool:
    """The control plane's guards count even so, since the workers wait for it."""
    return upgrade.ignores_patch(pool.records, version) and pool.pool.type is not PoolType.CONTROL_PLANE


def hook_annotations(cluster: Cluster) -> list[str]:
    return sorted(key for key in cluster.meta.annotations if key.startswith(keys.BEFORE_UPGRADE_HOOK))

"""The labels that a pool or a cluster has now, by which a notification finds its team."""

from contextlib import suppress

from redis import RedisError

from pools.fleet.connections import mirror
from pools.status.summary import ClusterSummary, PoolSummary
from topology.records import ClusterKey, PoolKey


def current_labels(management: str, holder: PoolKey | ClusterKey) -> dict[str, str] | None:
    """None if the mirror does not have it, or cannot be read."""
    with suppress(RedisError):
        if isinstance(holder, PoolKey):
            if pool := mirror().pool_summary(management, holder, PoolSummary):
                return pool[1].labels
        elif cluster := mirror().cluster(management, holder, PoolSummary, ClusterSummary):
            return cluster.summary.labels
    return None

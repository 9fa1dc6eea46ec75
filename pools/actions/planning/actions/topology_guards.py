"""The guards of a change to a whole topology: those of its Cluster, and of each pool that it reaches."""

from collections.abc import Iterator

from msgspec.structs import replace

from pools.actions.planning.action import Effect
from pools.actions.planning.guards import state
from pools.actions.planning.guards.codes import Code, block
from pools.actions.planning.guards.table import blocking, shared_guards
from pools.actions.planning.plan import Guard
from pools.actions.planning.situation import ClusterSituation, PoolSituation
from pools.status.state.pauses import cluster_pauses
from topology.records import PoolType

# A pool that cannot follow delays only itself, so most pool-level blocks are only warnings here.
_BLOCKS_THE_CLUSTER = {Code.FROZEN, Code.QUORUM, Code.CONTROL_PLANE_SIZE}
_CHECKED_FOR_THE_CLUSTER = {Code.UPGRADE_PENDING, Code.GITOPS, Code.GENERATED, Code.OTHER_WRITER}


def of_cluster(situation: ClusterSituation) -> Iterator[Guard]:
    cluster = situation.cluster
    yield from blocking(state.being_deleted(cluster), state.freeze_on(cluster, now=situation.now))
    for pause in cluster_pauses(cluster):
        yield block(Code.PAUSED, pause.sentence, f"Resume {cluster.name} first.", offer="resume")


def of_its_pool(situation: PoolSituation, effect: Effect) -> Iterator[Guard]:
    pool = situation.pool
    for guard in shared_guards(situation, effect):
        if guard.code not in _CHECKED_FOR_THE_CLUSTER:
            holds_all = guard.code in _BLOCKS_THE_CLUSTER or pool.type is PoolType.CONTROL_PLANE
            level = guard.level if holds_all else "warn"
            yield replace(guard, level=level, message=f"{pool.name}: {guard.message}")

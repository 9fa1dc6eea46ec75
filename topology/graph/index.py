"""Holds one management cluster's records, and knows which pools and clusters each change touches."""

from collections.abc import Hashable, Iterable

from topology.graph.join import join_cluster, join_pool, pools_of
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.graph.lookup import Lookup, standalone_key
from topology.graph.standalone import standalone_pool
from topology.records import (
    NO_CLUSTER,
    BaseRecord,
    Cluster,
    ClusterKey,
    InfraMachine,
    InfraPool,
    Machine,
    MachineSet,
    Pool,
    PoolKey,
    Record,
    Ref,
    Unreadable,
)

_MAKES_A_CLUSTER = Cluster | Pool | MachineSet | Machine | InfraMachine | InfraPool | Unreadable


class Index:
    """Caches each join until a record that it looked up changes. Not thread-safe."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._lookup = Lookup()
        self._pools: dict[PoolKey, PoolRecords] = {}
        self._asked: dict[PoolKey | ClusterKey, set[Hashable]] = {}
        self._askers: dict[Hashable, set[PoolKey | ClusterKey]] = {}
        self._changed_pools: set[PoolKey] = set()
        self._changed_clusters: set[ClusterKey] = set()
        for record in records:
            self.put(record)

    def get(self, ref: Ref) -> Record | None:
        return self._lookup.by_ref.get(ref)

    def records(self) -> Iterable[Record]:
        return self._lookup.by_ref.values()

    def pool_keys(self) -> list[PoolKey]:
        read = [record.key for record in self.records() if isinstance(record, Pool)]
        standalone = set(filter(None, map(standalone_key, self.records()))).difference(read)
        return [*read, *filter(self.pool, sorted(standalone))]

    def cluster_keys(self) -> list[ClusterKey]:
        """Includes names that only orphaned objects refer to; `cluster` returns None if there is nothing to
        show.
        """
        return sorted(
            {record.cluster_key for record in self.records() if isinstance(record, _MAKES_A_CLUSTER)}
        )

    def put(self, record: Record) -> None:
        old = self.get(record.meta.ref)
        if old != record:
            self._note(self._lookup.put(record), old, record)

    def remove(self, ref: Ref) -> None:
        old = self.get(ref)
        self._note(self._lookup.remove(ref), old)

    def take_changed(self) -> tuple[set[PoolKey], set[ClusterKey]]:
        """The keys that may have changed or been deleted since the last call.

        Call `pool()` or `cluster()` on each key, or later changes are not reported.
        """
        changed = self._changed_pools, self._changed_clusters
        self._changed_pools, self._changed_clusters = set(), set()
        return changed

    def pool(self, key: PoolKey) -> PoolRecords | None:
        if key not in self._pools:
            self._lookup.asked = set()
            found = self._lookup.all(Pool, "pool", key)
            pool = found[0] if found else standalone_pool(self._lookup, key)
            if pool is None:
                # Objects that joined a pool only by label become standalone when that pool is deleted.
                could_be = self._lookup.all(BaseRecord, "standalone", key)
                self._remember(key, self._lookup.asked if could_be else set())
                return None
            self._pools[key] = join_pool(self._lookup, pool)
            self._remember(key, self._lookup.asked)
        return self._pools[key]

    def cluster(self, key: ClusterKey) -> ClusterRecords | None:
        asked = self._lookup.asked = set()
        pools = [self.pool(pool.key) for pool in pools_of(self._lookup, key)]
        self._lookup.asked = asked
        joined = join_cluster(self._lookup, key, [pool for pool in pools if pool])
        # An object with no cluster name becomes an orphan when the last reference to it is removed.
        self._remember(key, asked if joined or key.name == NO_CLUSTER else set())
        self._lookup.asked = set()
        return joined

    def _remember(self, asker: PoolKey | ClusterKey, asked: set[Hashable]) -> None:
        before = self._asked.pop(asker, set())
        for key in before - asked:
            self._askers[key].discard(asker)
            if not self._askers[key]:
                del self._askers[key]
        for key in asked - before:
            self._askers.setdefault(key, set()).add(asker)
        if asked:
            self._asked[asker] = set(asked)

    def _note(self, touched: list[Hashable], *versions: Record | None) -> None:
        for record in versions:
            if isinstance(record, _MAKES_A_CLUSTER):
                self._changed_clusters.add(record.cluster_key)
            if isinstance(record, Pool):
                self._pool_changed(record.key)
            elif record and (standalone := standalone_key(record)):
                self._pool_changed(standalone)
        if not self._askers:
            return
        for key in touched:
            for asker in self._askers.get(key, ()):
                if isinstance(asker, PoolKey):
                    self._pool_changed(asker)
                else:
                    self._changed_clusters.add(asker)

    def _pool_changed(self, key: PoolKey) -> None:
        self._changed_pools.add(key)
        if stale := self._pools.pop(key, None):
            self._changed_clusters.add(stale.pool.cluster_key)
            if stale.cluster:
                self._changed_clusters.add(stale.cluster.cluster_key)

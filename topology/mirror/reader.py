"""What pages and the API read. A call is one Redis round trip or two, however large the fleet.

If Redis cannot be reached, RedisError is raised: an error is safer than showing an empty fleet.
"""

import time
from collections.abc import Collection, Sequence
from typing import Any, Generic, TypeVar

import msgspec
from redis import Redis
from redis.client import Pipeline

from topology.graph.joined import ClusterRecords, PoolRecords
from topology.mirror.copies import Holders, Joined, Slot, Tables
from topology.mirror.keys import Holder, Keys, Table, holder_named, name_of, place
from topology.mirror.packing import unpack
from topology.mirror.refusals import write_refusal
from topology.mirror.status import ManagementStatus, judge
from topology.records import ClusterClass, ClusterKey, PoolKey

# For this long, a management cluster that is missing from Redis is assumed to be starting.
WAIT_FOR_WORKER = 15.0

_METAS = """
local replies = {redis.call('TIME')}
for at, meta in ipairs(KEYS) do replies[at + 1] = redis.call('HGETALL', meta) end
return replies
"""
# One argument and one reply, because each costs more in Python than it does in Redis.
_LATEST = """
local latest = '0'
for name in string.gmatch(ARGV[1], '%S+') do
    local revision = redis.call('HGET', KEYS[1], name)
    if revision and tonumber(revision) > tonumber(latest) then latest = revision end
end
return latest
"""

P = TypeVar("P")
C = TypeVar("C")


class Summaries(msgspec.Struct, Generic[P, C], frozen=True):
    """In key order. The dicts are shared between requests: do not change them."""

    status: ManagementStatus
    pools: dict[PoolKey, P]
    clusters: dict[ClusterKey, C]


class PoolData(msgspec.Struct, Generic[P], frozen=True):
    status: ManagementStatus
    summary: P
    revision: str
    """Changes when what is shown of the pool does, and not with the status."""
    records: PoolRecords
    buckets: list[bytes]
    """As JSON."""


class ClusterData(msgspec.Struct, Generic[P, C], frozen=True):
    status: ManagementStatus
    summary: C
    revision: str
    """Of the cluster alone. Each pool has its own."""
    records: ClusterRecords
    pools: tuple[PoolData[P], ...]
    """In the order of `records.pools`."""


class MirrorReader:
    """Share one between a process's threads: it keeps what it has decoded. It applies no user's scope."""

    def __init__(self, redis: Redis, managements: Sequence[str]) -> None:
        self.managements = tuple(managements)
        self._redis = redis
        self._tables = Tables()
        self._holders = Holders()
        self._missing_since: dict[str, float] = {}

    def statuses(self) -> list[ManagementStatus]:
        return self._execute(self._redis.pipeline(), self.managements)[0]

    def status(self, management: str) -> ManagementStatus | None:
        """When a lookup returns None, the status says whether the object is absent or the data is missing."""
        if management not in self.managements:
            return None
        return self._execute(self._redis.pipeline(), [management])[0][0]

    def revision_in(
        self, management: str, namespaces: Collection[str], clusters: Collection[ClusterKey] = ()
    ) -> int:
        """As a status's revision, but changes elsewhere leave it as it is."""
        keys = Keys(management)
        found: Any = self._redis.hmget(keys.revisions, list(namespaces)) if namespaces else []
        if clusters:
            found.append(
                self._redis.eval(_LATEST, 1, keys.cluster_revisions, " ".join(map(name_of, clusters)))
            )
        return max((int(each or 0) for each in found), default=0)

    def summaries(self, pool_type: type[P], cluster_type: type[C] | None = None) -> list[Summaries[P, C]]:
        """One per management cluster, with data or not. Clusters come only if their type is given."""
        tables: dict[Table, type] = {"pools": pool_type}
        if cluster_type:
            tables["clusters"] = cluster_type
        return [
            Summaries(status, rows["pools"], rows.get("clusters", {})) for status, rows in self._read(tables)
        ]

    def clusters(self, cluster_type: type[C]) -> list[tuple[ManagementStatus, dict[ClusterKey, C]]]:
        """As `summaries`, without the pools."""
        return [(status, tables["clusters"]) for status, tables in self._read({"clusters": cluster_type})]

    def machines(self, rows_type: type[P]) -> list[tuple[ManagementStatus, dict[Holder, tuple[P, ...]]]]:
        """For each management cluster, the buckets of each pool and cluster. Do not change them."""
        return [(status, tables["machines"]) for status, tables in self._read({"machines": rows_type})]

    def machines_and_clusters(
        self, rows_type: type[P], cluster_type: type[C]
    ) -> list[tuple[ManagementStatus, dict[Holder, tuple[P, ...]], dict[ClusterKey, C]]]:
        """As `machines`, with the clusters' summaries of the same moment."""
        found = self._read({"machines": rows_type, "clusters": cluster_type})
        return [(status, tables["machines"], tables["clusters"]) for status, tables in found]

    def pool(self, management: str, key: PoolKey, summary_type: type[P]) -> PoolData[P] | None:
        status, (found,) = self._read_holders(management, [PoolKey(*key)])
        return _pool_data(status, found, summary_type) if status and found else None

    def pool_summary(
        self, management: str, key: PoolKey, summary_type: type[P]
    ) -> tuple[ManagementStatus, P] | None:
        """The status and `PoolData.summary`, with no record fetched."""
        if management not in self.managements:
            return None
        pipeline = self._redis.pipeline()
        pipeline.hget(Keys(management).table("pools"), name_of(key))
        (status,), (summary,) = self._execute(pipeline, [management])
        return (status, msgspec.json.decode(summary, type=summary_type)) if summary else None

    def cluster(
        self, management: str, key: ClusterKey, pool_type: type[P], cluster_type: type[C]
    ) -> ClusterData[P, C] | None:
        status, (found,) = self._read_holders(management, [ClusterKey(*key)])
        if not (status and found and isinstance(found.records, ClusterRecords)):
            return None
        _, pools = self._read_holders(management, [pool.key for pool in found.records.pools])
        return ClusterData(
            status,
            msgspec.json.decode(found.summary, type=cluster_type),
            found.digests.shown,
            found.records,
            tuple(_pool_data(status, pool, pool_type) for pool in pools if pool),
        )

    def locate(self, management: str, namespace: str, kind: str, name: str) -> PoolKey | ClusterKey | None:
        """The pool that holds an object, or its cluster if it is shared or an orphan.

        The kind is case-insensitive.
        """
        if management not in self.managements:
            return None
        found: Any = self._redis.hget(Keys(management).places, place(namespace, kind, name))
        return holder_named(found.decode()) if found else None

    def classes(self, management: str) -> list[ClusterClass]:
        values: Any = self._redis.hvals(Keys(management).classes) if management in self.managements else []
        classes = [record for record in map(unpack, values) if isinstance(record, ClusterClass)]
        return sorted(classes, key=lambda record: record.ref)

    def _read(self, shapes: dict[Table, type]) -> list[tuple[ManagementStatus, dict[Table, dict[Any, Any]]]]:
        slots = [(name, *each) for name in self.managements for each in shapes.items()]
        whole: set[Slot] = set()
        while True:
            pipeline = self._redis.pipeline()
            finish = self._tables.read(pipeline, slots, whole)
            statuses, replies = self._execute(pipeline, self.managements)
            found = finish(replies)
            if not (unread := {slot for slot, each in zip(slots, found, strict=True) if each is None}):
                break
            whole |= unread
        rows = filter(None, found)
        return [(status, {table: next(rows).by_holder for table in shapes}) for status in statuses]

    def _read_holders(
        self, management: str, holders: Sequence[Holder]
    ) -> tuple[ManagementStatus | None, list[Joined | None]]:
        if management not in self.managements:
            return None, [None for _ in holders]
        pipeline = self._redis.pipeline()
        reads = [self._holders.read(pipeline, Keys(management), holder) for holder in holders]
        (status,), replies = self._execute(pipeline, [management])
        return status, [finish(reply) for finish, reply in zip(reads, replies, strict=True)]

    def _execute(self, pipeline: Pipeline, names: Sequence[str]) -> tuple[list[ManagementStatus], list[Any]]:
        """The pipeline's replies, with statuses from the same transaction, so that the two agree."""
        pipeline.eval(_METAS, len(names), *(Keys(name).meta for name in names))
        *replies, ((seconds, microseconds), *pairs) = pipeline.execute()
        now = int(seconds) + int(microseconds) / 1e6
        metas = zip(names, (dict(zip(each[::2], each[1::2], strict=True)) for each in pairs), strict=True)
        statuses = [judge(name, meta, now, awaited=self._awaited(name, meta)) for name, meta in metas]
        return self._with_refusal(statuses), replies

    def _with_refusal(self, statuses: list[ManagementStatus]) -> list[ManagementStatus]:
        """A worker whose writes Redis refuses looks stopped, and cannot say why. This costs a round trip."""
        if all(status.state == "live" for status in statuses) or not (refusal := write_refusal(self._redis)):
            return statuses
        return [
            status if status.state == "live" else msgspec.structs.replace(status, message=refusal)
            for status in statuses
        ]

    def _awaited(self, name: str, meta: dict[bytes, bytes]) -> bool:
        if b"report" in meta:
            self._missing_since.pop(name, None)
            return False
        return time.monotonic() - self._missing_since.setdefault(name, time.monotonic()) < WAIT_FOR_WORKER


def _pool_data(status: ManagementStatus, found: Joined, summary_type: type[P]) -> PoolData[P]:
    assert isinstance(found.records, PoolRecords)
    return PoolData(
        status,
        msgspec.json.decode(found.summary, type=summary_type),
        found.digests.shown,
        found.records,
        found.buckets,
    )

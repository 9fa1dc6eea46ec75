"""The event that the mirror publishes after each commit to Redis, listing what changed."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct

from topology.graph.joined import ClusterRecords, PoolRecords
from topology.mirror.status import Report
from topology.records import ClusterKey, PoolKey

Records = TypeVar("Records", PoolRecords, ClusterRecords)


class Snapshot(Struct, Generic[Records], frozen=True):
    records: Records
    summary: Any  # the result of the writer's summary function, or None if that raised


class Transition(Struct, Generic[Records], frozen=True):
    before: Snapshot[Records] | None  # None if it is new to this writer, as all are in its first commit
    after: Snapshot[Records] | None  # None if it is gone


class Commit(Struct, frozen=True, kw_only=True):
    """Published on every tick, even if nothing changed or nothing could be committed."""

    at: datetime
    live: bool  # False while the records may be out of date, or Redis is unreachable
    pools: dict[PoolKey, Transition[PoolRecords]] = {}  # those whose records or summary changed
    clusters: dict[ClusterKey, Transition[ClusterRecords]] = {}
    rechecked: dict[PoolKey, Snapshot[PoolRecords]] = {}  # summarised again as time passed, with no change
    report: Report = Report()  # says which kinds and namespaces cannot be read


# Called on the writer's thread, so it must never wait for SQL or the network.
Listener = Callable[[Commit], None]

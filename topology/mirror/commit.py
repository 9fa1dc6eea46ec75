"""What the writer makes of each pool and cluster, and the event that lists what a commit changed."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct

from topology.graph.joined import ClusterRecords, PoolRecords
from topology.mirror.status import Report
from topology.records import ClusterKey, PoolKey

Records = TypeVar("Records", PoolRecords, ClusterRecords)


class Snapshot(Struct, Generic[Records], frozen=True):
    """A pool or a cluster, judged. Redis gets its records, its summary and its buckets."""

    records: Records
    summary: Any  # None if judging it raised
    buckets: tuple[Any, ...] = ()  # of rows; one that is unchanged must be the same object as before
    status: Any = None  # for listeners, and for the next judgement
    changes_at: float = math.inf  # when to judge it again though no record has changed
    faults: tuple[Any, ...] = ()  # for listeners
    memory: Any = None  # for the next judgement only


# Takes the records, the time, whether the data is live, and the last snapshot. It must change nothing,
# since a commit may fail and be tried again.
Judge = Callable[[Any, datetime, bool, Snapshot[Any] | None], Snapshot[Any]]


class Transition(Struct, Generic[Records], frozen=True):
    before: Snapshot[Records] | None  # None if it is new to this writer, as all are in its first commit
    after: Snapshot[Records] | None  # None if it is gone


class Commit(Struct, frozen=True, kw_only=True):
    """Published on every tick, even if nothing changed or nothing could be committed."""

    at: datetime
    live: bool  # False while the records may be out of date, or Redis is unreachable
    pools: dict[PoolKey, Transition[PoolRecords]] = {}  # those whose records, summary or rows changed
    clusters: dict[ClusterKey, Transition[ClusterRecords]] = {}
    rechecked: dict[PoolKey, Snapshot[PoolRecords]] = {}  # judged again, with no change
    report: Report = Report()  # says which kinds and namespaces cannot be read


# Called on the writer's thread, so it must never wait for SQL or the network.
Listener = Callable[[Commit], None]

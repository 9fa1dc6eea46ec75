"""A process's copy of `KnownCluster`: whose each stored row is, though a row has only its Cluster's name."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import msgspec

from pools.access.models import KnownCluster
from pools.access.plain_sql import select
from pools.access.roles import Scope

ClusterId = tuple[str, str, str]  # management cluster, namespace, name
Labels = dict[str, str]

_VERSION = "SELECT COUNT(*), SUM(stamp) FROM access_knowncluster"


class LabelledCluster(NamedTuple):
    pk: int  # of its `KnownCluster`
    id: ClusterId
    uid: str
    labels: Labels
    gone: bool
    since: datetime
    until: datetime | None


class ClusterSet:
    """Clusters that live or are gone, oldest first. Requests share it, so do not change it."""

    def __init__(self, clusters: Iterable[LabelledCluster] = ()) -> None:
        self.all = list(clusters)
        self._selections: dict[frozenset[Scope], ClusterSet] = {}

    def __len__(self) -> int:
        return len(self.all)

    def named(self, cluster: ClusterId, at: datetime | None = None) -> LabelledCluster | None:
        """The one that had this name at that time. With no time, the last to have it."""
        for each in reversed(self._by_name.get(cluster, ())):
            if at is None or (each.since <= at and (each.until is None or at < each.until)):
                return each
        return None

    def selected_by(self, scopes: frozenset[Scope]) -> "ClusterSet":
        if scopes not in self._selections:
            self._selections[scopes] = ClusterSet(
                cluster
                for cluster in self.all
                if any(each.reaches(*cluster.id[:2]) and each.selects(cluster.labels) for each in scopes)
            )
        return self._selections[scopes]

    @cached_property
    def joined_keys(self) -> str:
        return ",".join(str(each.pk) for each in self.all)

    @cached_property
    def _by_name(self) -> dict[ClusterId, list[LabelledCluster]]:
        found = defaultdict(list)
        for each in self.all:
            found[each.id].append(each)
        return found


class _Copy:
    def __init__(self) -> None:
        # Replaced together, so threads need no lock.
        self._last: tuple[object, ClusterSet] = None, ClusterSet()

    def read(self) -> ClusterSet:
        (known, clusters), version = self._last, select(_VERSION)
        if version != known:
            rows = sorted(KnownCluster.objects.all(), key=KnownCluster.turn)
            clusters = ClusterSet(map(_labelled, rows))
            self._last = [(len(rows), sum(row.stamp for row in rows) if rows else None)], clusters
        return clusters


def _labelled(row: KnownCluster) -> LabelledCluster:
    id, labels = (row.management, row.namespace, row.name), msgspec.json.decode(row.labels)
    return LabelledCluster(row.pk, id, row.uid, labels, row.gone_at is not None, row.since, row.until)


stored_clusters = _Copy().read

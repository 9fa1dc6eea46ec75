"""Judges selectors on the mirror, so that a relabelling counts at once even while SQL is not written."""

from functools import cached_property
from typing import Any

from msgspec.structs import replace
from redis import RedisError

from pools.access.cluster_labels import StoredLabels
from pools.access.known_clusters import ClusterId, ClusterSet, Labels
from pools.access.principal import Principal
from pools.fleet.connections import mirror
from pools.status.summary import ClusterSummary
from topology.records import ClusterKey


class MirroredLabels(StoredLabels):
    """SQL answers for a Cluster that is gone, and for all of them while Redis is down."""

    def of(self, cluster: ClusterId) -> Labels | None:
        if summary := self._summary(cluster):
            return summary.labels if summary.exists else None
        return super().of(cluster)

    @cached_property
    def known(self) -> ClusterSet:
        """Nearly always the stored set itself, which remembers what each selector matches."""
        found = []
        # A plain tuple finds a ClusterKey, and is made in a fifth of the time.
        mirrored: dict[str, dict[Any, ClusterSummary]] = self.mirrored or {}
        for stored in self._stored.all:
            summary = mirrored.get(stored.id[0], {}).get(stored.id[1:])
            if summary and summary.uid == stored.uid:
                found.append(
                    stored if summary.labels == stored.labels else stored._replace(labels=summary.labels)
                )
            # If SQL has not yet heard that its name is another's, it cannot tell their rows apart.
            elif stored.gone or not (summary and summary.exists):
                found.append(stored)
        return self._stored if found == self._stored.all else ClusterSet(found)

    def _summary(self, cluster: ClusterId) -> ClusterSummary | None:
        return (self.mirrored or {}).get(cluster[0], {}).get(ClusterKey(*cluster[1:]))

    @cached_property
    def mirrored(self) -> dict[str, dict[ClusterKey, ClusterSummary]] | None:
        """By management cluster. None without Redis."""
        try:
            return {status.name: found for status, found in mirror().clusters(ClusterSummary)}
        except RedisError:
            return None


def with_mirrored_labels(principal: Principal) -> Principal:
    """The mirror is read once, when a selector first needs it."""
    return replace(principal, clusters=MirroredLabels()) if principal.has_selector else principal

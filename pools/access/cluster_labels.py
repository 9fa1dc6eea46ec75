"""Where a principal learns a Cluster's own labels, on which its selectors are judged."""

from collections.abc import Mapping
from datetime import datetime
from functools import cached_property

from pools.access.known_clusters import ClusterId, ClusterSet, Labels, stored_clusters


class ClusterLabels:
    """Knows only the Clusters that it is given. No selector matches any other."""

    def __init__(self, given: Mapping[ClusterId, Labels] | None = None) -> None:
        self._given = given or {}

    def of(self, cluster: ClusterId) -> Labels | None:
        """The labels of the last Cluster to have this name. None if there is no such Cluster."""
        return self._given.get(cluster)

    @cached_property
    def known(self) -> ClusterSet:
        """Each Cluster that has a past in SQL, whether it lives or is gone."""
        return ClusterSet()

    # Two principals are the same whatever each has read of the fleet.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClusterLabels)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "ClusterLabels()"


class StoredLabels(ClusterLabels):
    """As the worker last stored them. They are read once, when a selector first needs them."""

    def of(self, cluster: ClusterId) -> Labels | None:
        found = self._stored.named(cluster)
        return found.labels if found else None

    @cached_property
    def known(self) -> ClusterSet:
        return self._stored

    @cached_property
    def _stored(self) -> ClusterSet:
        return stored_clusters()


class NamedAt(ClusterLabels):
    """A name stands for the Cluster that had it at one time. That Cluster is judged on its latest labels."""

    def __init__(self, latest: ClusterLabels, at: datetime) -> None:
        self._latest, self._at = latest, at

    def of(self, cluster: ClusterId) -> Labels | None:
        found = self.known.named(cluster, self._at)
        return found.labels if found else None

    @cached_property
    def known(self) -> ClusterSet:
        return self._latest.known

"""Where a principal learns a Cluster's own labels, on which its selectors are judged."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import msgspec

from pools.access.plain_sql import select

ClusterId = tuple[str, str, str]  # management cluster, namespace, name
Labels = dict[str, str]

# The one that lives comes last among those of its name.
_KNOWN = """
SELECT id, management, namespace, name, uid, labels, gone_at IS NOT NULL
FROM access_knowncluster ORDER BY gone_at IS NULL, gone_at, created_at
"""


class LabelledCluster(NamedTuple):
    pk: int  # of its `KnownCluster`
    id: ClusterId
    uid: str
    labels: Labels
    gone: bool


class ClusterLabels:
    """Knows only the Clusters that it is given. No selector matches any other."""

    def __init__(self, given: Mapping[ClusterId, Labels] | None = None) -> None:
        self._given = given or {}

    def of(self, cluster: ClusterId) -> Labels | None:
        """The labels of the last Cluster to have this name. None if there is no such Cluster."""
        return self._given.get(cluster)

    def known(self) -> list[LabelledCluster]:
        """Each Cluster that has a past in SQL, whether it lives or is gone."""
        return []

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
        return self._by_name.get(cluster)

    def known(self) -> list[LabelledCluster]:
        return self._stored

    @cached_property
    def _stored(self) -> list[LabelledCluster]:
        return [
            LabelledCluster(pk, (management, namespace, name), uid, msgspec.json.decode(labels), bool(gone))
            for pk, management, namespace, name, uid, labels, gone in select(_KNOWN)
        ]

    @cached_property
    def _by_name(self) -> dict[ClusterId, Labels]:
        return {each.id: each.labels for each in self._stored}

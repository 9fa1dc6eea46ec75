"""One management cluster's pools and clusters. A row stays the same object until what it shows changes."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from pools.access.principal import Principal
from pools.access.roles import Scope
from pools.access.selector import LabelSelector
from pools.fleet.contents import ClusterRow, PoolRow, as_shown, scoped, without_others_stopped
from pools.fleet.kept import kept
from pools.status.summary import ClusterSummary, PoolSummary
from topology.graph.differences import changed_keys
from topology.mirror.copies import with_changes
from topology.mirror.reader import Summaries
from topology.mirror.status import ManagementStatus
from topology.records import ClusterKey, PoolKey

_Key = TypeVar("_Key", bound=PoolKey | ClusterKey)
_Row = TypeVar("_Row")


class ManagementRows(NamedTuple):
    """In key order. The dicts are shared between requests: do not change them."""

    status: ManagementStatus
    pools: dict[PoolKey, PoolRow]
    clusters: dict[ClusterKey, ClusterRow]


def rows_of(found: Summaries[PoolSummary, ClusterSummary], principal: Principal) -> ManagementRows:
    status, name, live = found.status, found.status.name, found.status.state == "live"
    outage = None if live else (status.message, status.last_contact)
    pools = _converted(
        ("pools", name), found.pools, lambda _, each: PoolRow(name, as_shown(each, status), live), outage
    )
    clusters = _converted(
        ("clusters", name), found.clusters, lambda _, each: ClusterRow(name, each, live), live
    )
    labelled = labelled_in(name, found.clusters, principal)
    pools = in_scope("pools", pools, name, principal, labelled, lambda row: row.summary.cluster)
    clusters = in_scope("clusters", clusters, name, principal, labelled, lambda row: row.summary.name)
    status = scoped(status, principal)
    if principal.selectors_in(name):
        status = without_others_stopped(status, principal, pools.values())
    return ManagementRows(status, pools, clusters)


def selected(rows: ManagementRows, principal: Principal, selector: LabelSelector) -> dict[PoolKey, PoolRow]:
    if not selector:
        return rows.pools
    key = "selected", rows.status.name, principal.scopes, selector.tests
    return _converted(key, rows.pools, lambda _, row: row if selector.matches(row.labels) else None)


def labelled_in(
    management: str, clusters: dict[ClusterKey, ClusterSummary], principal: Principal
) -> frozenset[ClusterKey]:
    """The Clusters that the principal's selectors match."""
    found = [labelled_by(scope, management, clusters) for scope in principal.selectors_in(management)]
    return found[0] if len(found) == 1 else frozenset().union(*found)


def labelled_by(
    scope: Scope, management: str, clusters: dict[ClusterKey, ClusterSummary]
) -> frozenset[ClusterKey]:
    """The same object for as long as the same Clusters match."""

    def matches(key: ClusterKey) -> bool:
        summary = clusters.get(key)
        near = summary is not None and summary.exists and scope.reaches(management, key.namespace)
        return near and scope.selects(clusters[key].labels)

    with kept(("labelled", management, scope), _Labelled) as last:
        if flipped := [
            key for key in changed_keys(last.source, clusters) if matches(key) != (key in last.keys)
        ]:
            last.keys = last.keys.symmetric_difference(flipped)
        last.source = clusters
        return last.keys


def in_scope(
    table: str,
    rows: dict[_Key, _Row],
    management: str,
    principal: Principal,
    labelled: frozenset[ClusterKey],
    cluster_of: Callable[[_Row], str],
) -> dict[_Key, _Row]:
    """`labelled` is what `labelled_in` gives for the moment at which the rows were read."""
    if principal.can_see(management, ""):
        return rows
    whole = principal.namespaces_in(management)
    if not labelled:
        return {key: row for key, row in rows.items() if key.namespace in whole}

    def visible(key: _Key, row: _Row) -> _Row | None:
        return row if key.namespace in whole or (key.namespace, cluster_of(row)) in labelled else None

    return _converted(("in scope", table, management, principal.scopes), rows, visible, labelled)


class _Labelled:
    def __init__(self) -> None:
        self.source: dict[ClusterKey, ClusterSummary] = {}
        self.keys: frozenset[ClusterKey] = frozenset()

    def __len__(self) -> int:
        return len(self.keys)


class _Conversion:
    def __init__(self) -> None:
        self.source: dict[Any, Any] = {}
        self.result: dict[Any, Any] = {}
        self.given: object = None

    def __len__(self) -> int:
        return len(self.source)


def _converted(
    key: Hashable, source: dict[_Key, Any], convert: Callable[[_Key, Any], _Row | None], given: object = None
) -> dict[_Key, _Row]:
    """Each value converted, without those that give None. `given` is whatever else the result depends on."""
    with kept(key, _Conversion) as last:
        if last.given is not given and last.given != given:
            last.source, last.result, last.given = {}, {}, given
        changes = {
            each: row
            for each in changed_keys(last.source, source)
            if (row := convert(each, source[each]) if each in source else None) or each in last.result
        }
        last.source, last.result = source, with_changes(last.result, changes)
        return last.result

"""One management cluster's pools and clusters. A row stays the same object until what it shows changes."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from pools.access.principal import Principal
from pools.access.selector import LabelSelector
from pools.fleet.contents import ClusterRow, PoolRow, as_shown, scoped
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
        ("pools", name), found.pools, lambda each: PoolRow(name, as_shown(each, status), live), outage
    )
    clusters = _converted(("clusters", name), found.clusters, lambda each: ClusterRow(name, each, live), live)
    return ManagementRows(
        scoped(status, principal), in_scope(pools, name, principal), in_scope(clusters, name, principal)
    )


def selected(rows: ManagementRows, principal: Principal, selector: LabelSelector) -> dict[PoolKey, PoolRow]:
    if not selector:
        return rows.pools
    key = "selected", rows.status.name, principal.scopes, selector.tests
    return _converted(key, rows.pools, lambda row: row if selector.matches(row.labels) else None)


def in_scope(rows: dict[_Key, _Row], management: str, principal: Principal) -> dict[_Key, _Row]:
    if principal.can_see(management, ""):
        return rows
    visible = principal.namespaces_in(management)
    return {key: row for key, row in rows.items() if key.namespace in visible}


class _Conversion:
    def __init__(self) -> None:
        self.source: dict[Any, Any] = {}
        self.result: dict[Any, Any] = {}
        self.given: object = None

    def __len__(self) -> int:
        return len(self.source)


def _converted(
    key: Hashable, source: dict[_Key, Any], convert: Callable[[Any], _Row | None], given: object = None
) -> dict[_Key, _Row]:
    """Each value converted, without those that give None. `given` is whatever else the result depends on."""
    with kept(key, _Conversion) as last:
        if last.given != given:
            last.source, last.result, last.given = {}, {}, given
        changes = {
            each: row
            for each in changed_keys(last.source, source)
            if (row := convert(source[each]) if each in source else None) or each in last.result
        }
        last.source, last.result = source, with_changes(last.result, changes)
        return last.result

"""The fleet page's totals, menus and sorted list. Each takes in only the pools that have changed."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import cmp_to_key
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from pools.fleet import listing
from pools.fleet.contents import ClusterRow, PoolRow
from pools.fleet.hardware_search import uses_of
from pools.fleet.kept import kept
from pools.fleet.problems import PlaceKey, place_of
from pools.fleet.ready_totals import ReadyTotals, ready_totals
from pools.fleet.view import FleetView
from pools.status.health.findings import Health
from topology.graph.differences import changed_items
from topology.records import PoolKey

_descending = cmp_to_key(lambda one, other: int(one < other) - int(one > other))  # type: ignore[operator]


class Overview(NamedTuple):
    """Of the pools that pass every filter but health, so that each health's count is what it would list."""

    totals: dict[str, Any]
    troubled: dict[PlaceKey, PoolRow | ClusterRow]  # those pools, and their clusters, that have faults
    filtered: bool  # whether the filters left any pool out
    key: Hashable  # equal for the same scopes, selector and filters


def overview_of(view: FleetView, filters: Mapping[str, Any]) -> Overview:
    chosen = _chosen(filters, without="health")
    pools, clusters = sum(map(len, view.selected_pools.values())), view.fleet.clusters
    with _up_to_date(view, _Totals, chosen) as sums:
        if filtered := sums.healths.total() < pools:
            clusters = [row for row in clusters if sums.clusters.get(row.cluster_id)]
        healths, attention, rollouts = +sums.healths, +sums.attention, +sums.rollouts
        machines, troubled = sums.machines, sums.troubled.copy()
    for row in filter(attrgetter("summary.faults_digest"), clusters):
        troubled[place_of(row.management, row.summary)] = row
    totals = {
        "known": any(status.has_data for status in view.fleet.statuses),
        "clusters": sum(map(attrgetter("summary.exists"), clusters)),
        "healths": healths,
        "pools": healths.total(),
        "attention": attention.total(),
        "attention_by_health": [(health, attention[health]) for health in Health if attention[health]],
        "healthy": healths[Health.HEALTHY],
        "unverified": healths[Health.UNVERIFIED],
        "machines": machines,
        "rollouts": rollouts.total(),
        "stalled": rollouts["stalled"],
    }
    return Overview(totals, troubled, filtered, (view.principal.scopes, view.selector.tests, chosen))


def listed_pools(view: FleetView, filters: Mapping[str, Any], sort: str) -> list[PoolRow]:
    """As `listing.ordered(listing.select(view.fleet.pools, filters), sort)`."""
    with _up_to_date(view, _Order, _chosen(filters), sort, tuple(view.selected_pools)) as order:
        return order.rows.copy()


def facet_values(view: FleetView) -> dict[str, list[str]]:
    """For each of `listing.FACETS`, the values that pools have, in no order."""
    with _up_to_date(view, _Facets, ()) as facets:
        return {name: list(counts) for name, counts in facets.counts.items()}


def machines_left_on(view: FleetView, field: str, value: str) -> int:
    """How many machines run an image or an instance type that their pool does not ask for."""
    with _up_to_date(view, _Facets, ()) as facets:
        return facets.left_on.get((field, value.strip().lower()), 0)


_Filters = tuple[tuple[str, str], ...]


def _chosen(filters: Mapping[str, Any], without: str = "") -> _Filters:
    names = (name for name in (*listing.FACETS, "q") if name != without)
    return tuple((name, filters[name]) for name in names if filters.get(name))


class _Tally:
    """Something made from the pools that pass some filters, one pool at a time."""

    def __init__(self, filters: _Filters) -> None:
        self._filters = dict(filters)
        self._pools: dict[str, dict[PoolKey, PoolRow]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._pools.values()))

    def update(self, pools: dict[str, dict[PoolKey, PoolRow]]) -> None:
        for name in self._pools.keys() | pools.keys():
            before, after = self._pools.get(name, {}), pools.get(name, {})
            if before is not after:
                gone, come = changed_items(before.values(), after.values())
                for rows, step in ((gone, -1), (come, 1)):
                    for row in listing.select(rows, self._filters):
                        self.count(row, step)
        self._pools = pools

    def count(self, row: PoolRow, step: int) -> None:
        """`step` is 1 for a row that has come, and -1 for one that has gone."""
        raise NotImplementedError


_Kind = TypeVar("_Kind", bound=_Tally)


@contextmanager
def _up_to_date(view: FleetView, kind: Callable[..., _Kind], *arguments: Hashable) -> Iterator[_Kind]:
    pools = view.selected_pools
    with kept(
        (kind, view.principal.scopes, view.selector.tests, arguments), lambda: kind(*arguments)
    ) as tally:
        tally.update(pools)
        yield tally


def _add(counts: dict[Any, int], key: object, step: int) -> None:
    counts[key] = counts.get(key, 0) + step
    if not counts[key]:
        del counts[key]


class _Totals(_Tally):
    def __init__(self, filters: _Filters) -> None:
        super().__init__(filters)
        self.healths: Counter[Health] = Counter()
        self.attention: Counter[Health] = Counter()
        self.rollouts: Counter[str] = Counter()
        self.clusters: dict[tuple[str, str, str], int] = {}
        self.machines = ready_totals(())
        self.troubled: dict[PlaceKey, PoolRow | ClusterRow] = {}

    def count(self, row: PoolRow, step: int) -> None:
        summary = row.summary
        self.healths[summary.health] += step
        if summary.needs_attention:
            self.attention[summary.health] += step
        if summary.progress.under_way:
            self.rollouts[summary.progress.state] += step
        _add(self.clusters, row.cluster_id, step)
        parts = zip(self.machines, ready_totals([(summary, row.live)]), strict=True)
        self.machines = ReadyTotals(*[total + step * own for total, own in parts])
        if summary.faults_digest and step > 0:
            self.troubled[place_of(row.management, summary)] = row
        elif summary.faults_digest:
            del self.troubled[place_of(row.management, summary)]


class _Facets(_Tally):
    def __init__(self, filters: _Filters) -> None:
        super().__init__(filters)
        self.counts: dict[str, dict[str, int]] = {name: {} for name in listing.FACETS}
        self.left_on: dict[tuple[str, str], int] = {}

    def count(self, row: PoolRow, step: int) -> None:
        for name, facet in listing.FACETS.items():
            for value in facet(row):
                _add(self.counts[name], value, step)
        for field, value, machines in uses_of(row.summary):
            if machines:
                _add(self.left_on, (field, value.lower()), step * machines)


class _Order(_Tally):
    def __init__(self, filters: _Filters, sort: str, managements: tuple[str, ...]) -> None:
        super().__init__(filters)
        self._sort, self._managements = sort, managements
        self._ranks: list[Any] = []
        self.rows: list[PoolRow] = []

    def count(self, row: PoolRow, step: int) -> None:
        value = listing.SORTS[self._sort.removeprefix("-")](row)
        # Equal pools stay in the fleet's order, whichever way the sort runs.
        place = self._managements.index(row.management), row.summary.key
        rank = _descending(value) if self._sort.startswith("-") else value, place
        at = bisect_left(self._ranks, rank)
        if step > 0:
            self._ranks.insert(at, rank)
            self.rows.insert(at, row)
        else:
            del self._ranks[at], self.rows[at]

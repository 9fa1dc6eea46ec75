"""What is wrong now by the mirror, grouped as history has grouped it. History may lag behind."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from operator import itemgetter
from typing import Any, NamedTuple

from pools.fleet.contents import ClusterRow, PoolRow
from pools.fleet.kept import kept
from pools.fleet.overview import Overview
from pools.fleet.problems import PlaceKey, Reach, Sighting, place_order
from pools.fleet.view import FleetView
from pools.history.problems.current import controllers_in_view, digest_of_faults, sightings_in
from pools.history.problems.models import Fault
from pools.history.problems.open_faults import open_faults
from pools.history.problems.problem import Problem, ShownFault
from pools.status.health.faults import digest_of
from topology.graph.differences import changed_keys


class CurrentProblem(NamedTuple):
    reach: Reach
    # None if it has not been recorded. It holds only `open_faults`, so its start may be late.
    problem: Problem | None
    acknowledged: bool
    as_last_seen: bool


def current_problems(view: FleetView, overview: Overview) -> list[CurrentProblem]:
    """Of the same pools and clusters as the totals. The unacknowledged come first, and then the worst."""
    sources: dict[PlaceKey, _Source] = {**overview.troubled}
    for status in () if overview.filtered else view.fleet.statuses:
        for each in controllers_in_view(view, [status]):
            same = sources.setdefault(each.place, _Controllers([], status.state == "live"))
            assert isinstance(same, _Controllers)
            same.sightings.append(each)
    faults = open_faults(view)
    with kept((_Grouping, overview.key), _Grouping) as grouping:
        return grouping.update(sources, faults, view.now)


class _Controllers(NamedTuple):
    """Stopped controllers that share a name."""

    sightings: list[Sighting]
    live: bool


_Source = PoolRow | ClusterRow | _Controllers


class _Entry(NamedTuple):
    group: str  # its problem's ID, or its cause if it has no problem yet
    sighting: Sighting
    quiet: bool
    live: bool


def _entries(source: _Source, recorded: list[ShownFault]) -> Iterator[_Entry]:
    """One place's faults: history's if it has recorded what the mirror shows, and otherwise the mirror's."""
    if isinstance(source, _Controllers):
        found = [([each], digest_of([each.finding])) for each in source.sightings]
    else:
        found = [(sightings_in(source), source.summary.faults_digest)]
    for sightings, digest in found:
        if sightings and digest_of_faults(recorded) == digest:
            for each in recorded:
                yield _Entry(each.row.problem, each.sighting, each.is_quiet, source.live)
        else:
            by_cause = {each.sighting.cause: each.row.problem for each in recorded}
            for seen in sightings:
                yield _Entry(by_cause.get(seen.cause, seen.cause), seen, False, source.live)


class _Grouping:
    """A changed fault or row changes its place's entries, and those change the groups that they are in."""

    def __init__(self) -> None:
        self._sources: dict[PlaceKey, _Source] = {}
        self._rows: dict[int, Fault] = {}
        self._faults: dict[int, ShownFault] = {}
        self._at_place: _Nested = defaultdict(dict)  # place -> ID -> fault
        self._in_problem: _Nested = defaultdict(dict)  # problem -> ID -> fault
        self._groups_of: dict[PlaceKey, set[str]] = {}
        self._entries: _Nested = defaultdict(dict)  # group -> place -> entries
        self._ranked: dict[str, tuple[Any, CurrentProblem]] = {}

    def __len__(self) -> int:
        return len(self._sources) + len(self._rows)

    def update(
        self, sources: dict[PlaceKey, _Source], rows: dict[int, Fault], now: datetime
    ) -> list[CurrentProblem]:
        places, groups = changed_keys(self._sources, sources), set[str]()
        # A silence ends with no change to its row.
        silenced = (each for each in self._faults.values() if each.row.silenced_until)
        ended = {each.row.id for each in silenced if each.is_quiet != ShownFault(each.row, now).is_quiet}
        for id in changed_keys(self._rows, rows) | ended:
            for fault in self._replace_fault(id, rows.get(id), now):
                places.add(fault.row.sighting.place)
                groups.add(fault.row.problem)
        self._sources, self._rows = sources, rows
        for place in places:
            groups |= self._replace_entries(place)
        for group in groups:
            self._rank(group, now)
        return list(map(itemgetter(1), sorted(self._ranked.values(), key=itemgetter(0))))

    def _replace_fault(self, id: int, row: Fault | None, now: datetime) -> Iterator[ShownFault]:
        """Gives the fault as it was, and as it is."""
        if old := self._faults.pop(id, None):
            _remove(self._at_place, old.row.sighting.place, id)
            _remove(self._in_problem, old.row.problem, id)
            yield old
        if row:
            new = self._faults[id] = ShownFault(row, now)
            self._at_place[row.sighting.place][id] = self._in_problem[row.problem][id] = new
            yield new

    def _replace_entries(self, place: PlaceKey) -> set[str]:
        """Gives the groups that the place was in, and is in."""
        before = self._groups_of.pop(place, set())
        for group in before:
            _remove(self._entries, group, place)
        if place in self._sources:
            here = self._at_place.get(place, {}).values()
            recorded = [each for each in here if not (each.closed_at or each.row.out_of_sight)]
            for entry in _entries(self._sources[place], sorted(recorded, key=lambda each: each.row.id)):
                self._entries[entry.group].setdefault(place, []).append(entry)
                self._groups_of.setdefault(place, set()).add(entry.group)
        return before | self._groups_of.get(place, set())

    def _rank(self, group: str, now: datetime) -> None:
        self._ranked.pop(group, None)
        if entries := [each for _, here in sorted(self._entries.get(group, {}).items()) for each in here]:
            faults = list(self._in_problem.get(group, {}).values())
            found = CurrentProblem(
                Reach(each.sighting for each in entries),
                Problem(faults, now, min(each.row.opened_at for each in faults)) if faults else None,
                acknowledged=all(each.quiet for each in entries),
                as_last_seen=not any(each.live for each in entries),
            )
            rank = found.acknowledged, *found.reach.urgency, *place_order(found.reach.lead), group
            self._ranked[group] = rank, found


_Nested = dict[Any, dict[Any, Any]]


def _remove(nested: _Nested, outer: object, inner: object) -> None:
    del nested[outer][inner]
    if not nested[outer]:
        del nested[outer]

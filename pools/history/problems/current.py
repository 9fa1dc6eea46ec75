"""Sets the recorded problems beside what the mirror shows now, which history may not have recorded yet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pools.fleet.contents import STALE, Fleet
from pools.fleet.problems import Reach, Sighting, controller_sightings, sightings_of
from pools.fleet.view import FleetView
from pools.history.problems.problem import Problem, ShownFault
from pools.status.health.faults import digest_of, faults_among


class CurrentProblem(NamedTuple):
    reach: Reach
    problem: Problem | None  # None if it has not been recorded
    acknowledged: bool


def current_problems(
    view: FleetView, fleet: Fleet, stored: Sequence[Problem], *, controllers: bool = True
) -> list[CurrentProblem]:
    """What is wrong in these pools and clusters by the mirror, grouped as history has grouped it."""
    recorded = _recorded(stored)
    problems = {each.id: each for each in stored}
    groups: dict[str, list[tuple[Sighting, bool]]] = defaultdict(list)
    for sightings, digest in _in_the_mirror(view, fleet, controllers):
        faults = recorded[sightings[0].place]
        if _digest(faults) == digest:
            for each in faults:
                groups[each.row.problem].append((each.sighting, each.is_quiet))
        else:
            by_cause = {each.sighting.cause: each.row.problem for each in faults}
            for seen in sightings:
                groups[by_cause.get(seen.cause, seen.cause)].append((seen, False))
    found = (
        CurrentProblem(Reach(seen for seen, _ in group), problems.get(id), all(quiet for _, quiet in group))
        for id, group in groups.items()
    )
    return sorted(found, key=lambda each: (each.acknowledged, each.reach.urgency))


def unrecorded(view: FleetView, stored: Sequence[Problem], management: str = "") -> list[Reach]:
    """What the mirror shows and history lacks, worst first. Only history can recognise a burst."""
    recorded, groups = _recorded(stored), defaultdict(list)
    # History selects a cluster by its own labels, and not for a pool's.
    fleet = replace(
        view.fleet, clusters=[e for e in view.fleet.clusters if view.selector.matches(e.summary.labels)]
    )
    for sightings, digest in _in_the_mirror(view, fleet, controllers=True):
        if management in ("", sightings[0].management) and _digest(recorded[sightings[0].place]) != digest:
            # A finding that also has recorded faults has the time of the oldest.
            dated = not recorded[sightings[0].place]
            for seen in sightings:
                groups[seen.cause].append(
                    seen if dated else replace(seen, finding=replace(seen.finding, since=None))
                )
    return sorted(map(Reach, groups.values()), key=lambda each: each.urgency)


def _recorded(stored: Iterable[Problem]) -> dict[object, list[ShownFault]]:
    by_place: dict[object, list[ShownFault]] = defaultdict(list)
    for problem in stored:
        for each in problem.current:
            if not each.row.out_of_sight:
                by_place[each.sighting.place].append(each)
    return by_place


def _digest(faults: Iterable[ShownFault]) -> int:
    return digest_of(each.sighting.finding for each in faults)


def _in_the_mirror(view: FleetView, fleet: Fleet, controllers: bool) -> Iterator[tuple[list[Sighting], int]]:
    """Each place's findings, and the digest of the faults that they stand for."""
    for rows in (fleet.pools, fleet.clusters):
        for row in (each for each in rows if each.summary.faults_digest):
            findings = faults_among([each for each in row.summary.findings if each.code != STALE])
            if sightings := sightings_of(row.management, row.summary, findings):
                yield sightings, row.summary.faults_digest
    for status in fleet.statuses if controllers and view.selector.matches({}) else ():
        for each in controller_sightings(status.name, status.controllers):
            if view.can_see(each.management, each.namespace):
                yield [each], digest_of([each.finding])

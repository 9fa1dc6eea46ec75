"""Sets the recorded problems beside what the mirror shows now, which history may not have recorded yet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from pools.fleet.contents import STALE, ClusterRow, Fleet, PoolRow
from pools.fleet.problems import Reach, Sighting, controller_sightings, sightings_of
from pools.fleet.view import FleetView
from pools.history.problems.problem import Problem, ShownFault
from pools.status.health.faults import digest_of, faults_among
from topology.mirror.status import ManagementStatus


def unrecorded(view: FleetView, stored: Sequence[Problem], management: str = "") -> list[Reach]:
    """What the mirror shows and history lacks, worst first. Only history can recognise a burst."""
    recorded, groups = _recorded(stored), defaultdict(list)
    # History selects a cluster by its own labels, and not for a pool's.
    fleet = replace(
        view.fleet, clusters=[e for e in view.fleet.clusters if view.selector.matches(e.summary.labels)]
    )
    for sightings, digest in _in_the_mirror(view, fleet):
        faults = recorded[sightings[0].place]
        if management in ("", sightings[0].management) and digest_of_faults(faults) != digest:
            # A finding that also has recorded faults has the time of the oldest.
            dated = not faults
            for seen in sightings:
                groups[seen.cause].append(
                    seen if dated else replace(seen, finding=replace(seen.finding, since=None))
                )
    return sorted(map(Reach, groups.values()), key=lambda each: each.urgency)


def unrecorded_version(view: FleetView) -> object:
    """Changes when the mirror's side of `unrecorded` does. A controller's faults are in the statuses."""
    rows: Iterable[PoolRow | ClusterRow] = (*view.fleet.pools, *view.fleet.clusters)
    return [
        (row.management, digest, row.summary.findings)
        for row in rows
        if (digest := row.summary.faults_digest)
    ]


def _recorded(stored: Iterable[Problem]) -> dict[object, list[ShownFault]]:
    by_place: dict[object, list[ShownFault]] = defaultdict(list)
    for problem in stored:
        for each in problem.current:
            if not each.row.out_of_sight:
                by_place[each.sighting.place].append(each)
    return by_place


def digest_of_faults(faults: Iterable[ShownFault]) -> int:
    return digest_of(each.sighting.finding for each in faults)


def sightings_in(row: PoolRow | ClusterRow) -> list[Sighting]:
    findings = faults_among([each for each in row.summary.findings if each.code != STALE])
    return sightings_of(row.management, row.summary, findings)


def controllers_in_view(view: FleetView, statuses: Iterable[ManagementStatus]) -> Iterator[Sighting]:
    for status in statuses if view.selector.matches({}) else ():
        for each in controller_sightings(status.name, status.controllers):
            if view.can_see(each.management, each.namespace):
                yield each


def _in_the_mirror(view: FleetView, fleet: Fleet) -> Iterator[tuple[list[Sighting], int]]:
    """Each place's findings, and the digest of the faults that they stand for."""
    for rows in (fleet.pools, fleet.clusters):
        for row in (each for each in rows if each.summary.faults_digest):
            if sightings := sightings_in(row):
                yield sightings, row.summary.faults_digest
    for each in controllers_in_view(view, fleet.statuses):
        yield [each], digest_of([each.finding])

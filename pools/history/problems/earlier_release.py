"""Carries on the problems that release 0.2.0 left open.

It stored one row for all the machines of a pool that had one finding, and no UIDs. So no migration can split
such a row into faults. That is done here, when a worker first sees them.
"""

from collections import defaultdict
from collections.abc import Sequence

from pools.history.batch import Observation
from pools.history.location import stable_id
from pools.history.problems.models import Fault, save_faults
from pools.history.problems.notifications import count_as_told
from pools.status.health.faults import likeness_of


def split_occurrences(observations: Sequence[Observation]) -> None:
    """Each fault that a row stood for keeps its problem, its acknowledgement and what was told of it."""
    if not observations:
        return
    unsplit = Fault.objects.filter(closed_at=None, likeness=0)
    rows = {(row.sighting.place, likeness_of(row.sighting.finding)): row for row in unsplit}
    heirs: dict[Fault, dict[int, Observation]] = defaultdict(dict)
    for each in observations if rows else ():
        row, since = rows.get((each.sighting.place, each.sighting.likeness)), each.sighting.finding.since
        if row and each.sighting.uid and not each.ending and (since is None or since <= row.observed_at):
            heirs[row].setdefault(each.key, each)
    for row, found in heirs.items():
        taken = set(Fault.objects.filter(key__in=list(found), closed_at=None).values_list("key", flat=True))
        if seen := [each for key, each in found.items() if key not in taken]:
            _split(row, seen)


def _split(row: Fault, seen: list[Observation]) -> None:
    earlier = row.supersede(seen[0].at)
    faults: list[Fault] = []
    for each in seen:
        fault = row.copy()
        fault.id = stable_id(each.key, row.id) if faults else row.id
        fault.key, fault.likeness = each.key, stable_id(each.sighting.likeness)
        fault.opened_at = max(row.opened_at, each.sighting.finding.since or row.opened_at)
        faults.append(fault)
    save_faults([earlier, *faults])
    count_as_told(row, faults)

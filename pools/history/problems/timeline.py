"""Writes what happens to faults as timeline entries: one for each problem and place."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec.structs import replace

from pools.fleet.problems import Reach
from pools.history.entries import NewEntry
from pools.history.location import Location, stable_id
from pools.history.problems.models import Ending, Fault

# So many names let each of these machines' own timelines show the entry.
_MOST_MACHINES = 100


class Change(NamedTuple):
    kind: Literal["opened", "reopened", "worsened", "closed"]
    row: Fault
    location: Location


def entries_of(changes: Sequence[Change], at: datetime) -> list[NewEntry]:
    """For the changes of one moment, before they are stored."""
    groups = defaultdict(list)
    for each in changes:
        groups[each.row.problem_id, each.location, each.kind == "closed"].append(each)
    closed = {each.row.id for each in changes if each.kind == "closed"}
    stored = Fault.objects.filter(closed_at=None, problem_id__in={problem for problem, _, _ in groups})
    goes_on = {
        (problem, cluster, pool)
        for id, problem, cluster, pool in stored.values_list("id", "problem_id", "cluster_id", "pool_id")
        if id not in closed
    }
    entries = []
    for (problem, location, ends), group in groups.items():
        rows = [each.row for each in group]
        was_open = (problem, rows[0].cluster_id, rows[0].pool_id) in goes_on
        if not ends:
            entries.append(_raised("worsened" if was_open else group[0].kind, rows, location, at))
        elif not (was_open or (problem, location, False) in groups):
            entries.append(_closed(rows, location, at))
    return entries


def entry_about(rows: Sequence[Fault], kind: str, text: str, location: Location, at: datetime) -> NewEntry:
    """The rows are of one problem in one place."""
    reach = Reach(row.sighting for row in rows)
    data: dict[str, object] = {
        "problem": rows[0].problem,
        "code": reach.lead.finding.code,
        "level": reach.level,
    }
    if machines := _machines(rows):
        data["machines"] = machines
    key = stable_id(min(row.id for row in rows), kind, at)
    return NewEntry(key, at, f"problem-{kind}", text, location, data=data)


def _raised(kind: str, rows: list[Fault], location: Location, at: datetime) -> NewEntry:
    text = f"Problem {kind}: {Reach(row.sighting for row in rows).message}"
    entry = entry_about(rows, kind, text, location, at)
    return replace(entry, at=min(row.opened_at for row in rows)) if kind == "opened" else entry


def _closed(rows: list[Fault], location: Location, at: datetime) -> NewEntry:
    reach = Reach(row.sighting for row in rows)
    text = f"Problem closed: {reach.headline or reach.lead.finding.code}. {Ending(rows[0].ending).label}."
    entry = entry_about(rows, "closed", text, location, at)
    return replace(entry, after=rows[0].closed_after, began=min(row.noticed_at for row in rows))


def _machines(rows: Iterable[Fault]) -> list[str]:
    return sorted(filter(None, (row.sighting.finding.machine for row in rows)))[:_MOST_MACHINES]

"""A process's copy of the faults that make the open problems. Each read loads only the rows that changed."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from pools.access.plain_sql import select
from pools.access.roles import EVERYTHING
from pools.fleet.view import FleetView
from pools.history.entries import CHUNK
from pools.history.models import Place
from pools.history.problems.models import Fault

_STAMPS = """
SELECT id, stamp FROM timeline_occurrence WHERE valid_until IS NULL AND closed_at IS NULL
UNION ALL
SELECT id, stamp FROM timeline_occurrence
WHERE valid_until IS NULL AND closed_at IS NOT NULL AND acknowledged_at IS NOT NULL AND problem_id IN (
    SELECT problem_id FROM timeline_occurrence WHERE valid_until IS NULL AND closed_at IS NULL
)
"""
# The ORM would take longer to write this than to load the few rows that have changed.
_ROWS = """
SELECT f.*, p.management, p.namespace, p.cluster, p.labels AS place_labels
FROM timeline_occurrence f JOIN timeline_place p ON p.id = f.place_id WHERE f.id IN ({})
"""


class _Copy:
    def __init__(self) -> None:
        # Replaced together and never changed, so threads need no lock.
        self._last: tuple[set[tuple[int, int | None]], dict[int, Fault]] = set(), {}

    def read(self) -> dict[int, Fault]:
        (known, faults), stamps = self._last, set(select(_STAMPS))
        if stamps == known:
            return faults
        faults, known, ids = faults.copy(), known & stamps, [id for id, _ in stamps - known]
        for id in faults.keys() - dict(known).keys():
            del faults[id]
        for start in range(0, len(ids), CHUNK):
            for row in _load(ids[start : start + CHUNK]):
                faults[row.id] = row
                known.add((row.id, row.stamp))
        self._last = known, faults
        return faults


def _load(ids: list[int]) -> Iterator[Fault]:
    """Each with as much of its place as scopes and selectors need."""
    row: Any
    for row in Fault.states.raw(_ROWS.format(", ".join(["%s"] * len(ids))), ids):
        labels = json.loads(row.place_labels)
        where = {"management": row.management, "namespace": row.namespace, "cluster": row.cluster}
        row.place = Place(id=row.place_id, labels=labels, **where)
        yield row


_copy = _Copy()


def open_faults(view: FleetView) -> dict[int, Fault]:
    """By ID, those in view that are open, and those that have ended and left a note on an open problem.

    They are shared between requests: do not change them. Each stays the same object until it is saved again.
    """
    faults = _copy.read()
    if EVERYTHING not in view.principal.scopes:
        can_see, selected = cache(view.principal.can_see), view.principal.selected_clusters()
        faults = {
            id: row
            for id, row in faults.items()
            if can_see((place := row.place).management, place.namespace)
            or selected.named((place.management, place.namespace, place.cluster), row.noticed_at)
        }
    if view.selector:
        faults = {id: row for id, row in faults.items() if view.selector.matches(row.place.labels)}
    return faults

"""Reads problems. With a view, each is made of only the faults in its scope and selector."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from django.db.models import Max, Min, Q, QuerySet

from pools.fleet.errors import NotFoundError
from pools.fleet.view import FleetView
from pools.history.location import cluster_id
from pools.history.problems.models import Fault
from pools.history.problems.open_faults import open_faults
from pools.history.problems.problem import Problem, ShownFault
from pools.history.queries import in_view
from topology.records import PoolKey

# More than one, since the clocks of management clusters' workers can differ.
_LATEST_CLOSED = 50


def opened_since(clusters: Iterable[tuple[str, str, str]], since: datetime) -> QuerySet[Fault]:
    """What was seen to open, reopen or worsen since then, in these (management, namespace, cluster).

    Oldest first, whether or not it is still open. It applies no scope.
    """
    ids = [cluster_id(*each) for each in clusters]
    return Fault.objects.filter(cluster_id__in=ids, raised_at__gte=since).order_by("raised_at")


def open_problems(
    view: FleetView, at: datetime | None = None, management: str = "", pool: PoolKey | None = None
) -> list[Problem]:
    """Now, or at a past moment. Those that nobody has acknowledged come first, and then the worst."""
    rows = _faults(view, at, management, pool)
    related = rows.filter(problem_id__in=rows.filter(_open_at(at)).values("problem_id"))
    # A problem may have begun with a fault that has since ended, and its note may be on one.
    began = dict(related.values_list("problem_id").annotate(Min("opened_at")))
    groups = _by_problem(related.filter(_open_at(at) | Q(acknowledged_at__isnull=False)))
    problems = [_problem(view, group, at, began.get(id)) for id, group in groups.items()]
    still_open = (each for each in problems if each.is_open and (at or _concerns(view, each)))
    return sorted(still_open, key=lambda each: (each.acknowledged, each.reach.urgency, each.id))


def _concerns(view: FleetView, problem: Problem) -> bool:
    """A controller has no labels, and may watch a namespace in which nothing needs it."""
    seen = [each.sighting for each in problem.current]
    if any(each.holder for each in seen):
        return True
    return not {(each.management, each.finding.subject) for each in seen} <= view.controllers_left_out()


class ClosedProblems:
    """The latest to close first. Only the slice that is asked for is read."""

    def __init__(
        self,
        view: FleetView,
        since: datetime | None = None,
        until: datetime | None = None,
        management: str = "",
    ) -> None:
        self._view, self._until, self._rows = view, until, _faults(view, until, management)
        ended = self._rows.exclude(problem_id__in=self._rows.filter(_open_at(until)).values("problem_id"))
        ended = ended.filter(closed_at__gte=since) if since else ended
        self._ends = (
            ended.values_list("problem_id").annotate(end=Max("closed_at")).order_by("-end", "problem_id")
        )

    def count(self) -> int:
        return self._ends.count()

    def __len__(self) -> int:
        return self.count()

    def __getitem__(self, window: slice) -> list[Problem]:
        ids = [id for id, _ in self._ends[window]]
        groups = _by_problem(self._rows.filter(problem_id__in=ids))
        return [_problem(self._view, groups[id], self._until) for id in ids if id in groups]


def find_problem(view: FleetView, id: str, management: str = "") -> Problem:
    """With all its faults, open and closed. If a burst took them all in, this is the burst's problem."""
    faults = _faults(view, management=management)
    if re.fullmatch("[0-9a-f]{16}", id):
        number = int.from_bytes(bytes.fromhex(id), signed=True)
        if rows := list(faults.filter(problem_id=number)) or _in_its_burst(faults, number):
            return _problem(view, rows, None)
    raise NotFoundError("There is no such problem: it is older than the history kept, or not yours to see.")


def _in_its_burst(faults: QuerySet[Fault], problem_id: int) -> list[Fault]:
    keys = Fault.states.filter(problem_id=problem_id).values("key")
    moved = [
        row for row in faults.filter(key__in=keys).order_by("noticed_at") if problem_id in row.moved_from
    ]
    return list(faults.filter(problem_id=moved[0].problem_id)) if moved else []


def problems_version(view: FleetView) -> object:
    """Changes when an open problem in view does."""
    return sum(row.stamp or id for id, row in open_faults(view).items() if row.closed_at is None)


def closed_version(view: FleetView) -> object:
    """Changes when a fault in view ends, even one that opened since this was last read."""
    latest = _faults(view).filter(closed_at__isnull=False).order_by("-closed_at")
    return set(latest.values_list("stamp", flat=True)[:_LATEST_CLOSED])


def _faults(
    view: FleetView, at: datetime | None = None, management: str = "", pool: PoolKey | None = None
) -> QuerySet[Fault]:
    if at is None:
        return in_view(Fault.objects.all(), view, management, pool)
    then = Fault.states.filter(Q(valid_until=None) | Q(valid_until__gt=at), valid_from__lte=at)
    return in_view(then, view, management, pool)


def _open_at(at: datetime | None) -> Q:
    return Q(closed_at=None) | Q(closed_at__gt=at) if at else Q(closed_at=None)


def _problem(
    view: FleetView, rows: list[Fault], at: datetime | None, began: datetime | None = None
) -> Problem:
    faults = [ShownFault(row, at or view.now, past=at is not None) for row in rows]
    return Problem(faults, at or view.now, began or min(row.opened_at for row in rows), past=at is not None)


def _by_problem(rows: QuerySet[Fault]) -> dict[int, list[Fault]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.problem_id].append(row)
    return groups

"""Reads problems. With a view, each is made of only the occurrences in its scope and selector."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from django.db.models import Count, Max, Min, Q, QuerySet

from pools.fleet.errors import NotFoundError
from pools.fleet.view import FleetView
from pools.history.location import cluster_id
from pools.history.problems.models import Occurrence
from pools.history.problems.problem import Problem
from pools.history.queries import in_view


def opened_since(clusters: Iterable[tuple[str, str, str]], since: datetime) -> QuerySet[Occurrence]:
    """What was seen to open, reopen or worsen since then, in these (management, namespace, cluster).

    Oldest first, whether or not it is still open. It applies no scope.
    """
    ids = [cluster_id(*each) for each in clusters]
    return Occurrence.objects.filter(cluster_id__in=ids, raised_at__gte=since).order_by("raised_at")


def occurrences(view: FleetView, management: str = "") -> QuerySet[Occurrence]:
    return in_view(Occurrence.objects.all(), view, management, None)


def open_problems(view: FleetView, at: datetime | None = None, management: str = "") -> list[Problem]:
    """Now, or at a past moment. Those that nobody has acknowledged come first, and then the worst."""
    rows = occurrences(view, management)
    still = Q(closed_at=None)
    current = rows.filter(still | Q(closed_at__gt=at), opened_at__lte=at) if at else rows.filter(still)
    # A problem may have begun in a pool that has since recovered.
    related = rows.filter(problem_id__in=current.values("problem_id"))
    began = dict(related.values_list("problem_id").annotate(Min("opened_at")))
    problems = [
        Problem(group, at or view.now, began.get(id) or group[0].opened_at, past=at is not None)
        for id, group in _by_problem(current).items()
    ]
    return sorted(problems, key=lambda each: (each.acknowledged, each.reach.urgency, each.id))


class ClosedProblems:
    """The latest to close first. Only the slice that is asked for is read."""

    def __init__(
        self,
        view: FleetView,
        since: datetime | None = None,
        until: datetime | None = None,
        management: str = "",
    ) -> None:
        self._now, self._rows = view.now, occurrences(view, management)
        unfinished = Q(closed_at=None)
        if until:
            self._rows, unfinished = (
                self._rows.filter(opened_at__lte=until),
                unfinished | Q(closed_at__gt=until),
            )
        ended = self._rows.exclude(problem_id__in=self._rows.filter(unfinished).values("problem_id"))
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
        return [Problem(groups[id], self._now, groups[id][0].opened_at) for id in ids if id in groups]


def find_problem(view: FleetView, id: str) -> Problem:
    """With all its occurrences, open and closed."""
    number = int.from_bytes(bytes.fromhex(id), signed=True) if re.fullmatch("[0-9a-f]{16}", id) else None
    rows = list(occurrences(view).filter(problem_id=number).order_by("opened_at")) if number else []
    if not rows:
        raise NotFoundError(
            "There is no such problem: it is older than the history kept, or not yours to see."
        )
    return Problem(rows, view.now, rows[0].opened_at)


def problems_version(view: FleetView) -> object:
    """For render_live: changes when a problem in view does."""
    return (
        occurrences(view)
        .filter(closed_at=None)
        .aggregate(
            *(Count("id"), Count("acknowledged_at"), Max("acknowledged_at"), Max("observed_at")),
            hidden=Count("id", filter=Q(out_of_sight=True)),
        )
    )


def acknowledgements_version(view: FleetView) -> object:
    """For render_live, on a page that takes its problems from the mirror and only their notes from SQL."""
    still_open = occurrences(view).filter(closed_at=None)
    return still_open.aggregate(Count("id"), Count("acknowledged_at"), Max("acknowledged_at"))


def _by_problem(rows: QuerySet[Occurrence]) -> dict[int, list[Occurrence]]:
    groups = defaultdict(list)
    for row in rows.order_by("opened_at"):
        groups[row.problem_id].append(row)
    return groups

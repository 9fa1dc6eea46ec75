"""Decides which problem each new fault belongs to."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from pools.history.location import stable_id
from pools.history.problems.models import Fault
from pools.history.problems.news import CLOSE_WAIT

# The same finding in this many unrelated places, within this time, is one problem.
BURST_PLACES = 3
BURST_TIME = timedelta(minutes=2)
# A burst takes in faults for this long, so that a steady trickle in a large fleet is not one endless problem.
LONGEST_BURST = timedelta(minutes=10)


class _Onset(NamedTuple):
    at: datetime
    id: int
    cause: int
    problem_id: int
    in_burst: bool
    reopenings: int
    closed_at: datetime | None = None


class Grouping(NamedTuple):
    problems: dict[int, int]  # by fault: of each new one, and of each other that joins a burst
    in_burst: set[int]  # the faults that are only now seen to be in one


class StoredOnsets:
    """The stored faults that a burst could hold. They are many, so one transaction reads them once.

    Keep it only while the problems are locked, and `note` each fault that is saved meanwhile.
    """

    _MARGIN = timedelta(seconds=10)  # so that one read serves the next moments too

    def __init__(self) -> None:
        self._onsets: dict[int, tuple[int, _Onset]] = {}  # by fault, with its likeness
        self._likenesses: set[int] = set()
        self._covers: tuple[datetime, datetime, datetime] | None = None

    def note(self, rows: Iterable[Fault]) -> None:
        for row in rows:
            self._onsets.pop(row.id, None)
            if row.onset:
                others = (getattr(row, name) for name in _Onset._fields[1:])
                self._onsets[row.id] = row.likeness, _Onset(row.onset, *others)

    def near(
        self, likenesses: Sequence[int], first: datetime, last: datetime, closed_since: datetime
    ) -> dict[int, dict[int, _Onset]]:
        """By likeness and fault, those that began in this time and had not ended before `closed_since`."""
        covers = self._covers
        if not (covers and covers[0] <= first and last <= covers[1] and covers[2] <= closed_since):
            self._onsets, self._likenesses = {}, set()
            covers = self._covers = first - self._MARGIN, last + self._MARGIN, closed_since
        if unread := set(likenesses) - self._likenesses:
            self._likenesses |= unread
            stored = Fault.objects.filter(likeness__in=unread, onset__range=covers[:2])
            rows = stored.values_list("likeness", "onset", *_Onset._fields[1:])
            # As one query, SQLite would go through every fault.
            for likeness, *columns in (*rows.filter(closed_at=None), *rows.filter(closed_at__gte=covers[2])):
                self._onsets[columns[1]] = likeness, _Onset(*columns)
        found: dict[int, dict[int, _Onset]] = defaultdict(dict)
        for id, (likeness, each) in self._onsets.items():
            if first <= each.at <= last and (each.closed_at is None or each.closed_at >= closed_since):
                found[likeness][id] = each
        return found


def group(
    opened: Sequence[Fault], reopened: Sequence[Fault], now: datetime, stored: StoredOnsets
) -> Grouping:
    """The rows are those of one moment, and are not stored yet."""
    grouping = Grouping({}, set())
    for burst in _bursts([*opened, *reopened], now, stored):
        joining = [each.id for each in burst if not (each.in_burst or each.closed_at)]
        grouping.problems.update(dict.fromkeys(joining, _problem_of(burst)))
        grouping.in_burst.update(joining)
    rest = sorted((row for row in opened if row.id not in grouping.problems), key=lambda row: row.id)
    if not rest:
        return grouping
    open_now = Fault.objects.filter(closed_at=None, cause__in={row.cause for row in rest})
    by_cause = dict(open_now.order_by("noticed_at").values_list("cause", "problem_id"))
    # A health check replaces a machine that a provider refuses, and the next one meets the same error.
    errors = {row.cause for row in rest if row.cause == row.likeness and row.cause not in by_cause}
    lately = Fault.objects.filter(cause__in=errors, closed_at__gte=now - BURST_TIME)
    by_cause |= dict(lately.order_by("closed_at").values_list("cause", "problem_id"))
    by_cause |= {row.cause: row.problem_id for row in reopened if row.cause not in by_cause}
    for row in rest:
        grouping.problems[row.id] = by_cause.setdefault(row.cause, stable_id(row.cause, row.id))
    return grouping


def _bursts(new: Sequence[Fault], now: datetime, stored: StoredOnsets) -> Iterator[list[_Onset]]:
    alike: dict[int, dict[int, _Onset]] = defaultdict(dict)
    for row in new:
        if row.onset:
            onset = _Onset(row.onset, row.id, row.cause, row.problem_id, False, row.reopenings)
            alike[row.likeness][row.id] = onset
    times = [each.at for onsets in alike.values() for each in onsets.values()]
    if not times:
        return
    # Brief faults that follow each other through the fleet are a burst too.
    near = stored.near(list(alike), min(times) - BURST_TIME, max(times) + BURST_TIME, now - CLOSE_WAIT)
    for likeness, own in alike.items():
        runs = _runs(sorted((near[likeness] | own).values()))
        yield from (run for run in runs if any(each.id in own for each in reversed(run)))


def _runs(onsets: list[_Onset]) -> list[list[_Onset]]:
    """The stretches in which enough places fail together. Those that overlap are one."""
    times, causes = [each.at for each in onsets], Counter[int]()
    spans: list[list[int]] = []
    end = 0
    for start, first in enumerate(onsets):
        earlier_end, end = end, bisect_right(times, first.at + BURST_TIME)
        causes.update(each.cause for each in onsets[earlier_end:end])
        if len(causes) >= BURST_PLACES:
            if spans and start < spans[-1][1]:
                spans[-1][1] = end
            else:
                spans.append([start, end])
            if end == len(onsets):
                break
        causes[first.cause] -= 1
        if not causes[first.cause]:
            del causes[first.cause]
    return [onsets[start:end] for start, end in spans]


def _problem_of(burst: list[_Onset]) -> int:
    """That of a burst that has come back or is still spreading, and otherwise a new one."""
    places = Counter(problem for problem, _ in {(e.problem_id, e.cause) for e in burst if e.reopenings})
    if returned := [problem for problem, count in sorted(places.items()) if count > 1]:
        return max(returned, key=places.__getitem__)
    onsets = Fault.objects.filter(in_burst=True, onset__isnull=False).order_by("onset")
    began = sorted(
        (at, problem)
        for problem in {each.problem_id for each in burst if each.in_burst}
        for at in onsets.filter(problem_id=problem).values_list("onset", flat=True)[:1]
    )
    spreading = (problem for at, problem in began if burst[-1].at - at <= LONGEST_BURST)
    return next(spreading, stable_id("burst", burst[-1].id, burst[-1].at))

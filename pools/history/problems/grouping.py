"""Decides which problem each new fault belongs to."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from pools.history.location import stable_id
from pools.history.problems.models import Fault

# The same finding in this many unrelated places, within this time, is one problem.
BURST_PLACES = 3
BURST_TIME = timedelta(minutes=2)


class _Onset(NamedTuple):
    at: datetime
    id: int
    cause: int
    problem_id: int
    in_burst: bool
    reopenings: int

    @property
    def stays(self) -> bool:
        """A fault that has come back keeps its problem, and so does one that is in a burst already."""
        return self.in_burst or self.reopenings > 0


class Grouping(NamedTuple):
    problems: dict[int, int]  # by fault: of each new one, and of each stored one that moves into a burst
    in_burst: set[int]  # the faults that are only now seen to be in one


def group(opened: Sequence[Fault], reopened: Sequence[Fault]) -> Grouping:
    """The rows are those of one moment, and are not stored yet."""
    grouping = Grouping({}, set())
    for burst in _bursts([*opened, *reopened]):
        problem = _problem_of(burst)
        grouping.problems.update((each.id, problem) for each in burst if not each.stays)
        grouping.in_burst.update(each.id for each in burst if not each.in_burst)
    rest = sorted((row for row in opened if row.id not in grouping.problems), key=lambda row: row.id)
    open_now = Fault.objects.filter(closed_at=None, cause__in={row.cause for row in rest})
    by_cause = dict(open_now.order_by("noticed_at").values_list("cause", "problem_id"))
    by_cause |= {row.cause: row.problem_id for row in reopened if row.cause not in by_cause}
    for row in rest:
        grouping.problems[row.id] = by_cause.setdefault(row.cause, stable_id(row.cause, row.id))
    return grouping


def _bursts(new: Sequence[Fault]) -> Iterator[list[_Onset]]:
    alike: dict[int, dict[int, _Onset]] = defaultdict(dict)
    for row in new:
        if row.onset:
            onset = _Onset(row.onset, row.id, row.cause, row.problem_id, False, row.reopenings)
            alike[row.likeness][row.id] = onset
    times = [each.at for onsets in alike.values() for each in onsets.values()]
    if not times:
        return
    near = min(times) - BURST_TIME, max(times) + BURST_TIME
    stored = Fault.objects.filter(closed_at=None, likeness__in=list(alike), onset__range=near)
    for likeness, *columns in stored.values_list("likeness", "onset", *_Onset._fields[1:]):
        alike[likeness].setdefault(columns[1], _Onset(*columns))
    ids = {row.id for row in new}
    for onsets in alike.values():
        yield from (run for run in _runs(sorted(onsets.values())) if any(each.id in ids for each in run))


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
        causes[first.cause] -= 1
        if not causes[first.cause]:
            del causes[first.cause]
    return [onsets[start:end] for start, end in spans]


def _problem_of(burst: list[_Onset]) -> int:
    """That of a burst that is spreading or has come back, and otherwise a new one."""
    places = Counter(
        problem for problem, _ in {(each.problem_id, each.cause) for each in burst if each.stays}
    )
    spreading = next((each.problem_id for each in burst if each.in_burst and not each.reopenings), None)
    returned = max(sorted(places), key=places.__getitem__, default=None)
    if spreading is not None:
        return spreading
    if returned is not None and places[returned] > 1:
        return returned
    return stable_id("burst", burst[0].id, burst[0].at)

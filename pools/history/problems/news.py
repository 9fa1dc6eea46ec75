"""Decides what to send to one route about one problem, from its faults and what was sent before."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pools.history.problems.models import FLICKER, Fault
from pools.status.health.findings import LEVELS, Level

# News waits until no more has come for this long, so that one cause is one message and a flicker is none.
OPEN_WAIT = timedelta(seconds=10)
# It waits no longer than this, and a problem that spreads is sent at most this often.
SPREAD_WAIT = timedelta(minutes=1)
CLOSE_WAIT = timedelta(seconds=30)
# In a problem that stays open, the faults that end are gathered for this long.
EASE_WAIT = timedelta(minutes=5)
# A burst is news each time, until it has come back this often.
_BURST_RETURNS = 5


class Told(Struct, frozen=True, omit_defaults=True):
    """What a route knows of a problem. It is kept until the end is sent. Stored as JSON."""

    at: datetime  # of the last message about a new or worse fault
    level: Level  # the worst that was told
    faults: dict[int, Level] = {}  # each that was told, with its level then, until its end is told
    quiet: frozenset[int] = frozenset()  # those that were acknowledged before they could be told


class ProblemNews(NamedTuple):
    kind: Literal["opened", "worsened", "eased", "closed"]
    faults: list[Fault]  # those that it is about
    still_open: list[Fault]
    level: Level


class Decision(NamedTuple):
    news: ProblemNews | None
    told: Told | None
    look_again: datetime | None = None


def decide_news(
    told: Told | None,
    known: Sequence[Fault],
    rows: Sequence[Fault],
    covers: Callable[[Fault], bool],
    now: datetime,
) -> Decision:
    """`known` are the faults in `told`, whichever problem they are in now.

    `rows` are the problem's faults, less those that the route has heard of under another problem. Those that
    have closed are among them once, in case they came and went unreported.
    """
    covered = list(filter(covers, rows))
    told = told and _brought_up_to_date(told, known, covered, now)
    heard = told.faults if told else {}
    faults = {row.id: row for row in (*known, *covered)}.values()
    still_open = [row for row in faults if row.closed_at is None]
    new = [row for row in covered if row.id not in heard and not row.is_quiet(row.closed_at or now)]
    worse = [
        row
        for row in still_open
        if row.id in heard
        and _rank(row) < LEVELS.index(heard[row.id])
        and covers(row)
        and not row.is_quiet(now)
    ]
    if news := new + worse:
        if now < (ready := _ready_at(told, news, still_open)) and not any(row.closed_at for row in news):
            return Decision(None, told, ready)
        return _raised(told, news, still_open, now)
    return _ended(told, known, still_open, now) if told else Decision(None, None)


def is_worth_telling(row: Fault, closed_at: datetime) -> bool:
    """Of a fault that is over: whether it lasted, or kept coming back."""
    return closed_at - (_waiting_since(row) if row.reopenings else row.noticed_at) > OPEN_WAIT


def _waiting_since(row: Fault) -> datetime:
    """A fault that keeps coming back is news, however brief each time is."""
    return row.noticed_at if row.reopenings > 1 and not row.in_burst else row.raised_at


def _brought_up_to_date(told: Told, known: Sequence[Fault], covered: Sequence[Fault], now: datetime) -> Told:
    """Once a fault has been milder for a while, or was acknowledged so, a rise in its level is news again."""
    faults = {row.id: told.faults[row.id] for row in known if row.id in told.faults}
    for row in known:
        settled = row.is_quiet(now) or now - row.valid_from > FLICKER
        if row.id in faults and settled and not row.closed_at and _rank(row) > LEVELS.index(faults[row.id]):
            faults[row.id] = row.sighting.finding.level
    quiet = {row.id for row in covered if not row.closed_at and row.is_quiet(now)} | told.quiet
    return replace(
        told, faults=faults, quiet=frozenset(quiet & {row.id for row in (*known, *covered)} - faults.keys())
    )


def _ready_at(told: Told | None, news: list[Fault], still_open: list[Fault]) -> datetime:
    times = list(map(_waiting_since, news))
    ready = min(max(times) + OPEN_WAIT, min(times) + SPREAD_WAIT)
    if told is None or min(map(_rank, news)) < LEVELS.index(told.level):
        return ready
    planes = {row.id in told.faults for row in still_open if row.sighting.control_plane}
    return ready if planes == {False} else max(ready, told.at + SPREAD_WAIT)


def _raised(told: Told | None, news: list[Fault], still_open: list[Fault], now: datetime) -> Decision:
    faults = (told.faults if told else {}) | {row.id: row.sighting.finding.level for row in news}
    level = LEVELS[min(map(_rank, (*news, *still_open)))]
    worst = min(level, told.level, key=LEVELS.index) if told else level
    after = Told(now, worst, faults, told.quiet.difference(faults) if told else frozenset())
    return Decision(ProblemNews("worsened" if told else "opened", news, still_open, level), after, now)


def _ended(told: Told, known: Sequence[Fault], still_open: list[Fault], now: datetime) -> Decision:
    ends = {row: _end_is_due(row, row.closed_at, row.id in told.faults) for row in known if row.closed_at}
    if not (ends or still_open):  # its history has been deleted
        return Decision(None, None)
    heard = [row for row in ends if row.id in told.faults]
    if not still_open and max(ends.values()) <= now:
        return Decision(ProblemNews("closed", heard or list(ends), [], told.level), None)
    first = min((ends[row] + EASE_WAIT for row in heard), default=None)
    if first is None or now < first:
        last = None if still_open else max(ends.values())
        return Decision(None, told, min(filter(None, (first, last)), default=None))
    over = [row for row in heard if ends[row] <= now]
    faults = {row.id: told.faults[row.id] for row in set(known).difference(over) if row.id in told.faults}
    return Decision(ProblemNews("eased", over, still_open, told.level), replace(told, faults=faults), now)


def _end_is_due(row: Fault, closed_at: datetime, heard: bool) -> datetime:
    flickers = row.reopenings >= (_BURST_RETURNS if row.in_burst else 1)
    due = closed_at + (FLICKER if flickers else CLOSE_WAIT)
    silenced_until = row.silenced_until if heard and row.is_quiet(closed_at) else None
    return max(due, silenced_until or due)


def _rank(row: Fault) -> int:
    return row.sighting.finding.rank

"""Decides what to send to one route about one problem, from its faults and what was sent before."""

from collections.abc import Callable, Collection, Sequence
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
    waiting: frozenset[int] = frozenset()  # those that came and went, and wait for the next message

    @property
    def followed(self) -> set[int]:
        return self.faults.keys() | self.quiet | self.waiting


class Faults(NamedTuple):
    """What there is to consider, for one route and one problem."""

    route: str
    followed: Sequence[Fault]  # those in `Told`, whichever problem they are in now
    own: Sequence[Fault]  # the problem's, less those that the route follows under another problem
    passed: Collection[int]  # those that have ended or eased since the last look
    covers: Callable[[Fault], bool]


class ProblemNews(NamedTuple):
    kind: Literal["opened", "worsened", "eased", "closed"]
    faults: list[Fault]  # those that it is about
    still_open: list[Fault]
    level: Level


class Decision(NamedTuple):
    news: ProblemNews | None
    told: Told | None
    look_again: datetime | None = None


def decide_news(told: Told | None, faults: Faults, now: datetime) -> Decision:
    untold = (row for row in faults.followed if told and _is_untold(row, told))
    covered = list(filter(faults.covers, dict.fromkeys([*faults.own, *untold])))
    told = told and _brought_up_to_date(told, faults.followed, covered, now)
    still_open = [row for row in dict.fromkeys([*faults.followed, *covered]) if row.closed_at is None]
    news = [row for row in covered if _is_new(row, told, faults.route, now)]
    news += (row for row in faults.followed if told and _is_worse(row, told, now) and faults.covers(row))
    if not news:
        return _ended(told, faults.followed, still_open, now) if told else Decision(None, None)
    ready = _ready_at(told, news, still_open)
    waiting = frozenset(row.id for row in news if told and row.closed_at and row.id not in told.faults)
    # What has passed is offered only once. So it is sent now, unless `Told` can remember it.
    if ready <= now or any(row.id in faults.passed and row.id not in waiting for row in news):
        return _raised(told, news, still_open, now)
    return Decision(None, told and replace(told, waiting=waiting), ready)


def _is_untold(row: Fault, told: Told) -> bool:
    """A quiet fault that a burst took in is told here, since its end may be what closes this problem."""
    return row.id in told.waiting or (row.id in told.quiet and bool(row.moved_from))


def _is_new(row: Fault, told: Told | None, route: str, now: datetime) -> bool:
    if told and row.id in told.faults:
        return False
    return route in row.end_sent_to or not row.is_quiet(row.closed_at or now)


def _is_worse(row: Fault, told: Told, now: datetime) -> bool:
    level = told.faults.get(row.id)
    return level is not None and _rank(row) < LEVELS.index(level) and not row.is_quiet(row.closed_at or now)


def is_worth_telling(row: Fault, closed_at: datetime) -> bool:
    """Of a fault that is over: whether it lasted, or kept coming back."""
    return closed_at - (_waiting_since(row) if row.reopenings else row.noticed_at) > OPEN_WAIT


def _waiting_since(row: Fault) -> datetime:
    """A fault that keeps coming back is news, however brief each time is."""
    return row.noticed_at if row.reopenings > 1 and not row.in_burst else row.raised_at


def _brought_up_to_date(
    told: Told, followed: Sequence[Fault], covered: Sequence[Fault], now: datetime
) -> Told:
    """Once a fault has been milder for a while, or was acknowledged so, a rise in its level is news again."""
    faults = {row.id: told.faults[row.id] for row in followed if row.id in told.faults}
    for row in followed:
        settled = row.is_quiet(now) or now - row.valid_from > FLICKER
        if row.id in faults and settled and not row.closed_at and _rank(row) > LEVELS.index(faults[row.id]):
            faults[row.id] = row.sighting.finding.level
    quiet = {row.id for row in covered if not row.closed_at and row.is_quiet(now)} | told.quiet
    return replace(
        told,
        faults=faults,
        quiet=frozenset(quiet & {row.id for row in (*followed, *covered)} - faults.keys()),
    )


def _ready_at(told: Told | None, news: list[Fault], still_open: list[Fault]) -> datetime:
    times = list(map(_waiting_since, news))
    ready = min(max(times) + OPEN_WAIT, min(times) + SPREAD_WAIT)
    if told is None or min(map(_rank, news)) < LEVELS.index(told.level):
        return ready
    planes = [row for row in still_open if row.sighting.control_plane]
    first_plane = planes and not any(row.id in told.faults for row in planes)
    return ready if first_plane else max(ready, told.at + SPREAD_WAIT)


def _raised(told: Told | None, news: list[Fault], still_open: list[Fault], now: datetime) -> Decision:
    faults = (told.faults if told else {}) | {row.id: row.sighting.finding.level for row in news}
    level = LEVELS[min(map(_rank, (*news, *still_open)))]
    worst = min(level, told.level, key=LEVELS.index) if told else level
    after = Told(now, worst, faults, told.quiet.difference(faults) if told else frozenset())
    return Decision(ProblemNews("worsened" if told else "opened", news, still_open, level), after, now)


def _ended(told: Told, followed: Sequence[Fault], still_open: list[Fault], now: datetime) -> Decision:
    ends = {row: _end_is_due(row, row.closed_at, told) for row in followed if row.closed_at}
    if not (ends or still_open):  # its history has been deleted
        return Decision(None, None)
    heard = [row for row in ends if row.id in told.faults]
    last = None if still_open else max(ends.values())
    if last and last <= now:
        return Decision(ProblemNews("closed", heard or list(ends), [], told.level), None)
    first = min((ends[row] + EASE_WAIT for row in heard), default=None)
    if first is None or now < first:
        return Decision(None, told, min(filter(None, (first, last)), default=None))
    over = [row for row in heard if ends[row] <= now]
    faults = {row.id: told.faults[row.id] for row in set(followed).difference(over) if row.id in told.faults}
    return Decision(ProblemNews("eased", over, still_open, told.level), replace(told, faults=faults), now)


def _end_is_due(row: Fault, closed_at: datetime, told: Told) -> datetime:
    flickers = row.reopenings >= (_BURST_RETURNS if row.in_burst else 1)
    due = closed_at + (FLICKER if flickers else CLOSE_WAIT)
    if not (row.silenced_until and row.acknowledged_at and row.is_quiet(closed_at)):
        return due
    # Once a later fault has been sent, the silence must not keep that fault's incident open.
    undisturbed = row.id in told.faults and told.at <= row.acknowledged_at
    return max(due, row.silenced_until if undisturbed else min(row.silenced_until, closed_at + FLICKER))


def _rank(row: Fault) -> int:
    return row.sighting.finding.rank

"""Decides what to send to one route about one problem, from its state and what was sent before."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pools.fleet.problems import Reach, reach_of
from pools.history.problems.models import FLICKER, Ending, Occurrence
from pools.notifications.routes import NotificationRoute
from pools.status.health.findings import LEVELS, Level
from pools.status.wording import duration, listed
from topology.records import NO_CLUSTER

# A new problem waits this long, for the other pools with its cause, and in case it is a flicker.
OPEN_WAIT = timedelta(seconds=10)
CLOSE_WAIT = timedelta(seconds=30)
# A problem that spreads is sent again at most this often. A rise in its level is sent at once.
SPREAD_WAIT = timedelta(minutes=5)
_MAX_PLACES = 50


class Told(Struct, frozen=True):
    """What a route was last sent about a problem. It is kept until the end is sent. Stored as JSON."""

    at: datetime
    level: Level
    size: int  # machines, or places where it is not about machines
    occurrences: tuple[int, ...]
    summary: str
    management: str
    namespace: str
    data: dict[str, object]


class ProblemNews(NamedTuple):
    kind: str  # opened, worsened or closed
    at: datetime
    text: str
    told: Told


class Decision(NamedTuple):
    news: list[ProblemNews]
    told: Told | None
    look_again: datetime | None = None


def decide_news(
    route: NotificationRoute,
    told: Told | None,
    rows: Sequence[Occurrence],
    by_id: Mapping[int, Occurrence],
    now: datetime,
) -> Decision:
    """`rows` are the problem's occurrences that are open, or closed since it was last looked at."""
    mine = [row for row in rows if _covers(route, row)]
    still_open = [row for row in mine if row.closed_at is None]
    if told is None:
        return _opening(mine, still_open, now)
    # A reported occurrence is followed to its end, even if it has eased or joined another problem.
    known = [by_id[each] for each in told.occurrences if each in by_id]
    followed = {row.id for row in (*known, *still_open) if row.closed_at is None}
    if not followed:
        return _closing(told, known, now)
    told = replace(told, occurrences=tuple(sorted({*followed, *told.occurrences} & by_id.keys())))
    if all(row.is_quiet(now) for row in still_open):
        return Decision([], told)
    present = _told_of(still_open, now)
    rose = LEVELS.index(present.level) < LEVELS.index(told.level)
    if not rose and present.size <= told.size:
        return Decision([], told)
    if not rose and now < told.at + SPREAD_WAIT:
        return Decision([], told, told.at + SPREAD_WAIT)
    level, size = present.level if rose else told.level, max(present.size, told.size)
    news = _news("worsened", still_open, present)
    return Decision([news], replace(present, level=level, size=size, occurrences=told.occurrences))


def _covers(route: NotificationRoute, row: Occurrence) -> bool:
    place = row.place
    return route.covers(place.management, place.namespace, place.labels, row.sighting.finding.level)


def _opening(mine: list[Occurrence], still_open: list[Occurrence], now: datetime) -> Decision:
    loud = [row for row in still_open if not row.is_quiet(now)]
    if loud and now < (ready := min(row.noticed_at for row in loud) + OPEN_WAIT):
        return Decision([], None, ready)
    # A problem that opened and closed unreported, as while the database was down, is still sent.
    missed = [
        row
        for row in mine
        if row.closed_at
        and row.closed_at - (row.raised_at if row.reopenings else row.noticed_at) > OPEN_WAIT
        and not row.is_quiet(row.closed_at)
    ]
    rows = still_open if loud else [] if still_open else missed
    if not rows:
        return Decision([], None)
    told = _told_of(rows, now)
    return Decision([_news("opened", rows, told)], told, None if loud else now)


def _closing(told: Told, rows: list[Occurrence], now: datetime) -> Decision:
    ends = [(row.closed_at, row) for row in rows if row.closed_at]
    waits = [at + (FLICKER if row.reopenings else CLOSE_WAIT) for at, row in ends]
    waits += [row.silenced_until for row in rows if row.silenced_until]
    if now < (ready := max(waits, default=now)):
        return Decision([], told, ready)
    if not ends:  # its history has been deleted
        return Decision([], None)
    at, last = max(ends, key=lambda each: each[0])
    lasted = duration((at - min(row.opened_at for row in rows)).total_seconds())
    text = f"Problem closed after {lasted}. {Ending(last.ending).label}. It was: {told.summary}"
    told = replace(told, data=told.data | {"closed_at": at, "ending": last.ending})
    return Decision([ProblemNews("closed", at, text, told)], None)


def _told_of(rows: Sequence[Occurrence], now: datetime) -> Told:
    reach = reach_of(row.sighting for row in rows)
    managements = {each.management for each in reach.sightings}
    namespaces = {(each.management, each.namespace) for each in reach.sightings}
    fields = ("management", "namespace", "cluster", "kind", "name")
    data: dict[str, object] = {
        "id": rows[0].problem,
        "code": reach.lead.finding.code,
        "level": reach.level,
        "message": reach.message,
        "opened_at": min(row.opened_at for row in rows),
        "closed_at": None,
        "ending": "",
        "count": len(rows),
        "places": [{name: getattr(each, name) for name in fields} for each in reach.sightings[:_MAX_PLACES]],
    }
    return Told(
        at=now,
        level=min((each.finding.level for each in reach.sightings), key=LEVELS.index),
        size=sum(max(each.finding.machines, 1) for each in reach.sightings),
        occurrences=tuple(sorted(row.id for row in rows)),
        summary=f"{_places(reach)}: {reach.message}",
        management=reach.lead.management if len(managements) == 1 else "",
        namespace=reach.lead.namespace if len(namespaces) == 1 else "",
        data=data,
    )


def _places(reach: Reach) -> str:
    lead = reach.lead
    if reach.extent:
        return f"{reach.extent} ({listed(list(dict.fromkeys(each.name for each in reach.sightings)))})"
    inside = lead.cluster and lead.kind not in ("Cluster", "Namespace") and lead.cluster != NO_CLUSTER
    return f"{lead.kind} {lead.name}" + f" in the cluster {lead.cluster}" * bool(inside)


def _news(kind: str, rows: Sequence[Occurrence], told: Told) -> ProblemNews:
    effects = reach_of(row.sighting for row in rows).lead.effects
    text = " ".join([f"Problem {kind} ({told.level}). {told.summary}", *(f"{each}." for each in effects)])
    at = min(row.opened_at for row in rows) if kind == "opened" else max(row.raised_at for row in rows)
    return ProblemNews(kind, at, text, told)

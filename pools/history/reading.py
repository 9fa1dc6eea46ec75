"""Reads a timeline a page at a time. Pages, exports and the API all use this."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django import forms
from django.db.models import Q, QuerySet

from pools.fleet.errors import InputError, NotFoundError
from pools.fleet.periods import MOST_HOURS, MomentField
from pools.fleet.view import FleetView
from pools.history import queries
from pools.history.actions_and_rollouts import copy_actions
from pools.history.models import HistoryEntry, MachineLife, RecordedUntil
from pools.history.rollouts.queries import gaps
from pools.history.search import departed_named
from topology.records import ClusterKey, PoolKey

# Nothing is recorded outside these, and times near the calendar's ends cannot be added to.
_EARLIEST, _LATEST = datetime(2000, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)
_PROBLEMS, _ROLLOUTS, _ACTIONS = (Q(kind__startswith=f"{each}-") for each in ("problem", "rollout", "action"))
TOPICS = {
    "machines": Q(machine__isnull=False),
    "problems": Q(machine=None) & _PROBLEMS,
    "rollouts": Q(machine=None) & _ROLLOUTS,
    "actions": Q(machine=None) & _ACTIONS,
    "changes": Q(machine=None) & ~(_PROBLEMS | _ROLLOUTS | _ACTIONS),
}


class TimelineSubject(NamedTuple):
    """Whose timeline it is. With no field set, the fleet's."""

    management: str = ""
    within: PoolKey | ClusterKey | None = None
    life: MachineLife | None = None


class TimelineFilter(forms.Form):
    topic = forms.ChoiceField(required=False, choices=[(name, name) for name in TOPICS])
    hours = forms.IntegerField(required=False, min_value=1, max_value=MOST_HOURS)
    since = MomentField(required=False)
    until = MomentField(required=False)
    at = MomentField(required=False)
    before = forms.RegexField(
        r"^[0-9]{1,10}-[0-9]{1,18}\Z",
        required=False,
        error_messages={"invalid": "Give the `next` of a page."},
    )

    def check(self) -> None:
        if not self.is_valid():
            raise InputError(" ".join(f"{name}: {errors[0]}" for name, errors in self.errors.items()))
        since, until = self.cleaned_data["since"], self.cleaned_data["until"]
        if since and until and since >= until:
            raise InputError("since: it must be before until.")

    def time(self, name: str) -> datetime | None:
        given: datetime | None = self.cleaned_data[name]
        return given and min(max(given, _EARLIEST), _LATEST)

    def start(self, now: datetime) -> datetime | None:
        hours = self.cleaned_data["hours"]
        return max(filter(None, [self.time("since"), hours and now - timedelta(hours=hours)]), default=None)

    def cursor(self) -> tuple[datetime, int] | None:
        seconds, _, id = self.cleaned_data["before"].partition("-")
        return (datetime.fromtimestamp(int(seconds), UTC), int(id)) if id else None


class UnwatchedTime(NamedTuple):
    management: str
    start: datetime
    end: datetime
    unsaved: bool = False  # the database cannot be written, so this time may yet be filled in

    @property
    def text(self) -> str:
        if self.unsaved:
            return f"Nothing has been recorded of {self.management} yet."
        return f"The dashboard was not watching {self.management}."


class TimelinePage(NamedTuple):
    entries: list[HistoryEntry]
    gaps: list[UnwatchedTime]
    next: str | None  # the `before` of the next page

    def merged(self) -> list[HistoryEntry | UnwatchedTime]:
        """Newest first. A gap comes below what was found when it ended."""
        rows: list[HistoryEntry | UnwatchedTime] = [*self.entries, *self.gaps]
        return sorted(
            rows,
            key=lambda row: row.end.replace(microsecond=0) if isinstance(row, UnwatchedTime) else row.at,
            reverse=True,
        )


def subject_named(view: FleetView, management: str, namespace: str, kind: str, name: str) -> TimelineSubject:
    """`kind` is machine, cluster or a pool's. Raises NotFoundError if history has nothing by that name."""
    kind, whole = kind.lower(), FleetView(view.principal, now=view.now)
    if not view.principal.reaches(management, namespace) or "\0" in management + namespace + kind + name:
        raise NotFoundError
    if kind == "machine":
        living = queries.in_scope(MachineLife.objects.all(), view).filter(
            gone_at=None, name=name, place__management=management, place__namespace=namespace
        )
        if life := living.first() or next(iter(departed_named(view, management, namespace, name, 1)), None):
            return TimelineSubject(management, life.place.pool, life)
    else:
        copy_actions()
        within = ClusterKey(namespace, name) if kind == "cluster" else PoolKey(namespace, kind, name)
        if any(each(whole, management, within).exists() for each in (queries.entries, queries.lives)):
            return TimelineSubject(management, within)
    raise NotFoundError(f"There is no timeline for {name}: nothing was recorded, or it is not yours to see.")


def gone_since(view: FleetView, management: str, within: PoolKey | ClusterKey) -> datetime | None:
    """When a pool or a cluster was deleted, unless one with its name has been made since."""
    noun = "pool" if isinstance(within, PoolKey) else "cluster"
    rows = queries.entries(FleetView(view.principal), management, within)
    last = rows.filter(machine=None, kind__in=[f"{noun}-created", f"{noun}-gone"]).first()
    return last.at if last and last.kind == f"{noun}-gone" else None


def matching(view: FleetView, subject: TimelineSubject, chosen: TimelineFilter) -> QuerySet[HistoryEntry]:
    """Newest first, from the filter's `before` on."""
    copy_actions()
    if subject.life is None:
        rows = queries.entries(view, subject.management, subject.within)
    elif view.selector.matches(subject.life.place.labels):
        about = queries.entries(FleetView(view.principal)).filter(id__in=_mentions(subject.life))
        rows = queries.entries_of(subject.life) | about
    else:
        return HistoryEntry.objects.none()
    if topic := chosen.cleaned_data["topic"]:
        rows = rows.filter(TOPICS[topic])
    if start := chosen.start(view.now):
        rows = rows.filter(at__gte=start)
    if until := chosen.time("until"):
        rows = rows.filter(at__lt=until)
    if cursor := chosen.cursor():
        rows = rows.filter(at__lte=cursor[0]).exclude(at=cursor[0], id__gte=cursor[1])
    return rows


def read_page(
    view: FleetView, subject: TimelineSubject, chosen: TimelineFilter, size: int, offset: int = 0
) -> TimelinePage:
    found = queries.fetch(matching(view, subject, chosen)[offset : offset + size + 1])
    entries, more, cursor = found[:size], len(found) > size, chosen.cursor()
    oldest = entries[-1].at if entries else None
    start = oldest if more else chosen.start(view.now) or oldest
    gone_at = subject.life.gone_at if subject.life else None
    end = min(filter(None, [view.now, chosen.time("until"), cursor[0] if cursor else None, gone_at]))
    return TimelinePage(
        entries,
        unwatched(view, subject.management, start, end) if start else [],
        f"{int(entries[-1].at.timestamp())}-{entries[-1].pk}" if more else None,
    )


def unwatched(view: FleetView, management: str, start: datetime, end: datetime) -> list[UnwatchedTime]:
    """Of one management cluster, or with no name of all that the caller may see."""
    recorded = [management] if management else RecordedUntil.objects.values_list("management", flat=True)
    names = filter(view.principal.can_see_management, recorded)
    outage = view.database_outage
    return [
        UnwatchedTime(name, began, ended, bool(outage and ended > outage.since))
        for name in names
        for began, ended in gaps(name, start, end)
    ]


def _mentions(life: MachineLife) -> list[int]:
    """The entries of its pool's actions and problems that name this machine."""
    rows = HistoryEntry.objects.filter(_PROBLEMS | _ACTIONS, pool_id=life.pool_id, machine=None)
    during = rows.filter(at__range=(life.created_at or _EARLIEST, life.gone_at or _LATEST))
    name = re.compile(rf"(?<![\w-]){re.escape(life.name)}(?![\w-])")
    ids, named = [], set()
    for id, text, data in during.order_by("at", "id").values_list("id", "text", "data"):
        if life.name in data.get("machines", ()) or name.search(text):
            named.add(_problem_or_action(data))
        if _problem_or_action(data) in named:
            ids.append(id)
    if named and life.gone_at:
        # An action or a problem may end some time after its machine has gone.
        later = rows.filter(at__gt=life.gone_at, at__lt=life.gone_at + timedelta(days=1))
        ids += (id for id, data in later.values_list("id", "data") if _problem_or_action(data) in named)
    return ids


def _problem_or_action(data: dict[str, object]) -> object:
    return data.get("problem") or data.get("action")

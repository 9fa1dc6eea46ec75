"""Acknowledges or silences a problem's faults. That changes its place in lists, and never a pool's health."""

from collections import defaultdict
from datetime import datetime, timedelta

from django.db import transaction
from msgspec.structs import replace

from pools.access.principal import Principal
from pools.access.roles import Role
from pools.actions.authorization import require_role
from pools.fleet.errors import ConflictError, InputError
from pools.fleet.view import FleetView
from pools.history.entries import location_at, save_entries
from pools.history.models import Place
from pools.history.problems.models import Fault, lock_problems, public_id, save_faults
from pools.history.problems.problem import Problem
from pools.history.problems.queries import find_problem
from pools.history.problems.timeline import entry_about
from pools.status.wording import moment
from topology.records.redact import redact_text

MAX_NOTE = 250
LONGEST_SILENCE = timedelta(days=30)
# A form that is sent twice gives ends this close together.
_SAME_END = timedelta(minutes=1)


def may_acknowledge(principal: Principal, row: Fault) -> bool:
    seen = row.sighting
    return principal.as_of(row.noticed_at).holds(Role.ON_CALL, seen.management, seen.namespace, seen.cluster)


@transaction.atomic
def acknowledge(
    view: FleetView,
    id: str,
    note: str,
    until: datetime | None = None,
    as_of: datetime | None = None,
    management: str = "",
) -> Problem:
    """With `until` it is a silence. It covers the caller's own faults that the problem had at `as_of`."""
    rows = _own_part(view, id, management)
    note, by = _checked(note, until, view.now), view.principal.name
    if as_of and not (rows := [row for row in rows if _was_shown(row, id, as_of)]):
        raise ConflictError("The problem has got worse since you read it. Look at it again.", "worsened")
    # A new note alone does not turn a silence into an acknowledgement that never ends.
    ends = {row: until or (row.silenced_until if row.is_quiet(view.now) else None) for row in rows}
    rows = [row for row in rows if not _repeats(row, by, note, ends[row])]
    earlier = [row.supersede(view.now) for row in rows]
    for row in rows:
        row.acknowledged_at, row.acknowledged_by, row.note = view.now, by, note
        row.end_sent_to = []
        row.silenced_until, row.acknowledged_rank = ends[row], row.sighting.finding.rank
    _save(view, rows, earlier)
    return find_problem(view, id)


@transaction.atomic
def withdraw(view: FleetView, id: str) -> Problem:
    """Ends an acknowledgement or a silence."""
    rows = [each for each in _own_part(view, id) if each.acknowledged_at]
    earlier = [row.supersede(view.now) for row in rows]
    for row in rows:
        row.acknowledged_at, row.acknowledged_by, row.note = None, "", ""
        row.silenced_until, row.acknowledged_rank = None, None
    _save(view, rows, earlier)
    return find_problem(view, id)


def _own_part(view: FleetView, id: str, management: str = "") -> list[Fault]:
    lock_problems()
    problem = find_problem(view, id, management)
    rows = [each.row for each in problem.current if may_acknowledge(view.principal, each.row)]
    if not rows:
        lead = problem.reach.lead
        require_role(view.principal, Role.ON_CALL, lead.management, lead.namespace, lead.cluster)
    if problem.id != id:
        rows = [row for row in rows if id in map(public_id, row.moved_from)]
    if not (problem.is_open and rows):
        raise ConflictError("The problem has closed.", "closed")
    return rows


def _was_shown(row: Fault, id: str, as_of: datetime) -> bool:
    # A fault that a burst has taken in since was listed anew, though nothing happened to it.
    return (row.listed_at if row.problem == id else row.raised_at) <= as_of


def _checked(note: str, until: datetime | None, now: datetime) -> str:
    note = " ".join(note.replace("\0", "").split())
    if not note:
        raise InputError("Give a note, so that others know what is being done.")
    if len(note) > MAX_NOTE:
        raise InputError(f"The note has {len(note):,} characters, and at most {MAX_NOTE} fit.")
    if until and not now < until <= now + LONGEST_SILENCE:
        raise InputError(f"A silence must end in the future, and within {LONGEST_SILENCE.days} days.")
    return redact_text(note)


def _repeats(row: Fault, by: str, note: str, until: datetime | None) -> bool:
    end = row.silenced_until
    same_end = abs(end - until) < _SAME_END if end and until else end == until
    return same_end and row.acknowledged_rank is not None and (row.acknowledged_by, row.note) == (by, note)


def _save(view: FleetView, rows: list[Fault], earlier: list[Fault]) -> None:
    save_faults([*rows, *earlier])
    groups = defaultdict(list)
    for row in rows:
        groups[row.place_id, *_words(row)].append(row)
    places = Place.objects.in_bulk({each.place_id for each in rows})
    save_entries(
        replace(entry_about(group, kind, text, location_at(places[place]), view.now), by=view.principal.name)
        for (place, kind, text), group in groups.items()
    )


def _words(row: Fault) -> tuple[str, str]:
    if row.silenced_until:
        return "silenced", f"Problem silenced until {moment(row.silenced_until)}: {row.note}"
    if row.acknowledged_at:
        return "acknowledged", f"Problem acknowledged: {row.note}"
    return "unacknowledged", "Problem no longer acknowledged."

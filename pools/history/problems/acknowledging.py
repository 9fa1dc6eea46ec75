"""Acknowledges or silences a problem. That changes its place in lists, and never a pool's health."""

from datetime import datetime, timedelta

from django.db import transaction

from pools.access.principal import Principal
from pools.access.roles import Role
from pools.actions.authorization import require_role
from pools.fleet.errors import ConflictError, InputError
from pools.fleet.view import FleetView
from pools.history.entries import CHUNK, NewEntry, save_entries
from pools.history.location import stable_id
from pools.history.models import Place
from pools.history.problems.models import Occurrence, lock_problems
from pools.history.problems.problem import Problem
from pools.history.problems.queries import find_problem
from pools.history.problems.store import location_at
from pools.status.wording import moment
from topology.records.redact import redact_text

MAX_NOTE = 250
LONGEST_SILENCE = timedelta(days=30)
# A form that is sent twice gives ends this close together.
_SAME_END = timedelta(minutes=1)
_COLUMNS = ("acknowledged_at", "acknowledged_by", "note", "silenced_until", "worst_rank", "most_machines")


def may_acknowledge(principal: Principal, row: Occurrence) -> bool:
    role = principal.role_in(row.sighting.management, row.sighting.namespace)
    return role is not None and role >= Role.ON_CALL


@transaction.atomic
def acknowledge(
    view: FleetView, id: str, note: str, until: datetime | None = None, as_of: datetime | None = None
) -> Problem:
    """With `until` it is a silence. It covers the caller's part of the problem, as it was at `as_of`."""
    rows = _own_part(view, id)
    note, by = _checked(note, until, view.now), view.principal.name
    if as_of and any(each.raised_at > as_of for each in rows):
        raise ConflictError("The problem has got worse since you read it. Look at it again.", "worsened")
    rows = [each for each in rows if not _repeats(each, by, note, until)]
    for row in rows:
        row.acknowledged_at, row.acknowledged_by, row.note, row.silenced_until = view.now, by, note, until
        row.worst_rank, row.most_machines = row.sighting.finding.rank, row.sighting.finding.machines
    if until:
        _save(view, rows, "silenced", f"Problem silenced until {moment(until)}: {note}")
    else:
        _save(view, rows, "acknowledged", f"Problem acknowledged: {note}")
    return find_problem(view, id)


@transaction.atomic
def withdraw(view: FleetView, id: str) -> Problem:
    """Ends an acknowledgement or a silence."""
    rows = [each for each in _own_part(view, id) if each.is_quiet(view.now)]
    for row in rows:
        row.forget_acknowledgement()
    _save(view, rows, "unacknowledged", "Problem no longer acknowledged.")
    return find_problem(view, id)


def _own_part(view: FleetView, id: str) -> list[Occurrence]:
    lock_problems()
    problem = find_problem(view, id)
    rows = [each for each in problem.current if may_acknowledge(view.principal, each)]
    if not rows:
        lead = problem.reach.lead
        require_role(view.principal, Role.ON_CALL, lead.management, lead.namespace)
    if not problem.is_open:
        raise ConflictError("The problem has closed.", "closed")
    return rows


def _checked(note: str, until: datetime | None, now: datetime) -> str:
    note = " ".join(note.replace("\0", "").split())
    if not note:
        raise InputError("Give a note, so that others know what is being done.")
    if len(note) > MAX_NOTE:
        raise InputError(f"The note has {len(note):,} characters, and at most {MAX_NOTE} fit.")
    if until and not now < until <= now + LONGEST_SILENCE:
        raise InputError(f"A silence must end in the future, and within {LONGEST_SILENCE.days} days.")
    return redact_text(note)


def _repeats(row: Occurrence, by: str, note: str, until: datetime | None) -> bool:
    end = row.silenced_until
    same_end = abs(end - until) < _SAME_END if end and until else end == until
    return same_end and row.acknowledged_at is not None and (row.acknowledged_by, row.note) == (by, note)


def _save(view: FleetView, rows: list[Occurrence], kind: str, text: str) -> None:
    Occurrence.objects.bulk_update(rows, _COLUMNS, batch_size=CHUNK)
    places = Place.objects.in_bulk({each.place_id for each in rows})
    save_entries(
        NewEntry(
            stable_id(each.id, kind, view.now),
            view.now,
            f"problem-{kind}",
            text,
            location_at(places[each.place_id]),
            by=view.principal.name,
            data={"problem": each.problem},
        )
        for each in rows
    )

"""The timeline of the fleet, a cluster, a pool or a machine. It reads only SQL, so it outlives them."""

from datetime import timedelta
from typing import Any

from django.db.models import Max
from django.http import HttpResponse
from django.utils.http import content_disposition_header

from pools.fleet.errors import InputError
from pools.fleet.periods import period_choices
from pools.fleet.view import FleetView
from pools.history import queries
from pools.history.models import HistoryEntry, Place
from pools.history.reading import (
    TOPICS,
    TimelineFilter,
    TimelineSubject,
    gone_since,
    matching,
    read_page,
    subject_named,
)
from pools.status.wording import moment
from pools.web.exports import csv_response
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Input, Section
from pools.web.pages.activity import lanes
from pools.web.pages.fleet import departed
from pools.web.timeline_rows import ShownEntry, as_markdown, shown
from pools.web.visit import Visit
from topology.records import PoolKey

PAGE_SIZE = 50
MOST_EXPORTED = 20_000
DRAWN_BY_DEFAULT = timedelta(hours=36)
AROUND_A_MOMENT = timedelta(hours=1)


@live_page(Audience.SCOPES)
def fleet_page(visit: Visit) -> Declared:
    return _respond(visit, TimelineSubject())


@live_page(Audience.SCOPES)
def page(visit: Visit, management: str, namespace: str, kind: str, name: str) -> Declared:
    view = visit.view
    if kind == "machine" and (life := departed.asked_for(visit, view, management, namespace)):
        return _respond(visit, TimelineSubject(management, life.place.pool, life))
    return _respond(visit, subject_named(view, management, namespace, kind, name))


def _respond(visit: Visit, subject: TimelineSubject) -> Declared:
    view, chosen = visit.view, TimelineFilter(visit.query)
    chosen.check()
    if (at := chosen.time("at")) and at > view.now:
        raise InputError(f"at: that is in the future. It is now {moment(view.now)}.")
    if visit.export_format:
        return _export(visit, view, subject, chosen)
    latest = matching(view, subject, chosen).values_list("id", flat=True).first()
    # An entry can be dated before the latest, so the highest ID in scope counts too.
    entries = HistoryEntry.objects.all()
    # For a selector, finding that ID would cost more than drawing the page again for nothing.
    entries = entries if view.principal.has_selector else queries.in_scope(entries, view)
    topics = inputs.in_scope(view, "history", "actions")
    written = Input(topics, (latest, entries.aggregate(Max("id"))), exact=False)
    return [Section("timeline/page.html", [written], lambda: _context(visit, view, subject, chosen))]


def _name(subject: TimelineSubject) -> str:
    return subject.life.name if subject.life else subject.within.name if subject.within else ""


def _context(
    visit: Visit, view: FleetView, subject: TimelineSubject, chosen: TimelineFilter
) -> dict[str, Any]:
    found = read_page(view, subject, chosen, PAGE_SIZE)
    pool = subject.within if isinstance(subject.within, PoolKey) and not subject.life else None
    context: dict[str, Any] = {
        "subject": subject,
        "name": _name(subject),
        "rows": [
            (row, lanes.moment_url(visit, row.at) if pool else "") for row in map(shown, found.merged())
        ],
        "next": found.next,
        "topics": list(TOPICS),
        "periods": period_choices(chosen.cleaned_data["hours"]),
        "chosen": chosen.cleaned_data,
        "pool": pool,
        "kept_on_picking": [(name, value) for name, value in visit.query.items() if name != "at"],
    }
    if subject.within is None:
        return context
    whole = FleetView(view.principal), subject.management, subject.within
    last = queries.entries(*whole).first() or queries.lives(*whole).first()
    place: Place | None = last.place if last else None
    noun = "machine" if subject.life else "pool" if pool else "cluster"
    gone_at = subject.life.gone_at if subject.life else gone_since(*whole)
    context |= {"place": place, "noun": noun, "gone_at": gone_at}
    if pool:
        at, start = chosen.time("at"), chosen.start(view.now)
        end = min(filter(None, [view.now, chosen.time("until"), gone_at]))
        if start is None and at and at <= end:
            start, end = at - AROUND_A_MOMENT, min(end, at + AROUND_A_MOMENT)
        start = start or end - DRAWN_BY_DEFAULT
        drawing = lanes.over_time(visit, view, subject.management, pool, start, end)
        context |= drawing
        if at:
            lanes.mark_moment(drawing["figure"], at)
            context["then"] = lanes.at_moment(view, subject.management, pool, at)
    return context


def _export(visit: Visit, view: FleetView, subject: TimelineSubject, chosen: TimelineFilter) -> HttpResponse:
    if visit.query["format"] not in ("csv", "md"):
        raise InputError("format: give csv or md.")
    if matching(view, subject, chosen)[MOST_EXPORTED:].exists():
        raise InputError(f"An export holds at most {MOST_EXPORTED:,} entries. Choose a shorter period.")
    rows = [shown(each) for each in reversed(read_page(view, subject, chosen, MOST_EXPORTED).merged())]
    name = _name(subject) or "fleet"
    if visit.query["format"] == "csv":
        return csv_response(f"{name}-timeline", ShownEntry._fields, rows)
    start, until, topic = chosen.start(view.now), chosen.time("until"), chosen.cleaned_data["topic"]
    notes = [f"From {moment(start) if start else 'the first entry'} to {moment(until or view.now)}."]
    notes += [f"In {subject.management} / {subject.within.namespace}."] if subject.within else []
    notes += [f"Only {topic}."] if topic else []
    notes += [f"Only what has the labels {view.selector.text}."] if view.selector else []
    text = as_markdown(f"Timeline of {_name(subject) or 'the fleet'}", notes, rows)
    response = HttpResponse(text, content_type="text/markdown; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, f"{name}-timeline.md") or "attachment"
    return response

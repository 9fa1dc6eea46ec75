"""The Machines page: every machine of the fleet, worst first."""

from typing import Any
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_POST

from pools.fleet.contents import not_live, partly_read
from pools.fleet.errors import ConflictError, InputError
from pools.fleet.hotspots import hotspots
from pools.fleet.machines import DEFAULT_MACHINE_SORT, MACHINE_SORTS, MachineListing
from pools.fleet.search import MAX_QUERY
from pools.fleet.view import FleetView
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Section
from pools.web.pages.fleet.machine_breakdown import breakdowns_of
from pools.web.pages.fleet.machine_menus import counted_menus, state_chips
from pools.web.pages.fleet.machine_table import all_columns, chosen_columns, export_machines, lines_of
from pools.web.selection import all_that_match, gone_ticks, matches_of, resolve_selection, ticks_in
from pools.web.visit import Visit, view_of

PAGE_SIZE = 50
_HOTSPOT_WORDS = {"zone": "in the zone", "os_image": "on the image", "instance_type": "on the instance type"}


@live_page(Audience.ROLES)
def page(visit: Visit) -> Declared:
    if len(visit.query.get("q", "")) > MAX_QUERY:
        raise InputError(f"A filter can be at most {MAX_QUERY} characters long.")
    view, sort = visit.view, visit.query.get("sort", "")
    sort = sort if sort.removeprefix("-") in MACHINE_SORTS else DEFAULT_MACHINE_SORT
    fleet = inputs.fleet_input(view)
    age_error = ""
    try:
        listing = MachineListing(view, visit.query)
    except InputError as error:
        # An open page shows each keystroke's result, so a half-typed age must not make it look broken.
        if not visit.is_update:
            raise
        listing, age_error = MachineListing(view, visit.query.dict() | {"age": ""}), error.message
    if visit.export_format == "csv":
        return export_machines(listing.ordered(sort), _gaps(view))
    return [Section("machine/list.html", [fleet], lambda: _context(visit, listing, sort, age_error))]


@require_POST
def export_selection(request: HttpRequest) -> HttpResponse:
    view = view_of(request)
    selection = resolve_selection(view, request.POST)
    missing = [f"{name} was selected, but is gone or cannot be seen" for name in selection.missing]
    return export_machines(selection.machines, [*missing, *_gaps(view)])


@require_POST
def check_ticks(request: HttpRequest) -> HttpResponse:
    """For static/js/selection.js: the ticks that "Select all" stands for, or else which ticks are gone."""
    view, form = view_of(request), request.POST
    if not form.get("all"):
        return JsonResponse({"gone": [*map(str, gone_ticks(view, ticks_in(form)))]})
    try:
        return JsonResponse({"ticks": [each.id for each in all_that_match(view, form)]})
    except ConflictError as error:
        return JsonResponse({"refusal": error.message})


def _gaps(view: FleetView) -> list[str]:
    statuses = view.machine_statuses
    return [
        *(f"{name} is not live, so machines may be missing" for name in not_live(statuses)),
        *(f"{name} is only partly read, so machines may be missing" for name in partly_read(statuses)),
    ]


def _context(visit: Visit, listing: MachineListing, sort: str, age_error: str) -> dict[str, Any]:
    view, asked = visit.view, visit.query.dict() | {"selector": visit.view.selector.text}

    def link(**changes: str) -> str:
        query = {name: value for name, value in (asked | {"page": ""} | changes).items() if value}
        return f"{visit.path}?{urlencode(query, safe=',:')}".removesuffix("?")

    machines = [] if age_error else listing.ordered(sort)
    shown = Paginator(machines, PAGE_SIZE).get_page(visit.query.get("page"))
    columns, (menus, more_menus) = chosen_columns(visit), counted_menus(listing)
    filters = listing.filters | ({"q": text} if (text := asked.get("q", "").strip()) else {})
    if age_error:
        filters |= {"age": asked["age"]}
    choices = []
    for column in (everything := all_columns()):
        toggled = [each.name for each in everything if (each in columns) != (each == column)]
        choices.append((column, column in columns, link(columns=",".join(toggled) or "name")))
    return {
        "statuses": view.machine_statuses,
        "complete": not _gaps(view),
        "count": shown.paginator.count,
        "filters": urlencode(filters),
        "matches": matches_of([] if age_error else listing.machines, urlencode(filters)),
        "clear_url": link(**dict.fromkeys(filters, "")),
        "age_range": listing.age_range,
        "age_error": age_error,
        "menus": menus,
        "more_menus": more_menus,
        "chips": [(chip, link(**chip.change)) for chip in state_chips(listing)],
        "hotspots": [
            (spot, _HOTSPOT_WORDS[spot.facet], link(**{spot.facet: spot.value}, state="", attention="true"))
            for spot in hotspots(listing.but_for("state", "attention"))
        ],
        "breakdowns": breakdowns_of(listing, link) if shown else [],
        "columns": columns,
        "column_choices": choices,
        "sortable": MACHINE_SORTS,
        "sort": sort,
        "page": shown,
        "lines": lines_of(view, shown, columns),
    }

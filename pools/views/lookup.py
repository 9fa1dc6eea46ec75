"""The page that looks up a pasted list."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from pools.source.errors import InputError
from pools.source.fleet import not_live, partly_read
from pools.timeline.lookup import LookupResult, look_up
from pools.views.machine_table import TITLES, MachineColumn, lines_of
from pools.web.scope import view_of

_COLUMNS = [MachineColumn(name, TITLES[name]) for name in ("namespace", "cluster", "pool", "zone", "age")]


@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    """A list comes by POST, since it can be longer than an address may be. Nothing is changed."""
    if request.method != "POST":
        return render(request, "machine/lookup.html")
    text = request.POST.get("text", "")
    try:
        return lookup_response(request, text, look_up(view_of(request), text))
    except InputError as error:
        return render(request, "machine/lookup.html", {"text": text, "error": error.message}, status=400)


def lookup_response(request: HttpRequest, text: str, found: LookupResult) -> HttpResponse:
    view = view_of(request)
    lines = lines_of((match.machine for match in found.matches), _COLUMNS)
    context: dict[str, Any] = {
        "text": text,
        "found": found,
        "now": view.now,
        "statuses": view.machine_statuses,
        "incomplete": not_live(view.machine_statuses) or partly_read(view.machine_statuses),
        "columns": _COLUMNS,
        "lines": [line._replace(match=match) for line, match in zip(lines, found.matches, strict=True)],
        "ambiguous": [(each, lines_of(each.candidates[:10], [])) for each in found.ambiguous],
    }
    return render(request, "machine/lookup.html", context)

"""The page that looks up a pasted list."""

from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods
from redis import RedisError

from pools.fleet.contents import not_live, partly_read, version_of
from pools.fleet.errors import InputError
from pools.history.lookup import LookupResult, look_up
from pools.web.live.rendering import render_live
from pools.web.pages.fleet.machine_table import TITLES, MachineColumn, lines_of
from pools.web.scope import view_of
from topology.mirror.status import ManagementStatus

_COLUMNS = [MachineColumn(name, TITLES[name]) for name in ("namespace", "cluster", "pool", "zone", "age")]


@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    """A list comes by POST, since it can be longer than an address may be. Nothing is changed."""
    if request.method != "POST" and "X-Revision" in request.headers:
        return _recovery(request)
    if request.method != "POST":
        return render(request, "machine/lookup.html")
    text = request.POST.get("text", "")
    try:
        return lookup_response(request, text, look_up(view_of(request), text))
    except InputError as error:
        return render(request, "machine/lookup.html", {"text": text, "error": error.message}, status=400)
    except RedisError:
        # The usual error page tries again by reloading, which would lose the list.
        # A second failure is left to the reader, or the page would ask a struggling Redis without pause.
        recovery_url = "again" not in request.POST and _recovery_url([])
        context = {"text": text, "unreadable": True, "recovery_url": recovery_url}
        return render(request, "machine/lookup.html", context, status=503)


def lookup_response(request: HttpRequest, text: str, found: LookupResult) -> HttpResponse:
    view = view_of(request)
    lines = lines_of(view, (match.machine for match in found.matches), _COLUMNS)
    context: dict[str, Any] = {
        "text": text,
        "found": found,
        "now": view.now,
        "statuses": view.machine_statuses,
        "incomplete": not_live(view.machine_statuses) or partly_read(view.machine_statuses),
        "recovery_url": not_live(view.machine_statuses) and _recovery_url(view.machine_statuses),
        "columns": _COLUMNS,
        "lines": [line._replace(match=match) for line, match in zip(lines, found.matches, strict=True)],
        "ambiguous": [(each, lines_of(view, each.candidates[:10], [])) for each in found.ambiguous],
    }
    return render(request, "machine/lookup.html", context)


def _recovery_url(statuses: list[ManagementStatus]) -> str:
    return f"{reverse('machines-lookup')}?{urlencode({'live': _live(statuses)}, doseq=True)}"


def _recovery(request: HttpRequest) -> HttpResponse:
    """The one live part of a result made in an outage. `live` names those that were live for it."""
    statuses = view_of(request).statuses()
    back = [name for name in _live(statuses) if name not in request.GET.getlist("live")]
    version = version_of(statuses, with_data=False)
    return render_live(request, "machine/_recovery.html", version, lambda: {"back": back})


def _live(statuses: list[ManagementStatus]) -> list[str]:
    return [each.name for each in statuses if each.state == "live"]

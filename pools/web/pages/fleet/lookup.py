"""The page that looks up a pasted list."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods
from redis import RedisError

from pools.fleet.contents import not_live, partly_read
from pools.fleet.errors import InputError
from pools.fleet.view import FleetView
from pools.history.lookup import LookupResult, look_up
from pools.web.kept_forms import PARAMETER, WHY_GONE, Kept, answer, recall
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page, serves
from pools.web.live.sections import Audience, Section
from pools.web.pages.fleet.machine_table import TITLES, MachineColumn, lines_of
from pools.web.visit import Visit, view_of
from topology.mirror.status import ManagementStatus

_COLUMNS = [MachineColumn(name, TITLES[name]) for name in ("namespace", "cluster", "pool", "zone", "age")]
_NEWCOMER = "This was not the match when the list was looked up. It may have taken over a name or an address."


class KeptList(Kept, frozen=True):
    text: str
    matched: frozenset[str] = frozenset()
    """The machines that it matched exactly when it was pasted."""
    managements: frozenset[str] = frozenset()
    """The management clusters that had data then."""


@live_page(Audience.SCOPES)
def _recovery(visit: Visit) -> Declared:
    """The one live part of a result made in an outage. `live` names those that were live for it."""
    statuses = visit.view.statuses()
    back = [name for name in _live(statuses) if name not in visit.query.getlist("live")]
    return [Section("machine/_recovery.html", [inputs.states_input(statuses)], lambda: {"back": back})]


@serves(_recovery)
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    """A list comes by POST, since it can be longer than an address may be. The fleet is not changed."""
    if request.method == "POST":
        return answer_list(request, request.POST.get("text", ""))
    if "X-Revision" in request.headers:
        return _recovery(request)
    if PARAMETER not in request.GET:
        return render(request, "machine/lookup.html")
    if pasted := recall(view_of(request).principal, request.GET[PARAMETER], KeptList):
        return _show(request, pasted)
    context = {"error": f"That list is no longer here, so paste it again. {WHY_GONE}"}
    return render(request, "machine/lookup.html", context, status=404)


def answer_list(request: HttpRequest, text: str) -> HttpResponse:
    view, pasted = view_of(request), KeptList(text)
    with suppress(InputError, RedisError):  # Its page gives the cause.
        matched = frozenset(each.machine.id for each in look_up(view, text).matches)
        pasted = KeptList(text, matched, frozenset(each.name for each in view.statuses() if each.has_data))
    return answer(request, "machines-lookup", pasted, _show)


def _show(request: HttpRequest, pasted: KeptList) -> HttpResponse:
    text = pasted.text
    try:
        return _result(request, text, _look_up_again(view_of(request), pasted))
    except InputError as error:
        return render(request, "machine/lookup.html", {"text": text, "error": error.message}, status=400)
    except RedisError:
        # A second failure is left to the reader, or the page would ask a struggling Redis without pause.
        recovery_url = "again" not in request.POST and _recovery_url([])
        context = {"text": text, "unreadable": True, "recovery_url": recovery_url}
        return render(request, "machine/lookup.html", context, status=503)


def _look_up_again(view: FleetView, pasted: KeptList) -> LookupResult:
    """A match with a caution is not ticked, so a line's tick never passes to another machine."""
    found = look_up(view, pasted.text)
    for place, match in enumerate(found.matches):
        is_new = (
            match.machine.home.management in pasted.managements and match.machine.id not in pasted.matched
        )
        if is_new and not match.caution:
            found.matches[place] = match._replace(caution=_NEWCOMER)
    return found


def _result(request: HttpRequest, text: str, found: LookupResult) -> HttpResponse:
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


def _live(statuses: list[ManagementStatus]) -> list[str]:
    return [each.name for each in statuses if each.state == "live"]

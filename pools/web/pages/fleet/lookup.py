"""The page that looks up a pasted list."""

from contextlib import suppress
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods
from redis import RedisError

from pools.fleet.contents import not_live, partly_read
from pools.fleet.errors import DomainError, InputError, NotFoundError
from pools.fleet.view import FleetView
from pools.history.lookup import LookupResult, look_up
from pools.web.errors import status_of
from pools.web.kept_forms import PARAMETER, WHY_GONE, Kept, answer, recall
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page, serves
from pools.web.live.sections import Audience, Section
from pools.web.pages.fleet.machine_table import TITLES, MachineColumn, lines_of
from pools.web.visit import Visit, view_of

_TEMPLATE = "machine/lookup.html"
_COLUMNS = [MachineColumn(name, TITLES[name]) for name in ("namespace", "cluster", "pool", "zone", "age")]
_NEWCOMER = "This was not the match when the list was looked up. It may have taken over a name or an address."


class KeptList(Kept, frozen=True):
    text: str
    matched: frozenset[str] = frozenset()
    """The machines that it matched exactly when it was pasted."""
    managements: frozenset[str] = frozenset()
    """The management clusters that had data then."""


@live_page(Audience.PERSON)
def _results(visit: Visit) -> Declared:
    view = visit.view
    if not (pasted := recall(view.principal, visit.query.get(PARAMETER, ""), KeptList)):
        raise NotFoundError(f"That list is no longer here, so paste it again. {WHY_GONE}")
    try:
        context = _context(view, pasted)
    except RedisError:
        # A page that is open keeps its result, and says that it is not live.
        if visit.is_update:
            raise
        return [Section(_TEMPLATE, [], lambda: {"text": pasted.text, "unreadable": True})]
    shown = context["found"], [line.freeze for line in context["lines"]]
    return [Section(_TEMPLATE, [inputs.found_input(view, context["statuses"], shown)], lambda: context)]


@serves(_results)
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    """A list comes by POST, since it can be longer than an address may be. The fleet is not changed."""
    if request.method == "POST":
        return answer_list(request, request.POST.get("text", ""))
    if PARAMETER not in request.GET:
        return render(request, _TEMPLATE)
    try:
        return _results(request)
    except (InputError, NotFoundError) as error:
        pasted = recall(view_of(request).principal, request.GET[PARAMETER], KeptList)
        return _refusal(request, pasted.text if pasted else "", error)


def answer_list(request: HttpRequest, text: str) -> HttpResponse:
    view, pasted = view_of(request), KeptList(text)
    with suppress(InputError, RedisError):  # Its page gives the cause.
        matched = frozenset(each.machine.id for each in look_up(view, text).matches)
        pasted = KeptList(text, matched, frozenset(each.name for each in view.statuses if each.has_data))
    return answer(request, "machines-lookup", pasted, _show_once)


def _show_once(request: HttpRequest, pasted: KeptList) -> HttpResponse:
    """For a list that has no address, and so cannot be live."""
    view = view_of(request)
    try:
        return render(request, _TEMPLATE, _context(view, pasted) | {"as_of": view.now})
    except InputError as error:
        return _refusal(request, pasted.text, error)
    except RedisError:
        context = {"text": pasted.text, "unreadable": True, "as_of": view.now}
        return render(request, _TEMPLATE, context, status=503)


def _refusal(request: HttpRequest, text: str, error: DomainError) -> HttpResponse:
    return render(request, _TEMPLATE, {"text": text, "error": error.message}, status=status_of(error))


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


def _context(view: FleetView, pasted: KeptList) -> dict[str, Any]:
    found = _look_up_again(view, pasted)
    lines = lines_of(view, (match.machine for match in found.matches), _COLUMNS)
    return {
        "text": pasted.text,
        "found": found,
        "statuses": view.machine_statuses,
        "incomplete": not_live(view.machine_statuses) or partly_read(view.machine_statuses),
        "columns": _COLUMNS,
        "lines": [line._replace(match=match) for line, match in zip(lines, found.matches, strict=True)],
        "ambiguous": [(each, lines_of(view, each.candidates[:10], [])) for each in found.ambiguous],
    }

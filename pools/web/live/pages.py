"""Serves a live page: whole, in its personal shell, or as the sections that a polling tab lacks."""

import functools
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.template.backends.utils import csrf_input
from django.template.loader import render_to_string
from markupsafe import Markup

from pools.access.principal import principal_of
from pools.web.context import BLANK_CSRF_INPUT
from pools.web.live import store
from pools.web.live.rendering import Rendering, is_of_a_whole_page, render_section, revision_of
from pools.web.live.sections import Audience, Section
from pools.web.visit import Visit

# A page's function takes the visit and the route's arguments. It may answer by itself instead, with a
# redirect or an export, but not to an update.
Declared = list[Section] | HttpResponse
_View = TypeVar("_View", bound=Callable[..., HttpResponse])

_OUTAGE_NOTICE = Section("parts/_database_outage.html", [], dict)


class Drawn(NamedTuple):
    renderings: list[Rendering]
    topics: frozenset[str]


class LivePage:
    """A Django view. A stream calls `draw`, with no request."""

    def __init__(self, declare: Callable[..., Declared], audience: Audience) -> None:
        functools.update_wrapper(self, declare)
        self._declare, self.audience = declare, audience
        self.live_page = self

    def __call__(self, request: HttpRequest, **route: Any) -> HttpResponse:
        return self.respond(request, route)

    def respond(
        self, request: HttpRequest, route: Mapping[str, Any], once: Mapping[str, Any] | None = None
    ) -> HttpResponse:
        """`once` is more context for this answer alone, which is then drawn without the store."""
        if request.method not in ("GET", "HEAD"):
            return HttpResponseNotAllowed(["GET", "HEAD"])
        shown = request.headers.get("X-Revision")
        visit = Visit(self.audience.of(principal_of(request)), request.path, request.GET, bool(shown))
        # Whatever a person has just done or asked for gets an answer of its own.
        timed = bool(shown) and "X-Timed-Poll" in request.headers
        renderings = timed and store.store.recent(visit, shared=self.audience is not Audience.PERSON)
        if not renderings:
            drawn = self.draw(visit, route, opening=shown in (None, "none"), once=once)
            if not isinstance(drawn, Drawn):
                return drawn
            renderings = drawn.renderings
        revision = revision_of(renderings)
        if shown == revision:
            response = HttpResponse(status=204)
        elif shown and "X-Keeps-Sections" in request.headers:
            response = HttpResponse(_update(renderings, shown))
        elif shown:  # From a wall screen, or from a tab that an earlier release served.
            response = HttpResponse(_joined(request, renderings))
        else:
            response = HttpResponse(_whole(request, renderings))
        response["X-Revision"] = revision
        response["Cache-Control"] = "no-store"
        response["Vary"] = "X-Revision"
        return response

    def draw(
        self, visit: Visit, route: Mapping[str, Any], *, opening: bool, once: Mapping[str, Any] | None = None
    ) -> Drawn | HttpResponse:
        """The visit's principal must be the one that stands for the page's audience."""
        checked_at, sections = time.monotonic(), self._declare(visit, **route)
        if isinstance(sections, HttpResponse):
            return sections
        if visit.view.database_outage and is_of_a_whole_page(sections[0]):
            sections = [_OUTAGE_NOTICE, *sections]
        if once:
            renderings = [render_section(each, visit, once) for each in sections]
        else:
            renderings = store.store.renderings(visit, sections, checked_at, opening=opening)
        return Drawn(renderings, store.topics_of(visit, sections))


def live_page(audience: Audience) -> Callable[[Callable[..., Declared]], LivePage]:
    return lambda declare: LivePage(declare, audience)


def serves(page: LivePage) -> Callable[[_View], _View]:
    """For a view that takes forms too, and hands other requests to a live page. Streams find the page."""

    def mark(view: _View) -> _View:
        view.live_page = page  # type: ignore[attr-defined]
        return view

    return mark


def _update(renderings: list[Rendering], shown: str) -> str:
    """static/js/morph.js leaves a section as it is where it finds a placeholder."""
    held = shown.split(".")
    return "".join(
        f'<div data-unchanged="{each.digest}"></div>' if each.digest in held else each.html
        for each in renderings
    )


def _joined(request: HttpRequest, renderings: list[Rendering]) -> str:
    html = "".join(each.html for each in renderings)
    return html.replace(BLANK_CSRF_INPUT, csrf_input(request)) if BLANK_CSRF_INPUT in html else html


def _whole(request: HttpRequest, renderings: list[Rendering]) -> str:
    html = _joined(request, renderings)
    if not (shell := next(filter(None, (each.shell for each in renderings)), None)):
        return html
    context = {name: Markup(text) for name, text in (shell | {"sections": html}).items()}
    return render_to_string("live.html", context | {"revision": revision_of(renderings)}, request)

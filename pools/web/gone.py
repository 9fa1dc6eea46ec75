"""Tells someone who is watching a page that its object has been deleted."""

import functools
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from pools.source.errors import NotFoundError
from pools.web.live import render_live
from pools.web.scope import view_of

_Page = Callable[..., HttpResponse]


def says_when_gone(noun: str) -> Callable[[_Page], _Page]:
    """An error would leave the last state on the screen, such as "Healthy". So an update says "Gone"."""

    def decorate(page: _Page) -> _Page:
        @functools.wraps(page)
        def watched(request: HttpRequest, *args: str, **route: str) -> HttpResponse:
            try:
                return page(request, *args, **route)
            except NotFoundError:
                if "X-Revision" not in request.headers:
                    raise
                view, management = view_of(request), route["management"]
                known = any(each.name == management for each in view.statuses())
                if not (known and view.can_see(management, route["namespace"])):
                    raise
            context = {"noun": noun, "name": route["name"]}
            return render_live(request, "parts/_gone.html", None, lambda: context)

        return watched

    return decorate

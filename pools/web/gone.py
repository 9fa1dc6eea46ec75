"""What the page of a pool or a cluster does once that has been deleted."""

import functools
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from pools.fleet.errors import NotFoundError
from pools.history.reading import gone_since
from pools.web.live.rendering import render_live
from pools.web.scope import view_of
from pools.web.timeline_rows import timeline_url
from topology.records import ClusterKey, PoolKey

_Page = Callable[..., HttpResponse]


def says_when_gone(noun: str) -> Callable[[_Page], _Page]:
    """An error would leave the last state on the screen, such as "Healthy". So an update says "Gone".

    Actions, campaigns and departed machines keep their links to it, so opening one leads to its timeline.
    """

    def decorate(page: _Page) -> _Page:
        @functools.wraps(page)
        def watched(request: HttpRequest, *args: str, **route: str) -> HttpResponse:
            try:
                return page(request, *args, **route)
            except NotFoundError:
                view, management = view_of(request), route["management"]
                known = any(each.name == management for each in view.statuses())
                if not (known and view.can_see(management, route["namespace"])):
                    raise
                timeline = "" if noun == "class" else _timeline_if_deleted(request, **route)
                if "X-Revision" not in request.headers:
                    if timeline and "format" not in request.GET:
                        return redirect(timeline)
                    raise
            context = {"noun": noun, "name": route["name"], "timeline": timeline}
            return render_live(request, "parts/_gone.html", timeline, lambda: context)

        return watched

    return decorate


def _timeline_if_deleted(
    request: HttpRequest, management: str, namespace: str, name: str, kind: str = ""
) -> str:
    key = PoolKey(namespace, kind.lower(), name) if kind else ClusterKey(namespace, name)
    deleted = gone_since(view_of(request), management, key)
    return timeline_url(management, namespace, kind.lower() or "cluster", name) if deleted else ""

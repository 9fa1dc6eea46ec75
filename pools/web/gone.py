"""What the page of a pool or a cluster does once that has been deleted."""

import functools
from collections.abc import Callable

from django.shortcuts import redirect

from pools.fleet.errors import NotFoundError
from pools.history.reading import gone_since
from pools.web.live.pages import Declared
from pools.web.live.sections import Input, Section
from pools.web.timeline_rows import timeline_url
from pools.web.visit import Visit
from topology.mirror.topics import topics_within
from topology.records import ClusterKey, PoolKey

_Declare = Callable[..., Declared]


def says_when_gone(noun: str) -> Callable[[_Declare], _Declare]:
    """An error would leave the last state on the screen, such as "Healthy". So an update says "Gone".

    Actions, campaigns and departed machines keep their links to it, so opening one leads to its timeline.
    """

    def decorate(declare: _Declare) -> _Declare:
        @functools.wraps(declare)
        def watched(visit: Visit, **route: str) -> Declared:
            try:
                return declare(visit, **route)
            except NotFoundError:
                view, management = visit.view, route["management"]
                known = any(each.name == management for each in view.statuses)
                if not (known and view.principal.reaches(management, route["namespace"])):
                    raise
                timeline = "" if noun == "class" else _timeline_if_deleted(visit, **route)
                if not visit.is_update:
                    if timeline and "format" not in visit.query:
                        return redirect(timeline)
                    raise
            return gone_sections(management, route["namespace"], noun, route["name"], timeline)

        return watched

    return decorate


def gone_sections(management: str, namespace: str, noun: str, name: str, timeline: str = "") -> list[Section]:
    """It may come back, and history may yet record that it went."""
    topics = topics_within("mirror", management, namespace) | topics_within("history", management, namespace)
    context = {"noun": noun, "name": name, "timeline": timeline}
    return [Section("parts/_gone.html", [Input(topics, timeline)], lambda: context)]


def _timeline_if_deleted(visit: Visit, management: str, namespace: str, name: str, kind: str = "") -> str:
    key = PoolKey(namespace, kind.lower(), name) if kind else ClusterKey(namespace, name)
    deleted = gone_since(visit.view, management, key)
    return timeline_url(management, namespace, kind.lower() or "cluster", name) if deleted else ""

"""Template context that every page has."""

from typing import Any

from django import db
from django.conf import settings
from django.http import HttpRequest
from django.urls import get_script_prefix
from django.utils.functional import SimpleLazyObject
from markupsafe import Markup
from redis import RedisError

from pools.access.roles import Role
from pools.access.selector import MAX_SELECTOR
from pools.actions.log_queries import selected_actions
from pools.actions.models import Action
from pools.fleet.labels import labels_in, likely_typos
from pools.fleet.selector import SelectorError
from pools.web import kept_forms
from pools.web.links import route_url
from pools.web.visit import Visit, visit_of

# Readers share a section, so its token is filled in later: by the shell, and then by static/js/live.js.
BLANK_CSRF_INPUT = '<input type="hidden" name="csrfmiddlewaretoken" value="">'


def site(request: HttpRequest) -> dict[str, Any]:
    """For the shell, and for pages that are not live."""
    visit = visit_of(request)
    is_search = request.resolver_match is not None and request.resolver_match.url_name == "search"
    return _of_visit(visit) | {
        "database_outage": SimpleLazyObject(lambda: visit.database_outage),
        "search_text": visit.query.get("q", "") if is_search else "",
        "navigation": lambda: _navigation(request),
    }


def section_context(visit: Visit) -> dict[str, Any]:
    return _of_visit(visit) | {
        "database_outage": visit.database_outage,
        "csrf_input": Markup(BLANK_CSRF_INPUT),
    }


def _of_visit(visit: Visit) -> dict[str, Any]:
    return {
        "query": visit.query,
        "path": visit.path,
        "principal": visit.principal,
        "simulated": settings.SIMULATED,
        "read_only": settings.READ_ONLY,
        "api_root": f"{get_script_prefix()}api/v1/",
        "api_docs": f"{get_script_prefix()}api/v1/docs",
        "selector": visit.applied_selector,
        "selector_box": lambda: _selector_box(visit),
    }


def _navigation(request: HttpRequest) -> list[dict[str, object]]:
    module = request.resolver_match.func.__module__ if request.resolver_match else ""
    folder = module.removeprefix("pools.web.pages.").partition(".")[0]
    current = "rollouts" if folder == "campaigns" else folder
    return [
        {
            "label": name.title(),
            "url": visit_of(request).with_selector(route_url(name)),
            "current": name == current,
            # The shell is not live, and Activity's own pages would soon contradict it.
            "waiting": _waiting_count(visit_of(request)) if name == "activity" and name != current else 0,
        }
        for name in ("fleet", "problems", "rollouts", "activity")
    ]


def _waiting_count(visit: Visit) -> int:
    """The proposals where this reader is at least on-call. No page may fail for want of it."""
    try:
        waiting = Action.objects.filter(visit.principal.scope_filter(Role.ON_CALL)).waiting()
        return selected_actions(visit.view, waiting).count()
    except (db.Error, RedisError, SelectorError):
        return 0


def _selector_box(visit: Visit) -> dict[str, Any]:
    """For parts/_selector.html. It reads the fleet, so it is made only for a page that shows it."""
    others = visit.query.copy()
    for name in ("selector", "page", kept_forms.PARAMETER):
        others.pop(name, None)
    box = {
        "text": visit.selector_text,
        "most": MAX_SELECTOR,
        "others": [(name, value) for name, values in others.lists() for value in values],
        "clear_url": f"{visit.path}?{others.urlencode()}".removesuffix("?"),
    }
    try:
        view = visit.view
    except SelectorError as error:
        return box | {"error": error.cause}
    # On data that is missing, "nothing has this label" would be a guess.
    checkable = view.selector and view.whole_fleet.complete
    return box | {"notes": likely_typos(view.selector, labels_in(view.whole_fleet)) if checkable else []}

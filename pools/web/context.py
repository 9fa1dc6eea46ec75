"""Template context for the layout that every page shares."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.urls import get_script_prefix, reverse
from django.utils.functional import SimpleLazyObject

from pools.fleet.labels import labels_in, likely_typos
from pools.fleet.selector import MAX_SELECTOR, SelectorError
from pools.web.scope import applied_selector, database_outage_of, selector_text, view_of, with_selector


def site(request: HttpRequest) -> dict[str, Any]:
    return {
        "query": request.GET,
        "path": request.path,
        "principal": getattr(request, "principal", None),
        "simulated": settings.SIMULATED,
        "read_only": settings.READ_ONLY,
        "api_root": f"{get_script_prefix()}api/v1/",
        "api_docs": f"{get_script_prefix()}api/v1/docs",
        "database_outage": SimpleLazyObject(lambda: database_outage_of(request)),
        "selector": applied_selector(request),
        "selector_box": lambda: _selector_box(request),
        "navigation": lambda: _navigation(request),
    }


def _navigation(request: HttpRequest) -> list[dict[str, object]]:
    module = request.resolver_match.func.__module__ if request.resolver_match else ""
    folder = module.removeprefix("pools.web.pages.").partition(".")[0]
    current = "rollouts" if folder == "campaigns" else folder
    return [
        {"label": name.title(), "url": with_selector(request, reverse(name)), "current": name == current}
        for name in ("fleet", "problems", "rollouts", "activity")
    ]


def _selector_box(request: HttpRequest) -> dict[str, Any]:
    """For parts/_selector.html. It reads the fleet, so it is made only for a page that shows it."""
    others = request.GET.copy()
    for name in ("selector", "page", "kept"):
        others.pop(name, None)
    box = {
        "text": selector_text(request),
        "most": MAX_SELECTOR,
        "others": [(name, value) for name, values in others.lists() for value in values],
        "clear_url": f"{request.path}?{others.urlencode()}".removesuffix("?"),
    }
    try:
        view = view_of(request)
    except SelectorError as error:
        return box | {"error": error.cause}
    # On data that is missing, "nothing has this label" would be a guess.
    checkable = view.selector and view.whole_fleet.complete
    return box | {"notes": likely_typos(view.selector, labels_in(view.whole_fleet)) if checkable else []}

"""Template context for the layout that every page shares."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.urls import get_script_prefix, reverse

from pools.web.scope import applied_selector, with_selector


def site(request: HttpRequest) -> dict[str, Any]:
    return {
        "simulated": settings.SIMULATED,
        "read_only": settings.READ_ONLY,
        "api_root": f"{get_script_prefix()}api/v1/",
        "api_docs": f"{get_script_prefix()}api/v1/docs",
        "selector": applied_selector(request),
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

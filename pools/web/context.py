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
    sections = (
        ("Fleet", "fleet", "pools.views"),
        ("Problems", "problems", "pools.views.problems"),
        ("Rollouts", "rollouts", "pools.rollouts"),
        ("Activity", "activity", "pools.actions"),
    )
    module = "pools.actions" if module == "pools.views.timeline" else module  # it is part of Activity
    module = "pools.rollouts" if module.startswith("pools.campaigns") else module
    # The longest match wins, since one section's views can lie inside another's package.
    current = max((package for _, _, package in sections if module.startswith(package)), key=len, default="")
    return [
        {"label": label, "url": with_selector(request, reverse(name)), "current": package == current}
        for label, name, package in sections
    ]

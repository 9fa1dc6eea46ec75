"""The fleet and Rollouts for a wall screen.

The frame holds no data, so anyone may load it. static/js/wall.js fills it, with a token or the session.
"""

import hashlib
from collections import Counter
from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.templatetags.static import static
from django.urls import reverse
from django.views.decorators.http import require_safe

from pools.access.principal import principal_of
from pools.access.roles import Role
from pools.campaigns.states import UNFINISHED, CampaignState
from pools.campaigns.visibility import CampaignPart, unfinished_version, visible_campaigns
from pools.fleet.clusters import order_clusters, overviews_of
from pools.fleet.connections import management_names
from pools.fleet.contents import Fleet, not_live, partly_read, stopped_controllers
from pools.fleet.errors import DomainError, ForbiddenError
from pools.fleet.listing import DEFAULT_SORT
from pools.fleet.overview import overview_of
from pools.fleet.selector import SelectorError
from pools.fleet.view import FleetView
from pools.history.problems.attention import current_problems
from pools.history.rollouts.current_status import headline, under_way
from pools.web.errors import status_of
from pools.web.live import inputs
from pools.web.live.pages import Declared, LivePage, live_page
from pools.web.live.sections import Audience, Input, Section
from pools.web.visit import Visit
from topology.mirror.topics import topics_within

_STYLES = ("css/app.css", "css/rollouts.css", "css/wall.css")
_SCRIPTS = ("js/times.js", "js/wall.js")
# More than a screen holds. The page hides what does not fit, and says how many are left out.
_MOST_ROWS = 20
_MOST_TILES = 60
_MOST_CAMPAIGNS = 2


@require_safe
def fleet_frame(request: HttpRequest) -> HttpResponse:
    return _frame(request, "Fleet", "wall-fleet-content")


@require_safe
def rollouts_frame(request: HttpRequest) -> HttpResponse:
    return _frame(request, "Rollouts", "wall-rollouts-content")


@require_safe
def fleet_content(request: HttpRequest) -> HttpResponse:
    return _content(request, _fleet_page)


@require_safe
def rollouts_content(request: HttpRequest) -> HttpResponse:
    return _content(request, _rollouts_page)


def _frame(request: HttpRequest, title: str, content: str) -> HttpResponse:
    context = {"title": title, "source": reverse(content), "styles": _STYLES, "scripts": _SCRIPTS}
    return render(request, "wall/frame.html", context | {"build": _build()})


def _build() -> str:
    """Changes when an upgrade changes the frame's files, because their addresses hold their digests."""
    return hashlib.sha256(" ".join(map(static, _STYLES + _SCRIPTS)).encode()).hexdigest()[:12]


def _content(request: HttpRequest, page: LivePage) -> HttpResponse:
    principal = principal_of(request)
    if principal.source == "token" and any(each.role > Role.VIEWER for each in principal.scoped_roles):
        message = "This token can make changes. A wall screen takes only a viewer's token."
        return _refuse(request, ForbiddenError(message))
    try:
        response = page(request)
    except SelectorError as error:
        return _refuse(request, error)
    response["X-Build"] = _build()
    return response


@live_page(Audience.SCOPES)
def _fleet_page(visit: Visit) -> Declared:
    return [_section(visit.view, "wall/_fleet.html", _fleet)]


@live_page(Audience.SCOPES)
def _rollouts_page(visit: Visit) -> Declared:
    return [_section(visit.view, "wall/_rollouts.html", _rollouts)]


def _section(view: FleetView, template: str, details: Callable[[FleetView], dict[str, Any]]) -> Section:
    def context() -> dict[str, Any]:
        shared = {"fleet": view.fleet, "gaps": _gaps(view.fleet), "scopes": _narrow_scopes(view)}
        return shared | details(view)

    campaigns = Input(topics_within("campaigns"), unfinished_version(view), exact=False)
    return Section(template, [inputs.fleet_input(view), inputs.problems_input(view), campaigns], context)


def _refuse(request: HttpRequest, error: DomainError) -> HttpResponse:
    response = render(request, "wall/_refused.html", {"message": error.message}, status=status_of(error))
    response["X-Build"] = _build()
    return response


def _gaps(fleet: Fleet) -> dict[str, list[str]]:
    return {
        "not_live": not_live(fleet.statuses),
        "partial": partly_read(fleet.statuses),
        "stopped": [status.name for status in fleet.statuses if stopped_controllers(status)],
    }


def _narrow_scopes(view: FleetView) -> list[str]:
    """Empty if the caller sees the whole fleet."""
    whole = all(view.can_see(name, "") for name in management_names())
    return [] if whole else sorted(map(str, view.principal.scopes))


def _fleet(view: FleetView) -> dict[str, Any]:
    fleet, overview = view.fleet, overview_of(view, {})
    alarms = current_problems(view, overview)
    # A cluster's health counts all its pools, even those that the selector leaves out.
    selected = {row.cluster_id for row in fleet.clusters}
    clusters = [
        each for each in overviews_of(view.whole_fleet) if (each.management, *each.summary.key) in selected
    ]
    return {
        "totals": overview.totals,
        "alarms": alarms[:_MOST_ROWS],
        "alarm_count": len(alarms),
        "clusters": order_clusters(clusters, DEFAULT_SORT)[:_MOST_TILES],
        "cluster_count": len(clusters),
    }


def _rollouts(view: FleetView) -> dict[str, Any]:
    statuses = under_way(view.principal, view.fleet)
    states = Counter(str(each.progress.state) for each in statuses)
    # A campaign that has halted, or soaks, has no rollout under way, and must not look like nothing.
    campaigns = sorted(
        visible_campaigns(view).filter(state__in=UNFINISHED),
        key=lambda each: each.state != CampaignState.HALTED,
    )
    return {
        "campaigns": [CampaignPart(view, each) for each in campaigns[:_MOST_CAMPAIGNS]],
        "campaign_count": len(campaigns),
        "under_way": [(each, headline(each.progress, view.now)) for each in statuses[:_MOST_ROWS]],
        "count": len(statuses),
        "states": states,
        "held": states["waiting"] + states["paused"],
    }

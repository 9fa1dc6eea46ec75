"""The fleet page: totals, what needs attention, and every pool."""

from collections import Counter
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from pools.fleet import listing
from pools.fleet.contents import Fleet, PoolRow, version_of
from pools.fleet.ready_totals import ready_totals
from pools.history.problems.queries import problems_version
from pools.status.health.findings import Health
from pools.web.exports import csv_response, label_cells, label_headers
from pools.web.filters import FilterMenu, filter_menu, group_menu, grouped_page, health_chips
from pools.web.live.rendering import render_live
from pools.web.pages.problems.rows import attention_rows, attention_totals
from pools.web.scope import view_of

PAGE_SIZE = 25
MOST_ALARMS = 6
MOST_ALARMS_UNFOLDED = 200
_MENUS = {
    "management": "management clusters",
    "namespace": "namespaces",
    "cluster": "clusters",
    "kind": "kinds",
    "provider": "providers",
    "version": "versions",
}


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    view = view_of(request)
    sort = listing.known_sort(request.GET.get("sort", ""))

    def chosen(fleet: Fleet) -> list[PoolRow]:
        return listing.ordered(listing.select(fleet.pools, request.GET), sort)

    def context() -> dict[str, Any]:
        fleet = view.fleet
        filtered = _filtered(fleet, request)
        totals, alarms = totals_of(filtered), attention_rows(view, filtered, filtered=filtered is not fleet)
        shown, groups = grouped_page(request, chosen(fleet), PAGE_SIZE)
        most = MOST_ALARMS_UNFOLDED if request.GET.get("alarms") == "all" else MOST_ALARMS
        return {
            "fleet": fleet,
            "totals": totals,
            "chips": health_chips(request, totals["healths"], totals["attention"]),
            "alarms": alarms[:most],
            "alarm_totals": attention_totals(alarms),
            "more_alarms": len(alarms[most:]),
            "menus": _menus(request, fleet),
            "group_menu": group_menu(request),
            "label_columns": settings.LABELS,
            "sort": sort,
            "map_cue": "".join(str(int(status.state == "live")) for status in fleet.statuses),
            "page": shown,
            "groups": groups,
        }

    if request.GET.get("format") == "csv":
        return _export(chosen(view.fleet))
    version = version_of(view.statuses()), problems_version(view)
    audience = view.principal.scopes, view.principal.is_fleet_admin
    return render_live(request, "fleet/page.html", version, context, audience=audience)


def _filtered(fleet: Fleet, request: HttpRequest) -> Fleet:
    """By every filter but health, so that each health's count is what choosing it would list."""
    pools = listing.select(fleet.pools, {**request.GET.dict(), "health": ""})
    if len(pools) == len(fleet.pools):
        return fleet
    holders = {row.cluster_id for row in pools}
    return Fleet(fleet.statuses, pools, [row for row in fleet.clusters if row.cluster_id in holders])


def totals_of(fleet: Fleet) -> dict[str, Any]:
    summaries = [row.summary for row in fleet.pools]
    healths = Counter(summary.health for summary in summaries)
    troubled = Counter(summary.health for summary in summaries if summary.needs_attention)
    rollouts = Counter(summary.progress.state for summary in summaries if summary.progress.under_way)
    return {
        "known": any(status.has_data for status in fleet.statuses),
        "clusters": sum(row.summary.exists for row in fleet.clusters),
        "healths": healths,
        "pools": len(summaries),
        "attention": troubled.total(),
        "attention_by_health": [(health, troubled[health]) for health in Health if troubled[health]],
        "healthy": healths[Health.HEALTHY],
        "unverified": healths[Health.UNVERIFIED],
        "machines": ready_totals((row.summary, row.live) for row in fleet.pools),
        "rollouts": rollouts.total(),
        "stalled": sum(count for state, count in rollouts.items() if state == "stalled"),
    }


def _menus(request: HttpRequest, fleet: Fleet) -> list[FilterMenu]:
    only_if_asked = {"namespace", "cluster"} | (set() if len(fleet.statuses) > 1 else {"management"})
    return [
        filter_menu(request, name, plural, map(listing.FACETS[name], fleet.pools))
        for name, plural in _MENUS.items()
        if name not in only_if_asked or request.GET.get(name)
    ]


def _export(pools: list[PoolRow]) -> HttpResponse:
    fields = [
        "namespace",
        "kind",
        "name",
        "cluster",
        "health",
        "reason",
        "desired",
        "ready",
        "ready_verified",
    ]
    fields += ["version", "provider", "instance_type"]
    return csv_response(
        "pools",
        ["management", *fields, "rollout", "updated", "total", *label_headers()],
        (
            [
                row.management,
                *(getattr(row.summary, field) for field in fields),
                each.state,
                each.updated,
                each.total,
                *label_cells(row.labels),
            ]
            for row in pools
            for each in [row.summary.progress]
        ),
    )

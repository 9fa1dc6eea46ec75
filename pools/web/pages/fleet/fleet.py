"""The fleet page: totals, what needs attention, and every pool."""

import functools
from collections import Counter
from typing import Any

from django.conf import settings
from django.http import HttpResponse

from pools.fleet import listing
from pools.fleet.contents import Fleet, PoolRow
from pools.fleet.ready_totals import ready_totals
from pools.status.health.findings import Health
from pools.web.exports import csv_response, label_cells, label_headers
from pools.web.filters import FilterMenu, filter_menu, group_menu, grouped_page, health_chips
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Section
from pools.web.pages.problems.rows import attention_rows, attention_totals
from pools.web.visit import Visit

_TEMPLATE = "fleet/page.html"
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


@live_page(Audience.SCOPES)
def page(visit: Visit) -> Declared:
    view = visit.view
    sort = listing.known_sort(visit.query.get("sort", ""))

    def chosen() -> list[PoolRow]:
        return listing.ordered(listing.select(view.fleet.pools, visit.query), sort)

    @functools.cache
    def summary() -> dict[str, Any]:
        fleet = view.fleet
        filtered = _filtered(fleet, visit)
        return {"fleet": fleet, "filtered": filtered, "totals": totals_of(filtered)}

    def attention() -> dict[str, Any]:
        filtered = summary()["filtered"]
        alarms = attention_rows(view, filtered, filtered=filtered is not view.fleet)
        most = MOST_ALARMS_UNFOLDED if visit.query.get("alarms") == "all" else MOST_ALARMS
        return summary() | {
            "alarms": alarms[:most],
            "alarm_totals": attention_totals(alarms),
            "more_alarms": len(alarms[most:]),
        }

    def pools() -> dict[str, Any]:
        totals = summary()["totals"]
        shown, groups = grouped_page(visit, chosen(), PAGE_SIZE)
        return summary() | {
            "chips": health_chips(visit, totals["healths"], totals["attention"]),
            "menus": _menus(visit, view.fleet),
            "group_menu": group_menu(visit),
            "label_columns": settings.LABELS,
            "sort": sort,
            "page": shown,
            "groups": groups,
            "map_cue": "".join(str(int(status.state == "live")) for status in view.fleet.statuses),
            "sees_everything": view.can_see("", ""),
        }

    if visit.export_format == "csv":
        return _export(chosen())
    mirror = inputs.fleet_input(view)
    return [
        Section(_TEMPLATE, [mirror], summary, "heading"),
        Section(_TEMPLATE, [mirror, inputs.problems_input(view)], attention, "attention"),
        Section(_TEMPLATE, [mirror], pools, "pools"),
    ]


def _filtered(fleet: Fleet, visit: Visit) -> Fleet:
    """By every filter but health, so that each health's count is what choosing it would list."""
    pools = listing.select(fleet.pools, {**visit.query.dict(), "health": ""})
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


def _menus(visit: Visit, fleet: Fleet) -> list[FilterMenu]:
    only_if_asked = {"namespace", "cluster"} | (set() if len(fleet.statuses) > 1 else {"management"})
    return [
        filter_menu(visit, name, plural, map(listing.FACETS[name], fleet.pools))
        for name, plural in _MENUS.items()
        if name not in only_if_asked or visit.query.get(name)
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

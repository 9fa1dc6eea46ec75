"""The fleet page: totals, what needs attention, and every pool."""

import functools
from typing import Any

from django.conf import settings
from django.http import HttpResponse

from pools.fleet import listing
from pools.fleet.contents import PoolRow
from pools.fleet.overview import facet_values, listed_pools, machines_left_on, overview_of
from pools.history.problems.attention import current_problems
from pools.web.exports import csv_response, label_cells, label_headers
from pools.web.filters import FilterMenu, filter_menu, group_menu, grouped_page, health_chips
from pools.web.links import list_url
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Section
from pools.web.pages.fleet import composition
from pools.web.pages.problems.rows import attention_totals
from pools.web.visit import Visit

_TEMPLATE = "fleet/page.html"
PAGE_SIZE = 25
MOST_ALARMS = 6
MOST_ALARMS_UNFOLDED = 200
_HARDWARE = ("image", "instance_type")
_MENUS = {
    "management": "management clusters",
    "namespace": "namespaces",
    "cluster": "clusters",
    "kind": "kinds",
    "provider": "providers",
    "version": "versions",
    "image": "images",
    "instance_type": "types",
}


@live_page(Audience.SCOPES)
def page(visit: Visit) -> Declared:
    view = visit.view
    sort = listing.known_sort(visit.query.get("sort", ""))

    overview = functools.cache(lambda: overview_of(view, visit.query))

    def summary() -> dict[str, Any]:
        return {"fleet": view.fleet, "totals": overview().totals}

    def attention() -> dict[str, Any]:
        alarms = current_problems(view, overview())
        most = MOST_ALARMS_UNFOLDED if visit.query.get("alarms") == "all" else MOST_ALARMS
        return summary() | {
            "alarms": alarms[:most],
            "alarm_totals": attention_totals(alarms),
            "more_alarms": len(alarms[most:]),
        }

    def pools() -> dict[str, Any]:
        totals = summary()["totals"]
        shown, groups = grouped_page(visit, listed_pools(view, visit.query, sort), PAGE_SIZE)
        return summary() | {
            "chips": health_chips(visit, totals["healths"], totals["attention"]),
            "menus": _menus(visit),
            "left_behind": _left_behind(visit),
            "group_menu": group_menu(visit),
            "label_columns": settings.LABELS,
            "sort": sort,
            "page": shown,
            "groups": groups,
            "map_url": composition.address(visit),
            "map_cue": "".join(str(int(status.state == "live")) for status in view.fleet.statuses),
            "sees_everything": view.can_see("", ""),
        }

    if visit.export_format == "csv":
        return _export(listed_pools(view, visit.query, sort))
    mirror = inputs.fleet_input(view)
    return [
        Section(_TEMPLATE, [mirror], summary, "heading"),
        Section(_TEMPLATE, [mirror, inputs.problems_input(view)], attention, "attention"),
        Section(_TEMPLATE, [mirror], pools, "pools"),
    ]


def _menus(visit: Visit) -> list[FilterMenu]:
    fleet, values = visit.view.fleet, facet_values(visit.view)
    only_if_asked = {"namespace", "cluster"} | (set() if len(fleet.statuses) > 1 else {"management"})
    only_if_asked |= {name for name in _HARDWARE if not any(values[name])}
    return [
        filter_menu(visit, name, plural, values[name])
        for name, plural in _MENUS.items()
        if name not in only_if_asked or visit.query.get(name)
    ]


def _left_behind(visit: Visit) -> list[tuple[str, int, str]]:
    """These filters take the pools that ask for a value. Machines of other pools may run it too."""
    chosen = {name: visit.query.get(name, "").strip() for name in _HARDWARE}
    return [
        (name, machines, visit.with_selector(list_url("machines", name, value)))
        for name, value in chosen.items()
        if value and (machines := machines_left_on(visit.view, name, value))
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
        [
            "management",
            *fields,
            "rollout",
            "updated",
            "total",
            *label_headers(),
            "image",
            "zones",
            "min",
            "max",
        ],
        (
            [
                row.management,
                *(getattr(row.summary, field) for field in fields),
                each.state,
                each.updated,
                each.total,
                *label_cells(row.labels),
                *(row.summary.image, " ".join(row.summary.zones), row.summary.min, row.summary.max),
            ]
            for row in pools
            for each in [row.summary.progress]
        ),
    )

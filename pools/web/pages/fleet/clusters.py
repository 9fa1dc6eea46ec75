"""The Clusters page: a row for each, worst first."""

from collections import Counter
from typing import Any

from django.conf import settings

from pools.fleet.clusters import (
    CLUSTER_FACETS,
    CLUSTER_SORTS,
    ClusterOverview,
    order_clusters,
    select_clusters,
)
from pools.fleet.listing import DEFAULT_SORT
from pools.web.exports import csv_response, label_cells, label_headers
from pools.web.filters import filter_menu, group_menu, grouped_page, health_chips
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Section
from pools.web.visit import Visit

PAGE_SIZE = 50
_MENUS = {
    "management": "management clusters",
    "namespace": "namespaces",
    "provider": "providers",
    "region": "regions",
    "version": "versions",
}
_EXPORTED = (
    *("management", "namespace", "name", "health", "reason", "version", "pool_versions"),
    *("pools", "desired", "ready", "unchecked", "provider", "region", "class"),
    *("rollouts", "paused", "frozen", "certificates_expire", "labels"),
)


@live_page(Audience.SCOPES)
def page(visit: Visit) -> Declared:
    view, sort = visit.view, visit.query.get("sort", "")
    sort = sort if sort.removeprefix("-") in CLUSTER_SORTS else DEFAULT_SORT

    def chosen() -> list[ClusterOverview]:
        return order_clusters(select_clusters(view.clusters, visit.query), sort)

    def context() -> dict[str, Any]:
        fleet = view.whole_fleet
        of_any_health = select_clusters(view.clusters, {**visit.query.dict(), "health": ""})
        attention = sum(each.needs_attention for each in of_any_health)
        unasked = {"namespace"} if len(fleet.statuses) > 1 else {"namespace", "management"}
        shown, groups = grouped_page(visit, chosen(), PAGE_SIZE)
        return {
            "fleet": fleet,
            "statuses": view.fleet.statuses,
            "count": len(view.clusters),
            "menus": [
                filter_menu(
                    visit, name, plural, (v for each in view.clusters for v in CLUSTER_FACETS[name](each))
                )
                for name, plural in _MENUS.items()
                if name not in unasked or visit.query.get(name)
            ],
            "group_menu": group_menu(visit),
            "chips": health_chips(visit, Counter(each.health for each in of_any_health), attention),
            "label_columns": settings.LABELS,
            "sort": sort,
            "page": shown,
            "groups": groups,
        }

    if visit.export_format == "csv":
        return csv_response("clusters", [*_EXPORTED, *label_headers()], map(_cells, chosen()))
    return [Section("cluster/list.html", [inputs.fleet_input(view)], context)]


def _cells(cluster: ClusterOverview) -> list[object]:
    summary, machines = cluster.summary, cluster.machines
    return [
        *(cluster.management, summary.namespace, summary.name, cluster.health, cluster.cause[0]),
        *(summary.version, " ".join(cluster.pool_versions)),
        *(len(cluster.pools), machines.desired, machines.ready, machines.unchecked),
        *(" ".join(cluster.providers), summary.region, summary.cluster_class),
        *(len(cluster.rolling), summary.paused, summary.frozen, cluster.certificates_expire),
        ",".join(f"{key}={value}" for key, value in sorted(summary.labels.items())),
        *label_cells(summary.labels),
    ]

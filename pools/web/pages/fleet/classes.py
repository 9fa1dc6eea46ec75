"""The Classes page: a row for each ClusterClass, with its clusters."""

from typing import Any

from django.core.paginator import Paginator

from pools.fleet.classes import ClassOverview, classes_of, select_classes
from pools.web.exports import csv_response
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Section
from pools.web.visit import Visit

PAGE_SIZE = 50
MOST_CLUSTERS = 6


@live_page(Audience.SCOPES)
def page(visit: Visit) -> Declared:
    view = visit.view

    def context() -> dict[str, Any]:
        classes = classes_of(view)
        return {
            "fleet": view.whole_fleet,
            "statuses": view.fleet.statuses,
            "count": len(classes),
            "page": Paginator(select_classes(classes, visit.query), PAGE_SIZE).get_page(
                visit.query.get("page")
            ),
            "most_clusters": MOST_CLUSTERS,
        }

    if visit.export_format == "csv":
        header = ["management", "namespace", "name", "state", "reason", "clusters"]
        return csv_response("classes", header, map(_cells, select_classes(classes_of(view), visit.query)))
    return [Section("cluster/classes.html", [inputs.fleet_input(view)], context)]


def _cells(each: ClassOverview) -> list[str]:
    clusters = " ".join("/".join(cluster.summary.key) for cluster in each.clusters)
    return [each.management, each.namespace, each.name, each.state, each.reason, clusters]

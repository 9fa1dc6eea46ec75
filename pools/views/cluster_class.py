"""A ClusterClass's page."""

from collections import defaultdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from pools.health.findings import Health
from pools.source.fleet import version_of
from pools.web.live import render_live
from pools.web.scope import view_of


@require_safe
def page(request: HttpRequest, management: str, namespace: str, name: str) -> HttpResponse:
    view = view_of(request)
    cluster_class = view.cluster_class(management, namespace, name)
    statuses = [each for each in view.statuses() if each.name == management]

    def context() -> dict[str, Any]:
        fleet = view.whole_fleet
        healths: dict[tuple[str, str], list[Health]] = defaultdict(list)
        for pool in fleet.pools:
            if pool.management == management:
                healths[pool.summary.namespace, pool.summary.cluster].append(pool.summary.health)
        users = [
            (
                each,
                min(
                    healths[each.namespace, each.name], key=lambda health: health.rank, default=Health.UNKNOWN
                ),
            )
            for row in fleet.clusters
            for each in [row.summary]
            if row.management == management
            and (each.class_namespace, each.cluster_class) == (namespace, name)
        ]
        return {"management": management, "status": statuses[0], "class": cluster_class, "clusters": users}

    return render_live(request, "cluster/class.html", version_of(statuses), context)

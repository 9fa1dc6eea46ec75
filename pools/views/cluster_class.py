"""A ClusterClass's page."""

from collections import defaultdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from pools.access.principal import Principal, principal_of
from pools.connections import mirror
from pools.health.findings import Health
from pools.source.fleet import absence, read_fleet, read_statuses, version_of
from pools.web.live import render_live
from topology.records import ClusterClass


def find_class(principal: Principal, management: str, namespace: str, name: str) -> ClusterClass:
    for each in mirror().classes(management) if principal.can_see(management, namespace) else []:
        if (each.namespace, each.name) == (namespace, name):
            return each
    raise absence(principal, management, namespace, f"class {name}")


@require_safe
def page(request: HttpRequest, management: str, namespace: str, name: str) -> HttpResponse:
    principal = principal_of(request)
    cluster_class = find_class(principal, management, namespace, name)
    statuses = [each for each in read_statuses(principal) if each.name == management]

    def context() -> dict[str, Any]:
        fleet = read_fleet(principal)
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

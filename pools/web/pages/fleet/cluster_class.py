"""A ClusterClass's page."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from pools.fleet.clusters import overviews_of
from pools.fleet.contents import version_of
from pools.web.gone import says_when_gone
from pools.web.live.rendering import render_live
from pools.web.scope import view_of


@require_safe
@says_when_gone("class")
def page(request: HttpRequest, management: str, namespace: str, name: str) -> HttpResponse:
    view = view_of(request)
    cluster_class = view.cluster_class(management, namespace, name)
    statuses = [each for each in view.statuses() if each.name == management]

    def context() -> dict[str, Any]:
        users = [
            (each.summary, each.health)
            for each in overviews_of(view.whole_fleet)
            if each.management == management
            and (each.summary.class_namespace, each.summary.cluster_class) == (namespace, name)
        ]
        return {"management": management, "status": statuses[0], "class": cluster_class, "clusters": users}

    return render_live(request, "cluster/class.html", version_of(statuses), context)

"""A ClusterClass's page."""

from typing import Any

from pools.fleet.clusters import overviews_of
from pools.web.gone import says_when_gone
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Section
from pools.web.visit import Visit


@live_page(Audience.SCOPES)
@says_when_gone("class")
def page(visit: Visit, management: str, namespace: str, name: str) -> Declared:
    view = visit.view
    fleet = inputs.fleet_input(view)
    cluster_class = view.cluster_class(management, namespace, name)
    statuses = [each for each in view.statuses if each.name == management]

    def context() -> dict[str, Any]:
        users = [
            (each.summary, each.health)
            for each in overviews_of(view.whole_fleet)
            if each.management == management
            and (each.summary.class_namespace, each.summary.cluster_class) == (namespace, name)
        ]
        return {"management": management, "status": statuses[0], "class": cluster_class, "clusters": users}

    return [Section("cluster/class.html", [fleet], context)]

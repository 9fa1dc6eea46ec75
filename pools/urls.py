from django.urls import path

from pools.views import (
    cluster,
    cluster_class,
    clusters,
    composition,
    fleet,
    labels,
    lookup,
    machine,
    machines,
    management,
    objects,
    pool,
    problems,
    search,
)

urlpatterns = [
    path("", fleet.page, name="fleet"),
    path("makeup", composition.fragment, name="fleet-makeup"),
    path("clusters", clusters.page, name="clusters"),
    path("machines", machines.page, name="machines"),
    path("lookup", lookup.page, name="machines-lookup"),
    path("machines/selection", machines.export_selection, name="machines-selection"),
    path("labels", labels.suggestions, name="label-suggestions"),
    path("problems", problems.page, name="problems"),
    path("problems/<id>", problems.detail, name="problem"),
    path("problems/<id>/acknowledge", problems.acknowledge, name="problem-acknowledge"),
    path("search", search.page, name="search"),
    path("managements/<management>", management.page, name="management"),
    path("pools/<management>/<namespace>/<kind>/<name>", pool.page, name="pool"),
    path("machines/<management>/<namespace>/<name>", machine.page, name="machine"),
    path("clusters/<management>/<namespace>/<name>", cluster.page, name="cluster"),
    path("classes/<management>/<namespace>/<name>", cluster_class.page, name="cluster-class"),
    path("objects/<management>/<namespace>/<kind>/<name>", objects.page, name="object"),
]

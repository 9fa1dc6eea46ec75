"""The search page."""

from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from ninja.errors import HttpError

from pools.access.principal import principal_of
from pools.connections import mirror
from pools.source.fleet import read_statuses
from pools.web.exports import csv_response
from pools.web.links import cluster_url, machine_url, object_url, pool_url
from topology.mirror.search import INSTANCE, MAX_QUERY, Hit
from topology.records import PoolKey, Ref

MOST_HITS = 50
MOST_EXPORTED = 10_000


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    principal, text = principal_of(request), request.GET.get("q", "")
    if len(text) > MAX_QUERY:
        raise HttpError(400, f"A search can be at most {MAX_QUERY} characters long.")
    if request.GET.get("format") == "csv":
        fields = ["kind", "management", "namespace", "name", "cluster", "matched"]
        hits = mirror().search(text, principal.can_see, MOST_EXPORTED).hits
        return csv_response("search", fields, ([getattr(hit, field) for field in fields] for hit in hits))
    found, statuses = mirror().search(text, principal.can_see, MOST_HITS), read_statuses(principal)
    # Addresses repeat between clusters, so a match is the only one only if every management cluster answered.
    if found.exact == 1 and all(status.state == "live" for status in statuses):
        return redirect(hit_url(found.hits[0]))
    context = {"search_text": text, "found": found, "statuses": statuses}
    return render(request, "search.html", context | {"hits": [(hit, hit_url(hit)) for hit in found.hits]})


def hit_url(hit: Hit) -> str:
    if hit.kind == "Machine":
        return machine_url(hit.management, hit.namespace, hit.name)
    if hit.kind == "Cluster":
        return cluster_url(hit.management, hit.namespace, hit.name)
    if hit.pool and hit.kind == INSTANCE:
        return f"{pool_url(hit.management, hit.pool)}?{urlencode({'q': hit.matched})}#machines"
    if hit.pool and hit.pool == PoolKey(hit.namespace, hit.kind.lower(), hit.name):
        return pool_url(hit.management, hit.pool)
    return object_url(hit.management, Ref("", hit.kind, hit.namespace, hit.name))

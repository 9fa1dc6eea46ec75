"""The search page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from pools.source.errors import InputError
from pools.web.exports import csv_response
from pools.web.links import hit_url
from pools.web.scope import view_of
from topology.mirror.search import MAX_QUERY

MOST_HITS = 50
MOST_EXPORTED = 10_000


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    view, text = view_of(request), request.GET.get("q", "")
    if len(text) > MAX_QUERY:
        raise InputError(f"A search can be at most {MAX_QUERY} characters long.")
    if request.GET.get("format") == "csv":
        fields = ["kind", "management", "namespace", "name", "cluster", "matched"]
        hits = view.search(text, MOST_EXPORTED).hits
        return csv_response("search", fields, ([getattr(hit, field) for field in fields] for hit in hits))
    found, statuses = view.search(text, MOST_HITS), view.statuses()
    # Addresses repeat between clusters, so a match is the only one only if every management cluster answered.
    if found.exact == 1 and all(status.state == "live" for status in statuses):
        return redirect(hit_url(found.hits[0]))
    context = {"search_text": text, "found": found, "statuses": statuses}
    return render(request, "search.html", context | {"hits": [(hit, hit_url(hit)) for hit in found.hits]})

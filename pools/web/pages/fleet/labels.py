"""Suggestions for the label selector, as it is typed."""

from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html_join
from django.views.decorators.http import require_safe

from pools.access.principal import principal_of
from pools.access.selector import MAX_SELECTOR
from pools.fleet.labels import completions, labels_in
from pools.fleet.view import FleetView
from pools.web.visit import visit_of


@require_safe
def suggestions(request: HttpRequest) -> HttpResponse:
    # Not `view_of`, which would refuse a selector that is only half typed.
    labels = labels_in(FleetView(principal_of(request)).whole_fleet)
    found = completions(visit_of(request).selector_text[:MAX_SELECTOR], labels)
    return HttpResponse(format_html_join("", '<option value="{}"></option>', ((each,) for each in found)))

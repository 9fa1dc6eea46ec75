"""Gives each request its one view of the fleet."""

from urllib.parse import urlencode, urlsplit

from django.http import HttpRequest

from pools.access.principal import principal_of
from pools.fleet.database_outage import DatabaseOutage, current_outage
from pools.fleet.selector import SelectorError, parse_selector
from pools.fleet.view import FleetView


def view_of(request: HttpRequest) -> FleetView:
    """Raises SelectorError if the request's `selector` cannot be read."""
    view: FleetView | None = getattr(request, "fleet_view", None)
    if view is None:
        view = FleetView(principal_of(request), parse_selector(selector_text(request)))
        request.fleet_view = view  # type: ignore[attr-defined]
    return view


def selector_text(request: HttpRequest) -> str:
    """As it was typed. If the parameter is given several times, all of them apply."""
    return ",".join(filter(str.strip, request.GET.getlist("selector")))


def applied_selector(request: HttpRequest) -> str:
    """Empty if it was refused, so that a bad one is not passed on to other pages."""
    try:
        return view_of(request).selector.text
    except SelectorError:
        return ""


def database_outage_of(request: HttpRequest) -> DatabaseOutage | None:
    """The view's own, unless a bad selector has left the request without one."""
    try:
        return view_of(request).database_outage
    except SelectorError:
        return current_outage()


def with_selector(request: HttpRequest, url: str) -> str:
    """The address of another page, with this one's selector."""
    if not (selector := applied_selector(request)):
        return url
    parts = urlsplit(url)
    return parts._replace(
        query="&".join(filter(None, [parts.query, urlencode({"selector": selector})]))
    ).geturl()

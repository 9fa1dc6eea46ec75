"""A reader at an address. Pages are drawn from this, so a stream can draw them with no request."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlencode, urlsplit

from django.http import HttpRequest

from pools.access.principal import Principal, principal_of
from pools.fleet.database_outage import DatabaseOutage, current_outage
from pools.fleet.selector import SelectorError, parse_selector
from pools.fleet.view import FleetView

if TYPE_CHECKING:
    from django.http.request import _ImmutableQueryDict


@dataclass(frozen=True)
class Visit:
    principal: Principal
    path: str
    query: "_ImmutableQueryDict"
    is_update: bool = False
    """True for a page that is open already, which cannot be redirected or be given a file."""

    @cached_property
    def view(self) -> FleetView:
        """Raises SelectorError if the query's `selector` cannot be read."""
        return FleetView(self.principal, parse_selector(self.selector_text))

    @cached_property
    def address(self) -> tuple[str, str]:
        return self.path, self.query.urlencode()

    @property
    def export_format(self) -> str:
        return "" if self.is_update else self.query.get("format", "")

    @property
    def selector_text(self) -> str:
        """As it was typed. If the parameter is given several times, all of them apply."""
        return ",".join(filter(str.strip, self.query.getlist("selector")))

    @property
    def applied_selector(self) -> str:
        """Empty if it was refused, so that a bad one is not passed on to other pages."""
        try:
            return self.view.selector.text
        except SelectorError:
            return ""

    @property
    def database_outage(self) -> DatabaseOutage | None:
        """The view's own, unless a bad selector has left the visit without one."""
        try:
            return self.view.database_outage
        except SelectorError:
            return current_outage()

    def with_selector(self, url: str) -> str:
        """The address of another page, with this one's selector."""
        if not (selector := self.applied_selector):
            return url
        parts = urlsplit(url)
        query = "&".join(filter(None, [parts.query, urlencode({"selector": selector})]))
        return parts._replace(query=query).geturl()


def visit_of(request: HttpRequest) -> Visit:
    visit: Visit | None = getattr(request, "visit", None)
    if visit is None:
        visit = request.visit = Visit(principal_of(request), request.path, request.GET)  # type: ignore[attr-defined]
    return visit


def view_of(request: HttpRequest) -> FleetView:
    """The request's one view of the fleet."""
    return visit_of(request).view

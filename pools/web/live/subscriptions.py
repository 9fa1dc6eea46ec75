"""What a tab asks to follow. The request passes every check that a page's does."""

import re
from typing import Any, NamedTuple
from urllib.parse import unquote

from django.conf import settings
from django.http import HttpRequest, HttpResponse, QueryDict
from django.urls import Resolver404, resolve
from django.views.decorators.http import require_GET

from pools.access.principal import Principal
from pools.fleet.errors import InputError
from pools.web.live.pages import LivePage
from pools.web.live.readers import StreamReader, reader_of
from pools.web.visit import Visit

MOST_REGIONS = 8
_REGION = re.compile(r"([0-9]{1,3}) ([\w.]+) (/(?!/)[!-~]*)", re.ASCII)


class FollowedRegion(NamedTuple):
    url: str
    every: int
    """The seconds between the region's polls, where there is no stream."""
    revision: str
    page: LivePage
    route: dict[str, Any]
    audience: Principal

    @property
    def key(self) -> tuple[str, int, Principal]:
        """The same for all the tabs that are shown the same."""
        return self.url, self.every, self.audience

    def visit(self) -> Visit:
        path, _, query = self.url.partition("?")
        return Visit(self.audience, unquote(path), QueryDict(query), is_update=True)


class Subscription(NamedTuple):
    reader: StreamReader
    regions: list[FollowedRegion]


class StreamWanted(HttpResponse):
    """A server that can hold streams finds the subscription here. Any other sends 204, and the tab polls."""

    status_code = 204
    subscription: Subscription | None = None


@require_GET
def subscribe(request: HttpRequest) -> HttpResponse:
    asked, reader = request.GET.getlist("region"), reader_of(request)
    if len(asked) > MOST_REGIONS:
        raise InputError(f"A stream can follow at most {MOST_REGIONS} regions.")
    regions = {region.url: region for text in asked if (region := parse_region(text, reader.principal))}
    response = StreamWanted(headers={"Cache-Control": "no-store"})
    response.subscription = Subscription(reader, [*regions.values()]) if regions else None
    return response


def parse_region(text: str, principal: Principal) -> FollowedRegion | None:
    """None unless the address is a live page's, so a stream cannot be made to run any other view."""
    if not (match := _REGION.fullmatch(text)):
        raise InputError(
            "A region is its seconds between polls, its revision and its path, with spaces between."
        )
    every, revision, url = match.groups()
    try:
        found = resolve(unquote(url.partition("?")[0]).removeprefix(settings.FORCE_SCRIPT_NAME or ""))
    except Resolver404:
        return None
    page: LivePage | None = getattr(found.func, "live_page", None)
    if page is None:
        return None
    return FollowedRegion(url, int(every), revision, page, found.kwargs, page.audience.of(principal))

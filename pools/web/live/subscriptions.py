"""What a tab asks to follow. The request passes every check that a page's does."""

import re
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET

from pools.fleet.errors import InputError
from pools.web.live.readers import StreamReader, reader_of
from pools.web.live.regions import request_for
from pools.web.live.rendering import Revision, seal_of

# A server that can hold streams puts this key in the request's environment, and finds the subscription there.
SUBSCRIPTION = "capi_dashboard.subscription"
MOST_REGIONS = 8
_REGION = re.compile(r"([0-9]{1,3}) (\w+)\.(\w+)\.(\w+) (/(?!/)[!-~]*)", re.ASCII)


class FollowedRegion(NamedTuple):
    url: str
    every: int
    """The seconds between the region's polls, where there is no stream."""
    revision: Revision


class Subscription(NamedTuple):
    reader: StreamReader
    regions: list[FollowedRegion]


@require_GET
def subscribe(request: HttpRequest) -> HttpResponse:
    """204 tells the tab to go on polling."""
    asked = request.GET.getlist("region")
    if len(asked) > MOST_REGIONS:
        raise InputError(f"A stream can follow at most {MOST_REGIONS} regions.")
    regions = [region for region in map(_parse, asked) if _is_live(region)]
    if regions and SUBSCRIPTION in request.META:
        request.META[SUBSCRIPTION] = Subscription(reader_of(request), regions)
    return HttpResponse(status=204, headers={"Cache-Control": "no-store"})


def _parse(text: str) -> FollowedRegion:
    if not (match := _REGION.fullmatch(text)):
        raise InputError(
            "A region is its seconds between polls, its revision and its path, with spaces between."
        )
    every, state, period, seal, url = match.groups()
    return FollowedRegion(url, int(every), Revision(state, period, seal))


def _is_live(region: FollowedRegion) -> bool:
    """Only render_live makes seals, so a stream cannot be made to run an export or any other view."""
    return region.revision.seal == seal_of(request_for(region.url).get_full_path())

"""Serves a page, and the updates that keep it current. static/js/live.js asks for them, or is sent them."""

import hashlib
import zlib
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, cast

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.cache import patch_vary_headers
from django.utils.crypto import salted_hmac
from django_htmx.middleware import HtmxDetails

from pools.web.live.render_cache import Renderings, shared_between_processes
from pools.web.scope import view_of

# Pages are rendered again this often even with no change, for content that depends on the time.
REDRAW_SECONDS = 30
# Keys in a request's environment, which no header can set.
ASKED_BY_STREAM = "capi_dashboard.asked_by_stream"
TOPICS_READ = "capi_dashboard.topics_read"
SHARED_WITH = "capi_dashboard.shared_with"

_renderings = Renderings()


class Revision(NamedTuple):
    state: str
    """Changes with the data and the reader's roles."""
    period: str
    """Changes with the clock."""
    seal: str
    """Proves that the address is a live region's."""

    def __str__(self) -> str:
        return ".".join(self)


class LiveContent(NamedTuple):
    revision: Revision
    render: Callable[[], str]
    shared: bool


def htmx_of(request: HttpRequest) -> HtmxDetails:
    """`request.htmx`, with its type. It is true of a request that htmx sent."""
    return cast(HtmxDetails, request.htmx)  # type: ignore[attr-defined]


def seal_of(path: str) -> str:
    return salted_hmac("live region", path, algorithm="sha256").hexdigest()[:16]


def render_live(
    request: HttpRequest,
    template: str,
    version: object,
    context: Callable[[], dict[str, Any]],
    *,
    audience: Hashable = None,
) -> HttpResponse:
    """`version` is anything whose repr changes when the page should; `context` runs only if it has.

    The version must follow from the address and the caller's roles, and ignore what they may not see.

    Callers with the same `audience` may get the same rendering of an update. It must be all that the content
    takes from the caller, which rules out a name or a CSRF token. A whole page is never shared.
    """
    view, path = view_of(request), request.get_full_path()
    # Offset the period by the address, so that open tabs are not all rendered again at once.
    period = int(view.now.timestamp() + zlib.crc32(path.encode())) // REDRAW_SECONDS
    subject = repr((version, path, view.database_outage))
    state = hashlib.sha256(f"{subject}{view.principal.fingerprint}".encode()).hexdigest()[:16]
    revision = Revision(state, str(period), seal_of(path))
    shown = request.headers.get("X-Revision")
    request.META[TOPICS_READ] = frozenset(view.topics)
    request.META[SHARED_WITH] = view.principal.scoped_roles if audience else ()

    def draw() -> str:
        return render_to_string(
            template, context() | {"revision": str(revision), "fragment": bool(shown)}, request
        )

    def render() -> str:
        if not (shown and audience):
            return draw()
        key = subject, period, audience
        return _renderings.get(key, lambda: shared_between_processes(key, draw))

    if shown == str(revision) or ASKED_BY_STREAM in request.META:
        response = HttpResponse(status=204)
        response.live_content = LiveContent(revision, render, bool(audience))  # type: ignore[attr-defined]
    else:
        response = HttpResponse(render())
    response["X-Revision"] = str(revision)
    response["Cache-Control"] = "no-store"
    patch_vary_headers(response, ["X-Revision"])
    return response

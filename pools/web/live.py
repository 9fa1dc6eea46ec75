"""Serves a page, and the updates that keep it current. static/js/live.js asks for them."""

import hashlib
import zlib
from collections.abc import Callable, Hashable
from typing import Any, cast

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.cache import patch_vary_headers
from django_htmx.middleware import HtmxDetails

from pools.web.render_cache import Renderings
from pools.web.scope import view_of

# Pages are rendered again this often even with no change, for content that depends on the time.
REDRAW_SECONDS = 30

_renderings = Renderings()


def htmx_of(request: HttpRequest) -> HtmxDetails:
    """`request.htmx`, with its type. It is true of a request that htmx sent."""
    return cast(HtmxDetails, request.htmx)  # type: ignore[attr-defined]


def render_live(
    request: HttpRequest,
    template: str,
    version: object,
    context: Callable[[], dict[str, Any]],
    *,
    audience: Hashable = None,
) -> HttpResponse:
    """`version` is anything whose repr changes when the page should; `context` runs only if it has.

    Callers with the same `audience` may get the same rendering of an update. It must be all that the content
    takes from the caller, which rules out a name or a CSRF token. A whole page is never shared.
    """
    view, path = view_of(request), request.get_full_path()
    # Offset the period by the address, so that open tabs are not all rendered again at once.
    period = (view.now.timestamp() + zlib.crc32(path.encode())) // REDRAW_SECONDS
    subject = repr((version, path, period))
    revision = hashlib.sha256(f"{subject}{view.principal.fingerprint}".encode()).hexdigest()[:16]
    shown = request.headers.get("X-Revision")

    def render() -> str:
        return render_to_string(
            template, context() | {"revision": revision, "fragment": bool(shown)}, request
        )

    if shown == revision:
        response = HttpResponse(status=204)
    elif shown and audience:
        response = HttpResponse(_renderings.get((subject, audience), render))
    else:
        response = HttpResponse(render())
    response["X-Revision"] = revision
    response["Cache-Control"] = "no-store"
    patch_vary_headers(response, ["X-Revision"])
    return response

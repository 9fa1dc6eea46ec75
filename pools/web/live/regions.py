"""Asks a live region's own view what it shows now, with no request from a browser."""

import base64
import gzip
import io
import re
import zlib
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from django.conf import settings
from django.core.handlers.wsgi import WSGIRequest
from django.db import close_old_connections
from django.urls import resolve, set_script_prefix
from django_htmx.middleware import HtmxDetails

from pools.access.principal import Principal
from pools.web.live.rendering import ASKED_BY_STREAM, LiveContent
from pools.web.live.tables import tables_read
from pools.web.scope import view_of

# static/js/times.js keeps these current, so they are no reason to render again.
_AGES = re.compile(r"(<time [^>]*data-show[^>]*>)[^<]*")


class Packed(NamedTuple):
    html: str
    """Gzipped, in Base64. A stream is not compressed, since a compressor for each would take 300 kB."""
    digest: int


def request_for(url: str) -> WSGIRequest:
    """`url` is a path and a query, as a browser sends them."""
    parts, prefix = urlsplit(url), settings.FORCE_SCRIPT_NAME or ""
    request = WSGIRequest(
        {
            "REQUEST_METHOD": "GET",
            "PATH_INFO": unquote(parts.path, "latin-1").removeprefix(prefix),
            "QUERY_STRING": parts.query,
            "HTTP_HOST": "localhost",
            "HTTP_HX_REQUEST": "true",
            "HTTP_X_REVISION": "none",
            "wsgi.input": io.BytesIO(),
            "wsgi.url_scheme": "http",
            ASKED_BY_STREAM: True,
        }
    )
    request.htmx = HtmxDetails(request)  # type: ignore[attr-defined]
    return request


def check_region(url: str, principal: Principal) -> tuple[LiveContent, frozenset[str]]:
    """The region's content, not yet rendered, and the topics that it depends on. Raises as its view does."""
    close_old_connections()
    set_script_prefix(settings.FORCE_SCRIPT_NAME or "/")
    request = request_for(url)
    request.principal = principal  # type: ignore[attr-defined]
    match = request.resolver_match = resolve(request.path_info)
    with tables_read() as tables:
        response = match.func(request, *match.args, **match.kwargs)
    return response.live_content, frozenset(tables | view_of(request).topics)


def pack(content: LiveContent) -> Packed:
    html = content.render()
    packed = base64.b64encode(gzip.compress(html.encode(), compresslevel=5)).decode()
    return Packed(packed, zlib.crc32(_AGES.sub(r"\1", html).encode()))

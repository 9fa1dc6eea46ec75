"""The WSGI application. This module's name is the one Python name that every release keeps."""

import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

import django
from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.urls import reverse

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "capi_dashboard.settings")
django.setup(set_prefix=False)

from capi_dashboard.web import assets  # noqa: E402
from pools.web.templating.environment import compile_templates  # noqa: E402

# WhiteNoise lists the files as the handler is made, so they must be there first.
assets.collect()
handler = WSGIHandler()
# Templates and routes are compiled before the web processes fork, so that no first page waits for it.
compile_templates()
reverse("fleet")


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    """Takes paths with or without the public prefix, since only some proxies strip it."""
    prefix, path = settings.FORCE_SCRIPT_NAME, environ["PATH_INFO"]
    if prefix and (path == prefix or path.startswith(f"{prefix}/")):
        environ["PATH_INFO"] = path.removeprefix(prefix) or "/"
    return handler(environ, start_response)

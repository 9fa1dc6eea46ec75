"""Gives the second half of a double click the session that the first half got.

The first request uses up the link or the old password, and replaces the session and the CSRF token. The
browser drops its reply, so without this the person would be told that the form had failed.
"""

import time
from collections.abc import Callable

from django.contrib import messages
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.middleware.csrf import rotate_token
from django.utils import timezone

from capi_dashboard.signin.views import PASSWORD_IS_SET
from pools.access.digests import digest_of
from pools.access.models import SentSignIn
from pools.web.access_middleware import fails_csrf_check, page_name
from pools.web.pages.access.once import DOUBLE_CLICK, form_key

_FORMS = frozenset({"account_login", "account_password", "login-link"})
_WAIT_SECONDS = 10


class RepeatedSignInMiddleware:
    """Goes before AccessMiddleware, which would turn away a session that the first request has replaced."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not (request.method == "POST" and page_name(request) in _FORMS and (key := form_key(request))):
            return self.get_response(request)
        digest = digest_of(key)
        if sent := SentSignIn.objects.filter(digest=digest, session_key=request.session.session_key).first():
            # The first reply's cookies did arrive.
            return HttpResponseRedirect(sent.location)
        # This ties the form to its browser, so that another site cannot hand a visitor its own session.
        if fails_csrf_check(request):
            return self.get_response(request)
        SentSignIn.objects.filter(sent_at__lt=timezone.now() - DOUBLE_CLICK).delete()
        sent, is_first = SentSignIn.objects.get_or_create(digest=digest)
        if is_first:
            return self._remembering(request, sent)
        return _answer_as_before(request, digest) or self.get_response(request)

    def _remembering(self, request: HttpRequest, sent: SentSignIn) -> HttpResponse:
        response, row = self.get_response(request), SentSignIn.objects.filter(pk=sent.pk)
        if response.status_code == 302 and request.user.is_authenticated:
            request.session.save()
            row.update(session_key=request.session.session_key, location=response["Location"])
        else:
            row.delete()
        return response


def _answer_as_before(request: HttpRequest, digest: str) -> HttpResponse | None:
    """None if the first request failed, or its session has ended."""
    # A lock would be simpler, but on SQLite it would hold up every write while a password is hashed.
    row, deadline = SentSignIn.objects.filter(digest=digest), time.monotonic() + _WAIT_SECONDS
    while (sent := row.first()) and not sent.session_key and time.monotonic() < deadline:
        time.sleep(0.05)
    if not (sent and SessionStore().exists(sent.session_key)):
        return None
    request.session = SessionStore(sent.session_key)
    request.session.modified = True
    rotate_token(request)
    if page_name(request) == "account_password":
        messages.success(request, PASSWORD_IS_SET)
    return HttpResponseRedirect(sent.location)

"""Refuses every request by default, so that a new view cannot be left open by mistake."""

from collections.abc import Callable
from typing import cast

from django import db
from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CsrfViewMiddleware
from django.shortcuts import render
from django.urls import Resolver404, resolve, reverse

from pools.access.principal import ANONYMOUS, Principal, principal_of_token, principal_of_user
from pools.access.tokens import find_token, note_use, use_is_new
from pools.fleet.database_outage import current_outage, report_failure
from pools.fleet.errors import ForbiddenError
from pools.fleet.mirrored_labels import with_mirrored_labels
from pools.web.errors import json_error, status_of

SIGN_IN_PAGES = frozenset(
    {"account_login", "account_inactive", "login-link", "openid_connect_login", "openid_connect_callback"}
)
# These hold no data. They fetch it with the token that a wall screen keeps.
_WALL_FRAMES = frozenset({"wall-fleet", "wall-rollouts"})
OWN_ACCOUNT_PAGES = frozenset({"account_logout", "account_password"})
READS = ("GET", "HEAD", "OPTIONS")


class AccessMiddleware:
    """Goes after Django's CSRF and authentication middleware. Probes and static files never get here."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        principal = with_mirrored_labels(_identify(request))
        request.principal = principal  # type: ignore[attr-defined]
        return _refusal(request, principal) or self.get_response(request)


def _bearer_secret(request: HttpRequest) -> str | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def _identify(request: HttpRequest) -> Principal:
    # A bad token never falls back to the session: a script must not act as someone else by accident.
    if (secret := _bearer_secret(request)) is not None:
        return _holder_of(secret)
    return principal_of_user(cast(User, request.user)) if request.user.is_authenticated else ANONYMOUS


def _holder_of(secret: str) -> Principal:
    if (token := find_token(secret)) is None:
        return ANONYMOUS
    # A read must not fail, or wait, because its token's last use cannot be stored.
    if use_is_new(token) and not current_outage():
        try:
            note_use(token)
        except db.Error as error:
            report_failure(error)
    return principal_of_token(token)


def _refusal(request: HttpRequest, principal: Principal) -> HttpResponse | None:
    if not principal.scoped_roles and page_name(request) in _WALL_FRAMES:
        return None
    if principal is ANONYMOUS:
        return None if page_name(request) in SIGN_IN_PAGES else _ask_to_sign_in(request)
    if not principal.scoped_roles and page_name(request) not in SIGN_IN_PAGES | OWN_ACCOUNT_PAGES:
        return _say_whom_to_ask(request)
    if request.method in READS:
        return None
    if principal.source == "token" and not _is_api(request):
        return _as_json(ForbiddenError("A token can read pages, but makes changes only through /api/v1."))
    if principal.source != "token" and _is_api(request) and fails_csrf_check(request):
        message = "Send a bearer token, or the session's CSRF token in X-CSRFToken."
        return _as_json(ForbiddenError(message, "csrf_failed"))
    return None


def page_name(request: HttpRequest) -> str | None:
    try:
        return resolve(request.path_info).view_name
    except Resolver404:
        return None


def _is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")


def from_htmx(request: HttpRequest) -> bool:
    return bool(request.htmx)  # type: ignore[attr-defined]


def fails_csrf_check(request: HttpRequest) -> bool:
    """Django Ninja exempts its views from the check, which is only right for callers with a token."""

    def guarded_view(request: HttpRequest) -> HttpResponse:
        return HttpResponse()

    return CsrfViewMiddleware(guarded_view).process_view(request, guarded_view, (), {}) is not None


def _ask_to_sign_in(request: HttpRequest) -> HttpResponse:
    if _bearer_secret(request) is not None:
        message = (
            "This token is unknown, expired or revoked, or its maker has lost their account or its role."
        )
    elif _is_api(request) or request.path_info == "/metrics" or from_htmx(request):
        message = "Sign in, or send a token as Authorization: Bearer."
    elif request.method == "POST" and page_name(request) == "account_logout":
        # After a double click. Coming back here would ask them to sign out as soon as they had signed in.
        return redirect_to_login(reverse("fleet"), reverse("account_login"))
    else:
        return redirect_to_login(request.get_full_path(), reverse("account_login"))
    response = json_error(401, "unauthorized", message)
    response["WWW-Authenticate"] = "Bearer"
    return _reloading(request, response)


def _say_whom_to_ask(request: HttpRequest) -> HttpResponse:
    contact = settings.ACCESS_CONTACT or "an admin of this dashboard"
    error = ForbiddenError(f"You have no role yet. Ask {contact}.")
    if _is_api(request):
        return _as_json(error)
    page = render(request, "access/no_role.html", {"contact": contact}, status=status_of(error))
    return _reloading(request, page)


def _reloading(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    """A dialog cannot show this response, so reload its page. Polls show their own notice."""
    if from_htmx(request):
        response["HX-Refresh"] = "true"
    return response


def _as_json(error: ForbiddenError) -> HttpResponse:
    return json_error(status_of(error), error.code, error.message)

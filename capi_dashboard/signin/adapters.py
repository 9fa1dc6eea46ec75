"""Where allauth's behaviour is narrowed: no sign-up, and accounts that follow the identity provider."""

import logging
from datetime import timedelta
from typing import Any, NoReturn

from allauth.account.adapter import DefaultAccountAdapter
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from pools.access.models import Membership

NAME_LIMIT = 150
_TOO_MANY_GROUPS = (
    "You are in too many groups for the identity provider to list, so no group's role applies to you. "
    "An admin can have it send only the groups assigned to this application, or grant your account a role."
)

logger = logging.getLogger(__name__)


class LocalAccounts(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def login(self, request: HttpRequest, user: User) -> None:
        # Django leaves this to a scheduled command, and there is no scheduler here.
        request.session.clear_expired()
        super().login(request, user)
        if hasattr(user, "membership"):
            # Django would extend the session at each write to it, and so past the time that its groups count.
            request.session.set_expiry(timedelta(hours=settings.SESSION_HOURS))

    def add_message(self, *args: Any, **kwargs: Any) -> None:
        """Shows no message, since the next page already shows that signing in or out worked."""

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: str) -> str:
        # allauth counts per Host header too, so each spelling of our address would get its own attempts.
        return credentials.get("username", "").casefold()


class SingleSignOn(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """Make or update the account. It is found by the provider's subject, never by name or address."""
        data = sociallogin.account.extra_data
        claims = data.get("userinfo", {}) | data.get("id_token", {})
        name = _name_in(request, claims)
        user = sociallogin.user
        if User.objects.filter(username__iexact=name).exclude(pk=user.pk).exists():
            _refuse(request, f"Another account is already named {name}, and accounts are never merged.")
        with transaction.atomic():
            user.username = name
            if sociallogin.is_existing:
                user.save(update_fields=["username"])
            else:
                user.set_unusable_password()
                sociallogin.email_addresses = []
                sociallogin.save(request)
            confirmed = {"groups": _groups_in(claims), "confirmed_at": timezone.now()}
            Membership.objects.update_or_create(user=user, defaults=confirmed)
        if _groups_withheld(claims):
            logger.warning("The identity provider left out the groups of %s, who is in too many", name)
            messages.warning(request, _TOO_MANY_GROUPS)

    def on_authentication_error(
        self,
        request: HttpRequest,
        provider: Any,
        error: str | None = None,
        exception: Exception | None = None,
        extra_context: Any = None,
    ) -> NoReturn:
        said = ": ".join(
            request.GET[key][:500] for key in ("error", "error_description") if key in request.GET
        )
        logger.warning("Single sign-on failed: %r", exception or said or "unknown state")
        _refuse(request, "The identity provider did not confirm who you are, or the attempt was too old.")


def failure_page(request: HttpRequest, cause: str, status: int) -> HttpResponse:
    context = {"cause": cause, "contact": settings.ACCESS_CONTACT}
    return render(request, "account/failed.html", context, status=status)


def _refuse(request: HttpRequest, cause: str) -> NoReturn:
    raise ImmediateHttpResponse(failure_page(request, cause, 403))


def _name_in(request: HttpRequest, claims: dict[str, Any]) -> str:
    claim = settings.OIDC_USERNAME_CLAIM
    name = claims.get(claim)
    if not isinstance(name, str) or not name.isprintable() or not 0 < len(name) <= NAME_LIMIT:
        _refuse(request, f"The identity provider sent no usable “{claim}” claim to name your account by.")
    # The same rule as kube-apiserver's: anyone can type another person's address into a profile.
    if claim == "email" and claims.get("email_verified", True) not in (True, "true"):
        _refuse(request, f"The identity provider has not verified the address {name}.")
    return name


def _groups_withheld(claims: dict[str, Any]) -> bool:
    """Above 200 groups, Entra ID sends a marker in place of the claim."""
    claim = settings.OIDC_GROUPS_CLAIM
    return claim not in claims and (claim in (claims.get("_claim_names") or ()) or "hasgroups" in claims)


def _groups_in(claims: dict[str, Any]) -> list[str]:
    found = claims.get(settings.OIDC_GROUPS_CLAIM)
    names = found if isinstance(found, list) else [found]
    # An empty name would match every grant that is made to an account.
    return sorted({name for name in names if isinstance(name, str) and name and name.isprintable()})

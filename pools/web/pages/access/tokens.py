"""The page that makes and revokes tokens."""

from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from pools.access.forms import TokenForm
from pools.access.models import Token
from pools.access.principal import principal_of, why_suspended
from pools.access.roles import Role
from pools.access.tokens import CANNOT_APPROVE, PREFIX, create_token, find_token
from pools.fleet.scopes import read_scope
from pools.web.pages.access.common import (
    admin_of,
    administered,
    announce,
    empty_scopes,
    page_of,
    suggested_scopes,
    warn_of_slips,
)
from pools.web.pages.access.once import once


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def tokens(request: HttpRequest) -> HttpResponse:
    admin = admin_of(request)
    form = TokenForm(admin, request.POST if request.method == "POST" else None, read_scope)
    secret = wall_link = ""
    if form.is_valid():
        data = form.cleaned_data
        # Shown in this reply and not after a redirect, which would need it stored in the session.
        if not (secret := _make(request, data)):
            messages.info(
                request, "Its secret cannot be shown again. If you missed it, revoke it and make another."
            )
            return redirect("access-tokens")
        if data["may_approve"] and Role.parse(data["role"]) < Role.ON_CALL:
            messages.warning(request, CANNOT_APPROVE)
        if Role.parse(data["role"]) is Role.VIEWER:
            wall_link = f"{request.build_absolute_uri(reverse('wall-fleet'))}#token={secret}"
        warn_of_slips(request, data["scope"])
        form = TokenForm(admin)
    rows = administered(admin, Token.objects.all())
    page = page_of(request, rows.order_by(F("revoked_at").desc(nulls_first=True), "-pk"))
    context = {
        "tab": "tokens",
        "form": form,
        "secret": secret,
        "wall_link": wall_link,
        "page": page,
        "rows": [(each, each.state == "active" and why_suspended(each)) for each in page],
        "empty_scopes": empty_scopes(admin, page),
        "scopes": suggested_scopes(admin),
    }
    return render(request, "access/tokens.html", context, status=400 if form.errors else 200)


def _make(request: HttpRequest, data: dict[str, Any]) -> str:
    """The token's secret. "" if the form is an old repeat, or its token no longer works."""
    admin = principal_of(request)
    with once(request) as sending:
        secret = PREFIX + sending.secret
        if not sending.is_first:
            return secret if find_token(secret) else ""
        create_token(
            data["name"],
            data["role"],
            data["scope"],
            expires_at=timezone.now() + timedelta(days=data["days"]) if data["days"] else None,
            created_by=admin.name,
            maker_id=admin.id,
            may_approve=data["may_approve"],
            secret=secret,
        )
    also = ", and may approve" if data["may_approve"] else ""
    announce(request, f"Made token {data['name']} ({data['role']} on {data['scope']}{also}).")
    return secret


@require_POST
def revoke(request: HttpRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(administered(admin_of(request), Token.objects.filter(pk=pk)))
    Token.objects.filter(pk=pk, revoked_at=None).update(revoked_at=timezone.now())
    announce(request, f"Revoked {token}.")
    return redirect("access-tokens")

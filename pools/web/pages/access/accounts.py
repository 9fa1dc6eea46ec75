"""The page of accounts: inviting, resetting and disabling."""

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from pools.access.accounts import LastAdmin, create_account, keeping_an_admin
from pools.access.forms import AccountForm
from pools.access.links import find_link, link_for
from pools.access.models import LoginLink
from pools.web.pages.access.common import announce, fleet_admin_of, page_of
from pools.web.pages.access.once import once


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def accounts(request: HttpRequest) -> HttpResponse:
    fleet_admin_of(request)
    form = AccountForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            with once(request) as sending:
                if sending.is_first:
                    user = create_account(form.cleaned_data["name"])
                    link_for(user, sets_password=True, secret=sending.secret)
        except ValueError as error:
            form.add_error("name", str(error))
        else:
            if sending.is_first:
                announce(
                    request, f"Made the account {user.username}. It sees nothing until you grant it a role."
                )
            return _showing_link(request, sending.secret)
    return _page(request, form)


@never_cache
@require_POST
def new_link(request: HttpRequest, pk: int) -> HttpResponse:
    fleet_admin_of(request)
    # A link for a single sign-on account would be a way around the identity provider.
    user = get_object_or_404(User, pk=pk, is_active=True, membership=None)
    with once(request) as sending:
        if sending.is_first:
            LoginLink.objects.filter(user=user).delete()
            link_for(user, sets_password=True, secret=sending.secret)
    if sending.is_first:
        announce(request, f"Made a sign-in link for {user.username}. Earlier links no longer work.")
    return _showing_link(request, sending.secret)


@require_POST
def disable(request: HttpRequest, pk: int) -> HttpResponse:
    fleet_admin_of(request)
    user = get_object_or_404(User, pk=pk)
    try:
        with keeping_an_admin():
            user.is_active = False
            # Sessions are tied to the password, so this ends them for good, even if the account is enabled
            # again.
            user.set_unusable_password()
            user.save()
            LoginLink.objects.filter(user=user).delete()
    except LastAdmin as error:
        messages.error(request, str(error))
    else:
        announce(request, f"Disabled {user.username}. The tokens that they made are suspended too.")
    return redirect("access-accounts")


@require_POST
def enable(request: HttpRequest, pk: int) -> HttpResponse:
    fleet_admin_of(request)
    user = get_object_or_404(User, pk=pk)
    User.objects.filter(pk=pk).update(is_active=True)
    effects = "Their suspended tokens work again. A local account needs a new link to set its password."
    announce(request, f"Enabled {user.username}. {effects}")
    return redirect("access-accounts")


def _showing_link(request: HttpRequest, secret: str) -> HttpResponse:
    if (link := find_link(secret)) is None:
        messages.info(request, "Its link cannot be shown again. If you missed it, choose New link.")
        return redirect("access-accounts")
    address = request.build_absolute_uri(reverse("login-link", args=[secret]))
    return _page(request, AccountForm(), link.user, address)


def _page(
    request: HttpRequest, form: AccountForm, invited: User | None = None, link: str = ""
) -> HttpResponse:
    users = User.objects.select_related("membership").prefetch_related("grants")
    context = {
        "tab": "accounts",
        "form": form,
        "page": page_of(request, users.order_by("-is_active", "username")),
        "invited": invited,
        "link": link,
    }
    return render(request, "access/accounts.html", context, status=400 if form.errors else 200)

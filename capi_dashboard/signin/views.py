import logging
from typing import Any, cast

from allauth.account.utils import get_next_redirect_url
from allauth.account.views import LoginView
from allauth.socialaccount.adapter import get_adapter
from allauth.socialaccount.models import SocialApp
from django.contrib import auth, messages
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET, require_http_methods

from capi_dashboard.signin.adapters import failure_page
from pools.access.links import find_link, spend_link
from pools.access.principal import principal_of
from pools.fleet.errors import ForbiddenError

CAME_BY_LINK = "came_by_link"
PASSWORD_IS_SET = "Your password is set, and your other sessions are signed out."

logger = logging.getLogger(__name__)


class SignIn(LoginView):  # type: ignore[misc]
    def get_context_data(self, **given: Any) -> dict[str, Any]:
        """Adds the links to single sign-on, which allauth offers only as tags for Django's own templates."""
        context: dict[str, Any] = super().get_context_data(**given)
        onward = {"next": context["redirect_field_value"]} if context["redirect_field_value"] else {}
        providers = [
            {"name": each.name, "url": each.get_login_url(self.request, **onward)}
            for each in get_adapter().list_providers(self.request)
        ]
        return context | {"providers": providers}


@never_cache
@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def login_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Only the button uses up the link, because chat and mail programs fetch every link that they see."""
    link = find_link(secret)
    if link is None:
        return render(request, "account/link_spent.html", status=410)
    chose_password = link.sets_password and "new_password1" in request.POST
    form = SetPasswordForm(link.user, request.POST if chose_password else None)
    if request.method != "POST" or form.errors:
        context = {
            "name": link.user.username,
            "local": not hasattr(link.user, "membership"),
            "form": form if link.sets_password else None,
        }
        return render(request, "account/link.html", context, status=400 if form.errors else 200)
    if not spend_link(link):
        return render(request, "account/link_spent.html", status=410)
    if chose_password:
        auth.login(request, form.save())
        return redirect("fleet")
    auth.login(request, link.user)
    request.session[CAME_BY_LINK] = True
    return redirect("account_password" if link.sets_password or "password" in request.POST else "fleet")


@never_cache
@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def password(request: HttpRequest) -> HttpResponse:
    if principal_of(request).source != "local":
        raise ForbiddenError("Only local accounts have a password here.")
    form_class = SetPasswordForm if request.session.get(CAME_BY_LINK) else PasswordChangeForm
    form = form_class(cast(User, request.user), request.POST if request.method == "POST" else None)
    if form.is_valid():
        auth.update_session_auth_hash(request, form.save())
        request.session.pop(CAME_BY_LINK, None)
        messages.success(request, PASSWORD_IS_SET)
        return redirect("fleet")
    return render(request, "account/password.html", {"form": form}, status=400 if form.errors else 200)


@never_cache
@require_GET
def start_single_sign_on(request: HttpRequest, provider_id: str) -> HttpResponse:
    """Unlike allauth's own view, this never attaches an identity to the account that is signed in."""
    try:
        provider = get_adapter().get_app(request, provider_id).get_provider(request)
    except SocialApp.DoesNotExist:
        raise Http404("Single sign-on is not set up.") from None
    try:
        response: HttpResponse = provider.redirect(
            request, "login", get_next_redirect_url(request), auth_params={}
        )
    except (OSError, ValueError, KeyError) as error:
        logger.warning("Cannot read the identity provider's configuration: %r", error)
        return failure_page(
            request, "The identity provider cannot be reached. Local accounts still work.", 502
        )
    return response

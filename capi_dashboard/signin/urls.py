"""Only these of allauth's views are routed: there is no sign-up, e-mail or account linking."""

from allauth.account import views as account
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.urls import path

from capi_dashboard.signin import views

urlpatterns = [
    path("accounts/login/", views.SignIn.as_view(), name="account_login"),
    path("accounts/logout/", account.logout, name="account_logout"),
    path("accounts/disabled/", account.account_inactive, name="account_inactive"),
    path("accounts/password/", views.password, name="account_password"),
    path("accounts/link/<str:secret>", views.login_link, name="login-link"),
    path("accounts/oidc/<slug:provider_id>/login/", views.start_single_sign_on, name="openid_connect_login"),
    path("accounts/oidc/<slug:provider_id>/login/callback/", oidc.callback, name="openid_connect_callback"),
]

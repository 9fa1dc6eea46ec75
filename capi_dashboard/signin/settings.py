"""The Django and allauth settings that sign-in depends on."""

from typing import Any
from urllib.parse import urlsplit

INSTALLED_APPS = [
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
]
MIDDLEWARE = [
    "allauth.account.middleware.AccountMiddleware",
    "capi_dashboard.signin.repeats.RepeatedSignInMiddleware",
    "pools.web.access_middleware.AccessMiddleware",
]
PROVIDER_ID = "sso"
PASSWORD_RULES = "django.contrib.auth.password_validation"
# Entra ID and Google refuse the whole sign-in if asked for the scope `groups`.
_WITHOUT_GROUPS_SCOPE = (
    "login.microsoftonline.com",
    "login.microsoftonline.us",
    "sts.windows.net",
    "accounts.google.com",
)


def settings(values: dict[str, Any]) -> dict[str, Any]:
    """Single sign-on is offered when there is an issuer."""
    issuer = values["OIDC_ISSUER"].rstrip("/")
    refused = "groups" if urlsplit(issuer).hostname in _WITHOUT_GROUPS_SCOPE else None
    scopes = [scope for scope in values["OIDC_SCOPES"] if scope != refused]
    provider = {
        "provider_id": PROVIDER_ID,
        "name": values["OIDC_NAME"],
        "client_id": values["OIDC_CLIENT_ID"],
        "secret": values["OIDC_CLIENT_SECRET"],
        "settings": {"server_url": issuer, "scope": scopes, "oauth_pkce_enabled": True},
    }
    return {
        "AUTHENTICATION_BACKENDS": ["capi_dashboard.signin.backend.Backend"],
        "AUTH_PASSWORD_VALIDATORS": [
            {"NAME": f"{PASSWORD_RULES}.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
            {"NAME": f"{PASSWORD_RULES}.CommonPasswordValidator"},
            {"NAME": f"{PASSWORD_RULES}.UserAttributeSimilarityValidator"},
        ],
        "LOGIN_URL": "account_login",
        "LOGIN_REDIRECT_URL": "fleet",
        "SESSION_ENGINE": "capi_dashboard.signin.sessions",
        "SESSION_COOKIE_AGE": values["SESSION_HOURS"] * 3600,
        "ACCOUNT_ADAPTER": "capi_dashboard.signin.adapters.LocalAccounts",
        "ACCOUNT_EMAIL_VERIFICATION": "none",
        "ACCOUNT_LOGIN_METHODS": {"username"},
        "ACCOUNT_LOGOUT_REDIRECT_URL": "account_login",
        "ACCOUNT_RATE_LIMITS": {"login_failed": "10/m/ip,5/5m/key"},
        "ACCOUNT_SESSION_REMEMBER": True,
        "ACCOUNT_SIGNUP_FIELDS": ["username*", "password1*"],
        "SOCIALACCOUNT_ADAPTER": "capi_dashboard.signin.adapters.SingleSignOn",
        "SOCIALACCOUNT_PROVIDERS": {"openid_connect": {"APPS": [provider] if issuer else []}},
    }

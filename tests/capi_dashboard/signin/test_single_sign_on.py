import socket
import subprocess
import sys
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.test import Client

from capi_dashboard.signin import settings as signin
from pools.access.links import link_for
from pools.access.models import Grant, Membership
from pools.access.principal import load_principal
from pools.access.roles import Role
from tests.support.people import account, signed_in, signed_on
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.django_db, pytest.mark.server]

START = "/accounts/oidc/sso/login/"


@pytest.fixture(scope="module")
def issuer():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "-m", "oidc_provider_mock", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def configure(settings, issuer):
    values = {"OIDC_NAME": "Example", "OIDC_SCOPES": ["openid", "profile", "email"]}
    values |= {"OIDC_ISSUER": issuer, "OIDC_CLIENT_ID": "capi", "OIDC_CLIENT_SECRET": "s", "SESSION_HOURS": 1}
    settings.SOCIALACCOUNT_PROVIDERS = signin.settings(values)["SOCIALACCOUNT_PROVIDERS"]


@pytest.fixture
def visit_provider(settings, issuer, monkeypatch):
    """Signs in at the provider with these claims, and gives the address that it sends the browser back to."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    configure(settings, issuer)

    def visit(client, subject="subject-1", query="", **claims):
        claims = {"email": "sre@example.com", **claims}
        requests.put(f"{issuer}/users/{subject}", json=claims).raise_for_status()
        authorize = client.get(START + query).url
        reply = requests.post(authorize, {"sub": subject}, allow_redirects=False)
        assert reply.is_redirect, reply.text
        return reply.headers["Location"]

    return visit


def caller(client):
    return load_principal(f"user:{get_user(client).pk}")


def test_the_sign_in_page_offers_the_provider_only_when_there_is_one(client, settings, issuer):
    assert START not in client.get("/accounts/login/").text
    assert client.get(START).status_code == 404
    configure(settings, issuer)
    assert START in client.get("/accounts/login/").text
    assert parse_qs(urlsplit(client.get(START).url).query)["code_challenge_method"] == ["S256"]


def test_groups_become_roles_and_follow_the_provider(client, visit_provider, settings):
    settings.OIDC_GROUP_ROLES = ["sre=operator@prod"]
    Grant.objects.create(group="staff", role="viewer")
    assert (
        client.get(visit_provider(client, query="?next=/activity", groups=["sre", "staff"])).url
        == "/activity"
    )
    first = caller(client)
    assert (first.name, first.source) == ("sre@example.com", "sso")
    assert first.role_in("prod", "shop") is Role.OPERATOR

    later = Client()
    later.get(visit_provider(later, email="renamed@example.com", groups="staff"))
    assert (caller(later).id, caller(later).name) == (first.id, "renamed@example.com")
    assert caller(client).role_in("prod", "shop") is Role.VIEWER


def test_only_the_provider_renews_groups_and_a_session_ends_with_them(client, visit_provider, settings):
    settings.OIDC_GROUP_ROLES = ["sre=operator"]
    client.get(visit_provider(client, groups=["sre"]))
    until = Membership.objects.get().trusted_until
    ends = client.session.get_expiry_date(modification=until)
    assert abs(ends - until) < timedelta(minutes=1)

    signed_on(hours_ago=13)
    by_link = Client()
    by_link.post(link_for(User.objects.get()))
    assert (caller(by_link).scoped_roles, caller(by_link).groups) == ((), ())
    client.get(visit_provider(client, groups=["sre"]))
    assert caller(client).role_in("prod", "shop") is Role.OPERATOR


def test_a_newcomer_sees_nothing_and_is_told_whom_to_ask(client, visit_provider, settings):
    settings.ACCESS_CONTACT = "the platform team"
    account("admin")
    client.get(visit_provider(client, groups=["", None, {"name": "sre"}]))
    reply = client.get("/")
    assert reply.status_code == 403
    assert "the platform team" in reply.text
    assert client.get("/accounts/password/").status_code == 403


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"email": "Admin@example.com"}, "never merged"),
        ({"email_verified": False}, "has not verified"),
        ({"email": ""}, "no usable"),
    ],
)
def test_an_unverified_or_invalid_identity_gets_no_account(client, visit_provider, claims, cause):
    account("admin", name="admin@example.com")
    assert cause in client.get(visit_provider(client, **claims)).text
    assert not get_user(client).is_authenticated
    assert User.objects.count() == 1


def test_a_disabled_account_stays_out(client, visit_provider):
    first = Client()
    first.get(visit_provider(first))
    User.objects.update(is_active=False)
    assert "disabled" in client.get(visit_provider(client), follow=True).text
    assert not get_user(client).is_authenticated


def test_an_identity_is_never_attached_to_the_account_that_is_signed_in(visit_provider):
    client = signed_in("admin")
    client.get(visit_provider(client, query="?process=connect"))
    assert caller(client).name == "sre@example.com"
    assert caller(client).scoped_roles == ()


def test_a_reply_meant_for_another_browser_is_refused(client, visit_provider):
    assert client.get(visit_provider(Client())).status_code == 403
    assert not User.objects.exists()


def test_an_unreachable_provider_is_explained(client, settings, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        configure(settings, f"http://127.0.0.1:{closed.getsockname()[1]}")
        reply = client.get(START)
    assert reply.status_code == 502
    assert "cannot be reached" in reply.text


def test_someone_in_too_many_groups_is_told_why_no_group_role_applies(client, visit_provider):
    page = client.get(visit_provider(client, _claim_names={"groups": "src1"}), follow=True)
    assert "too many groups" in page.text
    other = Client()
    assert "too many groups" not in other.get(visit_provider(other, groups=["sre"]), follow=True).text


def test_the_providers_own_explanation_is_logged(client, settings, issuer, caplog):
    configure(settings, issuer)
    state = parse_qs(urlsplit(client.get(START).url).query)["state"][0]
    refusal = {"state": state, "error": "invalid_client", "error_description": "AADSTS650053: no such scope"}
    assert client.get(f"{START}callback/", refusal).status_code == 403
    assert "invalid_client: AADSTS650053" in caplog.text


@pytest.mark.parametrize(
    ("provider", "asked"),
    [
        ("https://login.microsoftonline.com/tenant/v2.0", ["openid"]),
        ("https://accounts.google.com", ["openid"]),
        ("https://dex.example.com", ["openid", "groups"]),
    ],
)
def test_the_groups_scope_is_not_asked_of_providers_that_refuse_it(provider, asked):
    values = {"OIDC_NAME": "", "OIDC_CLIENT_ID": "capi", "OIDC_CLIENT_SECRET": "", "SESSION_HOURS": 1}
    built = signin.settings(values | {"OIDC_ISSUER": provider, "OIDC_SCOPES": ["openid", "groups"]})
    assert built["SOCIALACCOUNT_PROVIDERS"]["openid_connect"]["APPS"][0]["settings"]["scope"] == asked

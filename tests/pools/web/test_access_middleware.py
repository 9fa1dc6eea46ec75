from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.test import Client
from django.urls import include, path
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt

from pools.access.models import Token
from pools.access.principal import load_principal, principal_of
from tests.support.people import bearer, signed_in

pytestmark = pytest.mark.django_db


def unguarded(request):
    return HttpResponse(principal_of(request).name)


class Routes:
    urlpatterns = [
        path("page", unguarded),
        path("api/v1/thing", csrf_exempt(unguarded)),
        path("", include("capi_dashboard.urls")),
    ]


@pytest.fixture(autouse=True)
def routes(settings):
    settings.ROOT_URLCONF = Routes


def test_a_view_with_no_guard_of_its_own_is_closed(client):
    assert client.get("/page?q=1").url == "/accounts/login/?next=/page%3Fq%3D1"
    assert client.get("/no-such-page").status_code == 302
    reply = client.get("/api/v1/thing")
    assert (reply.status_code, reply.json()["error"]["code"]) == (401, "unauthorized")


def test_a_live_page_reloads_when_its_session_ends(client):
    reply = client.get("/page", headers={"HX-Request": "true"})
    assert (reply.status_code, reply["HX-Refresh"]) == (401, "true")


def test_a_token_reads_pages_but_writes_only_through_the_api():
    client = Client(enforce_csrf_checks=True, headers=bearer("admin", name="deploys"))
    assert client.get("/page").content == b"deploys"
    assert client.post("/api/v1/thing").content == b"deploys"
    reply = client.post("/page")
    assert reply.status_code == 403
    assert "only through /api/v1" in reply.text


def test_a_session_needs_the_csrf_token_to_write_through_the_api():
    client = signed_in("operator", enforce_csrf_checks=True)
    client.cookies["csrftoken"] = "a" * 32
    assert client.post("/api/v1/thing").json()["error"]["code"] == "csrf_failed"
    assert client.post("/api/v1/thing", headers={"X-CSRFToken": "a" * 32}).status_code == 200


@pytest.mark.parametrize("header", ["Bearer", "Bearer capid_wrong", "bearer \xff"])
def test_a_bad_token_does_not_fall_back_to_the_session(header):
    assert signed_in("admin").get("/page", headers={"Authorization": header}).status_code == 401


@pytest.mark.parametrize("field", ["revoked_at", "expires_at"])
def test_a_dead_token_stops_working_at_once(client, field):
    headers = bearer("viewer")
    assert client.get("/page", headers=headers).status_code == 200
    Token.objects.update(**{field: timezone.now() - timedelta(seconds=1)})
    assert client.get("/page", headers=headers).status_code == 401
    assert load_principal(f"token:{Token.objects.get().pk}") is None


def test_a_token_is_not_stored():
    secret = bearer("viewer")["Authorization"].removeprefix("Bearer capid_")
    assert secret not in str(list(Token.objects.values()))


def test_a_disabled_account_loses_its_session():
    client = signed_in("admin")
    User.objects.update(is_active=False)
    assert client.get("/page").status_code == 302


def test_someone_with_no_role_is_told_whom_to_ask_and_can_sign_out(settings):
    settings.ACCESS_CONTACT = "#platform <help>"
    client = signed_in(None)
    page = client.get("/page")
    assert page.status_code == 403
    assert "#platform &lt;help&gt;" in page.text
    assert "#platform <help>" in client.get("/api/v1/thing").json()["error"]["message"]
    client.post("/accounts/logout/")
    assert client.get("/page").status_code == 302


def test_polling_costs_three_reads_for_a_session_and_one_for_a_token(client, django_assert_num_queries):
    session, headers = signed_in("viewer"), bearer("viewer")
    client.get("/page", headers=headers)
    assert Token.objects.get().last_used_at
    with django_assert_num_queries(3):
        session.get("/page")
    with django_assert_num_queries(1):
        client.get("/page", headers=headers)

import pytest
from django import db
from django.test import Client
from django.urls import path

from capi_dashboard import urls
from tests.support.people import bearer, signed_in

pytestmark = pytest.mark.django_db


def failing(request, error):
    raise error


class Urls:
    handler500 = urls.handler500
    urlpatterns = [
        path("bug", failing, {"error": KeyError("private detail")}),
        path("api/bug", failing, {"error": KeyError("private detail")}),
        path("database", failing, {"error": db.OperationalError("private detail")}),
        *urls.urlpatterns,
    ]


@pytest.fixture(autouse=True)
def _fleet(mirrored):
    mirrored().load([])


def code_of(response):
    ((name, error),) = response.json().items()
    assert (name, set(error)) == ("error", {"code", "message"})
    assert error["message"]
    return response.status_code, error["code"]


def page_of(response):
    assert "css/error.css" in response.text
    assert "default-src 'self'" in response["Content-Security-Policy"]
    return response.status_code


def test_every_api_error_has_one_shape(client):
    script = Client(headers=bearer("operator"))

    def post(body):
        return script.post("/api/v1/actions", body, content_type="application/json")

    assert code_of(client.get("/api/v1/pools")) == (401, "unauthorized")
    assert code_of(script.get("/api/v1/nothing")) == (404, "not_found")
    assert code_of(script.get("/api/v1/pools/local/none/machinepool/none")) == (404, "not_found")
    assert code_of(script.delete("/api/v1/pools")) == (405, "method_not_allowed")
    assert code_of(post("{not json")) == (400, "bad_request")
    assert code_of(post("{}")) == (422, "invalid")
    assert "target" in post("{}").json()["error"]["message"]


@pytest.mark.parametrize("route", ["managements", "pools", "actions", "search"])
def test_a_page_of_more_than_a_thousand_is_refused(client, route):
    response = client.get(f"/api/v1/{route}?q=web&limit=1001", headers=bearer("viewer"))
    assert code_of(response) == (422, "invalid")
    assert "limit" in response.json()["error"]["message"]


def test_a_large_body_is_refused_before_anyone_is_identified(client, settings):
    def post(size):
        return client.post("/api/v1/actions", "x" * size, content_type="application/json")

    assert post(settings.MAX_BODY_BYTES).status_code == 401
    assert code_of(post(settings.MAX_BODY_BYTES + 1)) == (413, "too_large")


def test_accepting_warnings_for_thousands_of_steps_is_not_too_large(client):
    steps = ",".join(map(str, range(1, 5001)))
    body = {"confirm": "Patches", "acknowledge": [f"{code}:{steps}" for code in "abcd"]}
    path = "/api/v1/campaigns/00000000-0000-0000-0000-000000000000/confirm"
    assert client.post(path, body, content_type="application/json").status_code == 401


def test_each_caller_has_their_own_rate_limits(settings):
    settings.READS_PER_MINUTE, settings.WRITES_PER_MINUTE = 2, 1
    eager, other = Client(headers=bearer("operator")), Client(headers=bearer("viewer"))
    assert [eager.get("/api/v1/actions").status_code for _ in range(2)] == [200, 200]
    refused = eager.get("/api/v1/actions")
    assert (code_of(refused), refused["Retry-After"]) == ((429, "rate_limited"), "60")
    assert other.get("/api/v1/actions").status_code == 200
    writes = [eager.post("/api/v1/actions", "{}", content_type="application/json") for _ in range(2)]
    assert [response.status_code for response in writes] == [422, 429]


def test_pages_get_designed_errors():
    viewer = signed_in("viewer")
    assert page_of(viewer.get("/nothing")) == 404
    assert page_of(viewer.get("/access")) == 403
    assert page_of(viewer.get("/search", {"q": "x" * 3000})) == 400
    strange = viewer.get("/", headers={"Host": "other.example.com"})
    assert page_of(strange) == 400
    assert "CAPI_DASHBOARD_PUBLIC_URL" in strange.text
    stale = Client(enforce_csrf_checks=True).post("/accounts/login/")
    assert page_of(stale) == 403
    assert "reload" in stale.text


def test_a_bug_is_logged_but_not_shown(settings, caplog):
    settings.ROOT_URLCONF = Urls
    viewer = Client(raise_request_exception=False, headers=bearer("viewer"))
    page, reply = viewer.get("/bug"), viewer.get("/api/bug")
    assert (page_of(page), code_of(reply)) == (500, (500, "internal_error"))
    assert "private detail" not in page.text + reply.text
    assert "private detail" in caplog.text


def test_a_lost_database_is_an_outage_and_the_page_retries(settings):
    settings.ROOT_URLCONF = Urls
    page = signed_in("viewer").get("/database")
    assert (page_of(page), page["Refresh"]) == (503, "5")
    assert "its database" in page.text and "private detail" not in page.text


def test_without_redis_the_fleet_is_unavailable_rather_than_empty(client, settings, tmp_path):
    assert client.get("/readyz").status_code == 200
    settings.REDIS_URL = f"unix://{tmp_path}/gone.sock"
    settings.READS_PER_MINUTE = 100
    script = Client(headers=bearer("viewer"))
    assert page_of(script.get("/")) == 503
    assert code_of(script.get("/api/v1/pools")) == (503, "unavailable")
    assert script.get("/metrics").status_code == 503
    assert script.get("/api/v1/actions").status_code == 200
    assert client.get("/healthz", headers={"Host": "10.0.0.7"}).status_code == 200
    ready = client.get("/readyz")
    assert (ready.status_code, ready.json()["redis"], ready.json()["database"]) == (503, "unavailable", "ok")

import sys

import pytest

from capi_dashboard.terminal.client import DashboardClient, api_root
from tests.support.commands import run
from tests.support.dashboard import MANAGE


@pytest.mark.parametrize("prefix", ["", "/tools/capi"])
@pytest.mark.parametrize(
    "ending", ["", "/", "//", "/api/v1", "/api/v1/", "/api/v1/docs#/Fleet", "/?selector=a"]
)
def test_an_address_is_taken_as_people_paste_it(prefix, ending):
    assert api_root(f"https://example.com:8443{prefix}{ending}") == f"https://example.com:8443{prefix}/api/v1"


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("", "capid_secret", "Set CAPI_DASHBOARD_URL"),
        ("localhost:8000", "capid_secret", "such as https://"),
        ("http://localhost:port", "capid_secret", "such as https://"),
        ("http://me:secret@localhost", "capid_secret", "must not hold a user name"),
        ("http://localhost", " ", "Set CAPI_DASHBOARD_TOKEN"),
        ("http://localhost", "capid_secret\nsecret", "other than one token"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_quoted(command, monkeypatch, url, token, cause):
    monkeypatch.setenv("CAPI_DASHBOARD_URL", url)
    monkeypatch.setenv("CAPI_DASHBOARD_TOKEN", token)

    result = command("get", "pools")

    assert (result.code, cause in result.err, "secret" in result.err) == (2, True, False)


def test_the_token_never_follows_a_redirect_to_another_origin(command, proxy, monkeypatch):
    elsewhere = proxy(200, b'{"items": [], "count": 0}')
    monkeypatch.setenv("CAPI_DASHBOARD_URL", proxy(302, Location=f"{elsewhere.url}/sign-in").url)
    monkeypatch.setenv("CAPI_DASHBOARD_TOKEN", "capid_secret")

    result = command("get", "pools")

    assert (result.code, elsewhere.requests) == (4, [])
    assert f"redirects to {elsewhere.url}/sign-in" in result.err


@pytest.mark.parametrize(
    ("status", "body"), [(200, b"<h1>Sign in</h1>"), (200, b'{"ok": 1}'), (404, b"nginx")]
)
def test_what_is_not_the_api_is_called_so(command, proxy, monkeypatch, status, body):
    monkeypatch.setenv("CAPI_DASHBOARD_URL", proxy(status, body).url)
    monkeypatch.setenv("CAPI_DASHBOARD_TOKEN", "capid_secret")

    result = command("wait", "pool", "web")

    assert (result.code, "is not the dashboard's API" in result.err) == (4, True)


def test_a_list_that_shifts_between_pages_is_read_again(monkeypatch):
    pages = iter(["ab", "b", "ac", "b"])
    client = DashboardClient("http://localhost", "capid_secret")
    monkeypatch.setattr(
        client, "get", lambda *_, **__: {"items": [{"id": each} for each in next(pages)], "count": 3}
    )

    assert [each["id"] for each in client.every("pools")["items"]] == ["a", "c", "b"]


def test_it_sets_up_no_django_and_makes_no_folder(proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    program = [sys.executable, "-X", "importtime", *MANAGE[1:]]

    result = run(
        "get", "pools", program=program, URL=proxy(200, b'{"items": [], "count": 0}').url, TOKEN="capid_x"
    )

    assert (result.returncode, result.stderr.splitlines()[-1]) == (0, "No pools.")
    assert "capi_dashboard.terminal.client" in result.stderr
    assert [name for name in ("django.conf", "celery", "redis") if f" {name}\n" in result.stderr] == []
    assert list(tmp_path.iterdir()) == []

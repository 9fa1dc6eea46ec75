"""Every connection that we make ourselves reads the proxy variables alike."""

import base64
import contextlib
import os

import pytest
import urllib3

from capi_dashboard.signin.adapters import SingleSignOn
from capi_dashboard.terminal.client import DashboardClient
from capi_dashboard.terminal.exits import TerminalError
from pools.notifications.sending import notify_by_apprise, post_json
from tests.support.receiver import receiving
from topology import proxies
from topology.kube.credentials import Credentials
from topology.kube.kubeconfig import ClusterEntry
from topology.kube.sockets import open_api_client


def api_server(url):
    with open_api_client(ClusterEntry(server=url), Credentials(), environment_proxies=True) as api:
        api.rest_client.pool_manager.request("POST", url, json={})


def webhook(url):
    post_json(url, "{}", "key")


def apprise(url):
    notify_by_apprise(url.replace("http", "json", 1), "Title", "Body", "failed")


def identity_provider(url):
    with SingleSignOn().get_requests_session() as session:
        session.post(url, json={})


def terminal(url):
    with pytest.raises(TerminalError):  # The receiver is no dashboard.
        DashboardClient(url, "token").post("campaigns", {})


each_client = pytest.mark.parametrize("send", [api_server, webhook, terminal])


@pytest.fixture
def proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with receiving() as server:
        yield server


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


@pytest.fixture
def remote(receiver, monkeypatch):
    """Loopback never goes through a proxy, so the receiver has to pass for another host."""
    monkeypatch.setattr(proxies, "is_loopback", lambda server: False)
    return receiver


@pytest.mark.parametrize(
    ("exempt", "direct"),
    [
        ("", False),
        ("127.0.0.0/8", True),
        ("127.1.0.0/16", False),
        ("127.0.0.1:{port}", True),
        ("127.0.0.1:1", False),
        ("0.0.1", False),
        ("corp.example,*", True),
    ],
)
@each_client
def test_no_proxy_decides(send, proxy, remote, monkeypatch, exempt, direct):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", exempt.format(port=remote.server_port))
    send(remote.url)
    assert (len(remote.received), len(proxy.received)) == ((1, 0) if direct else (0, 1))


@each_client
def test_loopback_is_reached_directly(send, proxy, receiver, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    send(receiver.url)
    assert (len(receiver.received), proxy.received) == (1, [])


@each_client
def test_all_proxy_is_ignored(send, proxy, remote, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", proxy.url)
    send(remote.url)
    assert (len(remote.received), proxy.received) == (1, [])


@pytest.mark.parametrize("scheme", ["http", "https"])
@each_client
def test_upper_case_wins_and_its_login_reaches_the_proxy(send, proxy, remote, monkeypatch, scheme):
    monkeypatch.setenv(f"{scheme}_proxy", remote.url)
    monkeypatch.setenv(f"{scheme.upper()}_PROXY", f"http://ann:p%40ss@{proxy.address}")
    # The proxy refuses to open a tunnel, which each client reports in its own way.
    with contextlib.suppress(OSError, urllib3.exceptions.ProxyError):
        send(f"{scheme}://{remote.address}")
    ((path, headers, _),) = proxy.received
    assert remote.address in path and remote.received == []
    assert base64.b64decode(headers["Proxy-Authorization"].split()[1]) == b"ann:p@ss"


@pytest.mark.parametrize("send", [apprise, identity_provider])
@pytest.mark.parametrize(("exempt", "direct"), [("127.0.0.0/8", True), ("127.1.0.0/16", False)])
def test_the_libraries_that_connect_for_us_honour_a_range(send, proxy, receiver, monkeypatch, exempt, direct):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", exempt)
    send(receiver.url)
    assert (len(receiver.received), len(proxy.received)) == ((1, 0) if direct else (0, 1))

"""Proxies, retries and credentials, against a scripted server on loopback."""

import json
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from capi_dashboard.local.apiserver import write_kubeconfig
from topology.kube import errors, transport
from topology.kube.config import load_connections
from topology.kube.transport import ApiRequest, Transport

READ = ApiRequest("GET", "/version", 5)
WRITE = ApiRequest("DELETE", "/api/v1/things/a", 5, changes_things=True)


class Scripted(BaseHTTPRequestHandler):
    def answer(self):
        self.server.seen.append(self)
        reply = self.server.script.pop(0) if self.server.script else (200, "")
        if reply != "drop":
            self.send_response(reply[0])
            self.send_header("Retry-After", reply[1])
            self.end_headers()

    do_GET = do_DELETE = answer

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.seen, server.script, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def connect(server, tmp_path):
    def connect(user=None, **cluster):
        access = {"cluster": {"server": server.url} | cluster, "user": user or {}}
        return Transport(load_connections(write_kubeconfig(tmp_path / "config", {"local": access}))[0])

    return connect


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(ahead=0, slept=[], monotonic=lambda: time.monotonic() + clock.ahead)
    clock.sleep = clock.slept.append
    monkeypatch.setattr(transport, "time", clock)
    return clock


def test_no_credential_crosses_the_network_in_clear(server, connect, monkeypatch):
    # The scripted server is the proxy, so the name is never looked up.
    monkeypatch.setenv("HTTP_PROXY", server.url)
    monkeypatch.setenv("NO_PROXY", "*.other.invalid")
    server.script = [(401, "")] * 2
    with pytest.raises(errors.Unauthorized, match="never sent without TLS"):
        connect({"token": "secret"}, server="http://api.invalid").send(READ)
    connect({"token": "secret"}, **{"proxy-url": server.url}).send(READ)
    assert server.seen[0].path == "http://api.invalid/version"
    assert [seen.headers["Authorization"] for seen in server.seen] == [None] * 3


@pytest.mark.parametrize(
    ("script", "slept"), [([(429, "1")], [1]), ([(503, "2"), (429, "0")], [2, 0]), (["drop"], [])]
)
def test_a_read_outlasts_a_brief_fault(server, connect, clock, script, slept):
    server.script = list(script)
    assert connect().send(READ).status == 200
    assert clock.slept == slept


@pytest.mark.parametrize(
    ("asked", "reply", "sent"),
    [
        (READ, (429, "1"), 3),
        (READ, "drop", 2),
        (READ, (429, "60"), 1),
        (READ, (500, ""), 1),
        (READ, (403, "1"), 1),
        (WRITE, (503, "1"), 1),
        (WRITE, "drop", 1),
    ],
)
def test_retries_end_soon_and_never_repeat_a_write(server, connect, clock, asked, reply, sent):
    server.script = [reply] * 9
    with pytest.raises(errors.KubeError):
        connect().send(asked)
    assert len(server.seen) == sent


def test_a_token_serves_until_it_expires_although_its_renewal_fails(server, connect, clock, tmp_path):
    expiry = (datetime.now(UTC) + timedelta(seconds=600)).isoformat()
    issued = tmp_path / "issued"
    issued.write_text(json.dumps({"status": {"token": "first", "expirationTimestamp": expiry}}))
    kube = connect({"exec": {"command": sys.executable, "args": ["-c", f"print(open('{issued}').read())"]}})
    kube.send(READ)
    issued.unlink()
    clock.ahead = 560
    kube.send(READ)
    assert [seen.headers["Authorization"] for seen in server.seen] == ["Bearer first"] * 2
    clock.ahead = 601
    with pytest.raises(errors.Unauthorized, match="failed with exit code 1"):
        kube.send(READ)


def test_the_kubeconfigs_whole_identity_is_impersonated_but_never_lent_to_a_person(server, connect):
    kube = connect({"as": "robot", "as-uid": "42", "as-user-extra": {"example.com/scope": ["a", "b"]}})
    kube.send(READ)
    kube.send(ApiRequest("GET", "/version", 5, headers=transport.impersonation("ana", [])))
    own, person = ([pair for pair in seen.headers.items() if "Imperso" in pair[0]] for seen in server.seen)
    assert own == [
        ("Impersonate-User", "robot"),
        ("Impersonate-Uid", "42"),
        ("Impersonate-Extra-example.com%2Fscope", "a"),
        ("Impersonate-Extra-example.com%2Fscope", "b"),
    ]
    assert person == [("Impersonate-User", "ana")]

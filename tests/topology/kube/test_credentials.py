import base64
import json
import socket
import threading

import pytest

from capi_dashboard.local.apiserver import write_kubeconfig
from capi_dashboard.local.certificates import Authority
from tests.support.cluster import client_from
from topology.kube import config, credentials, errors, transport
from topology.kube.client import Client
from topology.kube.discovery import Resource
from topology.kube.transport import Transport

REVIEWS = Resource("authentication.k8s.io", "v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False)


def who(kube):
    review = {"apiVersion": REVIEWS.api_version, "kind": REVIEWS.kind}
    return kube.create(REVIEWS, None, review)["status"]["userInfo"]["username"].rpartition(":")[2]


@pytest.fixture
def kubeconfig(api_server, tmp_path):
    def write(user, **cluster):
        access = {"cluster": api_server.server.access()["cluster"] | cluster, "user": user}
        return write_kubeconfig(tmp_path / "config", {"local": access})

    return write


@pytest.fixture
def token_of(api_server, namespace):
    def mint(name):
        accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        api_server.request("POST", accounts, {"metadata": {"name": name}})
        return api_server.request("POST", f"{accounts}/{name}/token", {"spec": {}})["status"]["token"]

    return mint


@pytest.fixture
def plugin(tmp_path):
    def write(script):
        path = tmp_path / "plugin"
        path.write_text(f"#!/bin/sh\necho run >> {tmp_path}/runs\n{script}\n")
        path.chmod(0o700)
        return {"exec": {"command": "./plugin", "env": [{"name": "FOLDER", "value": str(tmp_path)}]}}

    return write


def runs(tmp_path):
    return len((tmp_path / "runs").read_text().split())


def decoded(user, field):
    return base64.b64decode(user[f"{field}-data"])


def test_certificates_may_be_files_beside_the_kubeconfig(api_server, kubeconfig, tmp_path):
    user = api_server.server.access("operator")["user"]
    (tmp_path / "user.crt").write_bytes(decoded(user, "client-certificate").replace(b"\n", b"\r\n"))
    (tmp_path / "user.key").write_bytes(decoded(user, "client-key"))
    path = kubeconfig({"client-certificate": "user.crt", "client-key": "user.key"})
    assert who(client_from(path)) == "operator"


def test_a_kubeconfig_in_memory_connects_and_is_fetched_again_after_a_401(kubeconfig, token_of):
    expired, fresh = (
        config.connection_from_dict("shop", json.loads(kubeconfig({"token": token}).read_text()))
        for token in ("expired", token_of("renewed"))
    )
    client = Client(expired)
    # As WorkloadClient does, which could not make the POST that asks who it is.
    client._transport = Transport(expired, renew=lambda: fresh)
    assert who(client) == "renewed"


def test_credentials_rotated_in_the_kubeconfig_are_picked_up(kubeconfig, token_of):
    kube = client_from(kubeconfig({"token": "planted-secret"}))
    with pytest.raises(errors.Unauthorized, match="sign in again") as raised:
        who(kube)
    assert "planted-secret" not in raised.value.message

    kubeconfig({"token": token_of("rotated")})
    assert who(kube) == "rotated"


def test_a_service_accounts_token_is_read_again_before_it_expires(
    api_server, token_of, tmp_path, monkeypatch
):
    (tmp_path / "ca.crt").write_bytes(api_server.server.authority.certificate)
    (tmp_path / "token").write_text(token_of("first") + "\n")
    monkeypatch.setattr(config, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(credentials, "REREAD_FILES_AFTER", 0)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api_server.server.port))
    kube = Client(config.load_connections(None, ["in-cluster"])[0])

    assert who(kube) == "first"
    (tmp_path / "token").write_text(token_of("second"))
    assert who(kube) == "second"


def test_a_plugin_runs_once_and_again_when_its_token_is_refused(kubeconfig, plugin, token_of, tmp_path):
    (tmp_path / "1").write_text(json.dumps({"status": {"token": "revoked"}}))
    (tmp_path / "2").write_text(json.dumps({"status": {"token": token_of("fresh")}}))
    kube = client_from(kubeconfig(plugin('cat "$FOLDER/$(grep -c run "$FOLDER/runs")"')))

    assert [who(kube), who(kube)] == ["fresh", "fresh"]
    assert runs(tmp_path) == 2


def test_a_plugin_may_give_a_certificate_and_is_told_of_the_cluster(api_server, kubeconfig, plugin, tmp_path):
    user = api_server.server.access("from-plugin")["user"]
    status = {
        "clientCertificateData": decoded(user, "client-certificate").decode(),
        "clientKeyData": decoded(user, "client-key").decode(),
        "expirationTimestamp": "2999-01-01T00:00:00Z",
    }
    (tmp_path / "out").write_text(json.dumps({"status": status}))
    entry = plugin('printf %s "$KUBERNETES_EXEC_INFO" > "$FOLDER/info"; cat "$FOLDER/out"')
    entry["exec"]["provideClusterInfo"] = True

    assert who(client_from(kubeconfig(entry))) == "from-plugin"
    spec = json.loads((tmp_path / "info").read_text())["spec"]
    assert (spec["interactive"], spec["cluster"]["server"]) == (False, api_server.url)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'SSO session has expired' >&2; exit 3", "exit code 3: SSO session has expired. Sign in"),
        ("echo planted-secret", "printed no ExecCredential"),
        ("sleep 600 & wait", "gave no answer"),
    ],
)
def test_a_broken_plugin_is_reported_and_nothing_goes_out_anonymously(
    kubeconfig, plugin, tmp_path, monkeypatch, script, message
):
    monkeypatch.setattr(credentials, "PLUGIN_TIMEOUT", 1 if "sleep" in script else 60)
    monkeypatch.setattr(transport, "RETRY_CREDENTIALS_AFTER", 600)
    kube = client_from(kubeconfig(plugin(script)))
    for _ in range(3):
        with pytest.raises(errors.Unauthorized, match=message) as raised:
            who(kube)
        assert raised.value.status == 0
        assert "planted-secret" not in raised.value.message
    assert "sleep" in script or runs(tmp_path) == 1


@pytest.mark.parametrize(
    ("user", "cluster", "message"),
    [
        ({"exec": {"command": "./absent", "installHint": "Get it\nhere."}}, {}, "cannot be run.*Get it here"),
        ({"auth-provider": {"name": "gcp"}}, {}, "Switch to its exec plugin"),
        ({"tokenFile": "absent"}, {}, "tokenFile .*absent cannot be read"),
        ({"token": "planted\nsecret"}, {}, "line break"),
        ({"client-certificate-data": "!"}, {}, "not base64"),
        ({"client-certificate-data": "YQ=="}, {}, "both a client certificate and its key"),
        ({"client-certificate-data": "YQ==", "client-key-data": "YQ=="}, {}, "PEM pair"),
        ({}, {"certificate-authority-data": "YQ=="}, "not a PEM certificate"),
        ({}, {"proxy-url": "ftp://127.0.0.1:1"}, "proxy's address"),
    ],
)
def test_unusable_credentials_name_the_cause(kubeconfig, user, cluster, message):
    with pytest.raises(errors.Unauthorized, match=message):
        who(client_from(kubeconfig(user, **cluster)))


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_the_servers_certificate_is_checked_unless_the_kubeconfig_says_not_to(api_server, kubeconfig):
    user = api_server.server.access("operator")["user"]
    stranger = {"certificate-authority-data": base64.b64encode(Authority().certificate).decode()}
    for wrong in (stranger, {"tls-server-name": "other.example"}):
        with pytest.raises(errors.Unreachable, match="certificate is not trusted"):
            who(client_from(kubeconfig(user, **wrong)))
    assert who(client_from(kubeconfig(user, **stranger, **{"insecure-skip-tls-verify": True}))) == "operator"


def test_the_kubeconfigs_own_impersonation_is_honoured(api_server, kubeconfig):
    assert who(client_from(kubeconfig(api_server.server.access()["user"] | {"as": "viewer"}))) == "viewer"


def test_loopback_never_goes_through_the_environments_proxy(api_server, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
    assert who(client_from(api_server.kubeconfig)) == "admin"


def test_a_proxy_in_the_kubeconfig_is_used_with_its_login(api_server, kubeconfig):
    received = []

    def refuse():
        with listener.accept()[0] as connection:
            received.append(connection.recv(4096).decode())
            connection.sendall(b"HTTP/1.1 407 No\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, daemon=True).start()
        proxy = f"http://me:planted%40secret@127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(errors.Unreachable, match="the proxy did not connect us") as raised:
            who(client_from(kubeconfig({}, **{"proxy-url": proxy})))

    assert received[0].startswith(f"CONNECT 127.0.0.1:{api_server.server.port} ")
    assert base64.b64encode(b"me:planted@secret").decode() in received[0]
    assert "planted" not in raised.value.message

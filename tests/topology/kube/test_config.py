import json
import os

import pytest
import yaml

from topology.kube import config
from topology.kube.config import connection_from_dict, load_connections, name_contexts
from topology.kube.kubeconfig import ConfigError

ARN = "arn:aws:eks:eu-west-1:123456789012:cluster/Prod"


def document(*names, user=None, cluster=None):
    return {
        "current-context": names[-1],
        "contexts": [{"name": n, "context": {"cluster": n, "user": n}} for n in names],
        "clusters": [
            {"name": n, "cluster": {"server": "https://127.0.0.1:1", **(cluster or {})}} for n in names
        ],
        "users": [{"name": n, "user": user or {"token": "planted-secret"}} for n in names],
    }


@pytest.fixture
def save(tmp_path):
    def write(content, name="config"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else yaml.safe_dump(content).encode())
        return str(path)

    return write


def test_it_uses_the_current_context(save):
    assert [each.name for each in load_connections(save(document("east", "west")))] == ["west"]


def test_contexts_are_named_by_the_user_or_by_a_slug(save):
    connections = load_connections(save(document(ARN, "b")), [ARN, "second=b", "second=b"])
    assert [(each.name, each.context) for each in connections] == [
        ("arn-aws-eks-eu-west-1-123456789012-cluster-prod", ARN),
        ("second", "b"),
    ]


AS_YAML = yaml.safe_dump(document("east"))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(AS_YAML.encode("utf-8-sig"), id="byte order mark"),
        pytest.param(AS_YAML.replace("\n", "\r\n").encode(), id="CRLF"),
        pytest.param(AS_YAML.replace("\n", "\r\n").encode("utf-16"), id="PowerShell"),
        pytest.param(json.dumps(document("east"), indent="\t").encode("utf-8-sig"), id="JSON with tabs"),
        pytest.param(f"---\n# Zürich\n{AS_YAML}---\n".encode(), id="markers and a comment"),
        pytest.param(AS_YAML.replace("current-context: east", "").encode(), id="no current context"),
        pytest.param(AS_YAML.replace("  user:\n", "  user:\n    exec: null\n").encode(), id="nulls"),
    ],
)
def test_it_reads_files_as_people_save_them(save, content):
    (connection,) = load_connections(save(content))
    assert (connection.server, connection.user.token) == ("https://127.0.0.1:1", "planted-secret")


def test_several_files_merge_and_paths_follow_the_file_that_has_them(save, tmp_path, monkeypatch):
    first = document("east", cluster={"certificate-authority": "ca.crt"})
    del first["users"]
    second = document("east", "west", user={"tokenFile": "t", "exec": {"command": "./bin/login"}})
    files = [save(first, "a/config"), str(tmp_path / "absent"), "", save(second, "b/config")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))

    (connection,) = load_connections()

    assert connection.name == "east"
    assert connection.cluster.certificate_authority == f"{tmp_path}/a/ca.crt"
    assert connection.user.token_file == f"{tmp_path}/b/t"
    assert connection.user.exec.command == f"{tmp_path}/b/bin/login"


@pytest.mark.parametrize(
    ("content", "contexts", "message"),
    [
        (b"", [], "has no contexts"),
        (b"just words", [], "is not a kubeconfig"),
        (b"users:\n- name: a\n  user: {token: planted-secret: }}\n", [], "not valid YAML or JSON at line 3"),
        (f"# Zürich\n{AS_YAML}".encode("cp1252"), [], "byte 4 cannot be decoded as text. Save the file as"),
        (b"contexts: {a: b}", [], "`contexts` must be a list"),
        (b"[" * 100_000, [], "not valid YAML or JSON"),
        (document("east", "west"), ["north"], "no context 'north'. Choose with --context, from: east, west"),
        (document("a", "b") | {"current-context": ""}, [], "sets no current context"),
        (document("east") | {"clusters": None}, [], "cluster 'east' but does not define it"),
        (document("east", cluster={"server": "https://host:port"}), [], "no usable `server`"),
        (document("east", user={"token": ["planted-secret"]}), [], "broken user 'east'"),
        (document("a/b", "a:b"), ["a/b", "a:b"], "both be called 'a-b'"),
        (document("east"), ["a/b=east"], "NAME=CONTEXT"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_without_quoting_credentials(save, content, contexts, message):
    with pytest.raises(ConfigError) as raised:
        load_connections(save(content), contexts)
    assert message in str(raised.value)
    assert "planted-secret" not in str(raised.value)


def test_a_missing_file_or_a_folder_says_what_to_do(tmp_path):
    with pytest.raises(ConfigError, match=r"no kubeconfig at .*absent.*--kubeconfig"):
        load_connections(tmp_path / "absent")
    with pytest.raises(ConfigError, match="cannot be read: Is a directory"):
        load_connections(tmp_path)


def test_one_broken_context_keeps_its_name_and_does_not_stop_the_others(save):
    path = save(document("east"))
    assert name_contexts(path, ["east", "Gone/Away"]) == {
        "east": "east=east",
        "gone-away": "gone-away=Gone/Away",
    }
    with pytest.raises(ConfigError, match="no context 'gone'"):
        name_contexts(path, ["gone"])


def test_a_connection_never_prints_its_credentials(save):
    content = document("east", cluster={"server": "https://me:planted-secret@127.0.0.1:1/"})
    (connection,) = load_connections(save(content))
    assert "planted-secret" not in repr(connection) + connection.server


def test_in_a_pod_it_uses_the_service_account_unless_given_a_kubeconfig(save, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("t")
    monkeypatch.setattr(config, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    monkeypatch.delenv("KUBECONFIG")

    assert [(each.name, each.server) for each in load_connections()] == [("in-cluster", "https://[::1]:1")]
    path = save(document("east"))
    assert list(name_contexts(path)) == ["east"]
    assert list(name_contexts(path, ["home=in-cluster", "east"])) == ["home", "east"]


@pytest.mark.parametrize(
    ("changes", "refusal"),
    [
        ({"user": {"exec": {"command": "true"}}}, "an exec plugin"),
        ({"user": {"auth-provider": {"name": "oidc"}}}, "an auth provider"),
        ({"user": {"tokenFile": "token"}}, "a file path"),
        ({"user": {"client-key": "key"}}, "a file path"),
        ({"cluster": {"certificate-authority": "ca"}}, "a file path"),
        ({"cluster": {"proxy-url": "http://127.0.0.1:1"}}, "a proxy"),
        ({"cluster": {"server": "http://127.0.0.1:1"}}, "not https"),
    ],
)
def test_a_kubeconfig_in_memory_may_hold_only_inline_credentials(changes, refusal):
    assert connection_from_dict("shop", document("a")).user.token == "planted-secret"
    with pytest.raises(ConfigError, match=refusal):
        connection_from_dict("shop", document("a", **changes))

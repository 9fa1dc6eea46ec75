import copy

import msgspec
import pytest

from tests.support.objects import CORE, INFRA, put
from tests.support.planted import PLACES, SECRET
from tests.support.recordings import PLANTED_SECRETS, recorded_lines
from topology.records import KindRole, read
from topology.records.redact import REDACTED, redact_object, redact_text


def build(kind, path, value):
    group = CORE if kind.startswith(("Machine", "Cluster")) else INFRA
    raw = {"apiVersion": f"{group}/v1beta2", "kind": kind, "metadata": {"name": "x", "namespace": "ns"}}
    put(raw, path, value)
    return raw


def everything_kept(raw):
    return msgspec.json.encode(
        [redact_object(raw), read(raw), *(read(raw, role) for role in KindRole)]
    ).decode()


@pytest.mark.parametrize(("kind", "path", "value"), PLACES, ids=[f"{k} {p}" for k, p, _ in PLACES])
def test_a_planted_secret_is_in_no_record_and_no_shown_object(kind, path, value):
    raw = build(kind, path, value)
    before = copy.deepcopy(raw)
    assert SECRET in str(raw)
    assert SECRET not in everything_kept(raw)
    assert raw == before


@pytest.mark.parametrize("release", ["v1.10", "v1.14"])
def test_the_secrets_that_real_controllers_copy_about_are_kept_nowhere(release):
    objects = [line["object"] for line in recorded_lines(f"{release}/topology-scale") if "object" in line]
    with_secrets = [raw for raw in objects if any(secret in str(raw) for secret in PLANTED_SECRETS)]
    assert "KubeadmConfig" in {raw["kind"] for raw in with_secrets}
    for raw in with_secrets:
        assert not any(secret in everything_kept(raw) for secret in PLANTED_SECRETS)


def test_what_an_operator_needs_stays():
    spec = {"replicas": 3, "template": {"spec": {"version": "v1.33.4", "infrastructureRef": {"name": "web"}}}}
    raw = build("MachinePool", "spec", spec)
    raw["metadata"] |= {"labels": {"team": "shop"}, "annotations": {"cluster.x-k8s.io/paused": "true"}}
    raw["status"] = {"conditions": [{"type": "Ready", "status": "False", "message": "no quota"}]}
    assert redact_object(raw) == raw


def test_a_resource_sets_list_of_names_stays():
    raw = build("ClusterResourceSet", "spec.resources", [{"kind": "Secret", "name": "cni"}])
    assert redact_object(raw) == raw


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("token abcdef.0123456789abcdef expired", "token {} expired"),
        ("bad -----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY----- here", "bad {} here"),
        ("cut -----BEGIN PRIVATE KEY-----\nabc", "cut {}"),
        ("got eyJhbGciOiJSUzI1.eyJpc3MiOiJrdWJl.c2ln", "got {}"),
        ("Authorization: Bearer 0123456789abcdef", "Authorization: Bearer {}"),
        ("https://ops:hunter2@images.example/a", "https://{}@images.example/a"),
        ("https://blob.example/a?sv=1&sig=hunter2&se=2", "https://blob.example/a?sv=1&sig={}&se=2"),
    ],
)
def test_secrets_quoted_in_a_message_are_cut_out(text, kept):
    assert redact_text(text) == kept.format(REDACTED)
    machine = read(build("Machine", "status.conditions", [{"type": "Ready", "message": text}]))
    assert machine.conditions[0].message == kept.format(REDACTED)


def test_an_absurdly_deep_object_is_cut_short():
    deep = {}
    for _ in range(5000):
        deep = {"a": deep}
    assert REDACTED in str(redact_object({"spec": deep}))

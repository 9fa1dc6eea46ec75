"""Events and YAML, from a real API server."""

import pytest

from tests.support.objects import Fleet, put, ref_to
from tests.support.pages import text_of

TOKEN = "abcdef.0123456789abcdef"
HOLDER = "in=machinepool/workers"


@pytest.fixture
def fleet(namespace):
    fleet = Fleet(namespace=namespace)
    pool = fleet.machine_pool(replicas=1)
    spec = {"files": [{"path": "/etc/motd", "content": "planted-secret"}]}
    put(spec, "joinConfiguration.discovery.bootstrapToken.token", TOKEN)
    config = fleet.add("bootstrap.cluster.x-k8s.io", "KubeadmConfig", "workers", spec)
    put(pool, "spec.template.spec.bootstrap.configRef", ref_to(config))
    return fleet


@pytest.fixture
def show(fleet, viewer, mirrored, api_server, namespace):
    api_server.load(fleet.objects)
    mirrored(server=api_server).load(fleet.objects)
    return lambda path: viewer.get(f"/objects/local/{namespace}/{path}")


def test_yaml_is_shown_without_its_secrets(show):
    text = text_of(show(f"kubeadmconfig/workers?{HOLDER}&show=yaml"))
    assert "path: /etc/motd" in text
    assert "planted-secret" not in text
    assert TOKEN not in text


def test_events_are_shown_without_join_tokens(show, fleet, api_server, namespace):
    about = {
        "kind": "Machine",
        "namespace": namespace,
        "uid": fleet.find("Machine", "workers-0")["metadata"]["uid"],
    }
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "join"}, "involvedObject": about}
    event |= {"type": "Warning", "reason": "JoinFailed", "message": f"token {TOKEN} expired"}
    api_server.client.create(api_server.client.resource("", "Event"), namespace, event)
    assert "token [redacted] expired" in text_of(show("machine/workers-0?show=events"))
    assert "None." in text_of(show("machinepool/workers?show=events"))


def test_an_object_deleted_since_gives_the_servers_answer(show, api_server, namespace):
    api_server.delete("KubeadmConfig", namespace, "workers")
    assert "not found" in text_of(show(f"kubeadmconfig/workers?{HOLDER}&show=yaml"))


def test_only_what_the_fleet_refers_to_can_be_opened(show):
    assert show(f"kubeadmconfig/another?{HOLDER}&show=yaml").status_code == 404
    assert show("secret/shop-kubeconfig?show=yaml").status_code == 404


def test_a_reference_to_a_secret_is_not_followed(show, fleet, mirrored):
    put(
        fleet.find("MachinePool", "workers"),
        "spec.template.spec.bootstrap.configRef",
        {"kind": "Secret", "name": "key"},
    )
    mirrored().load(fleet.objects)
    assert "does not read objects of this kind" in text_of(show(f"secret/key?{HOLDER}"))
    assert show(f"secret/key?{HOLDER}&show=yaml").status_code == 404

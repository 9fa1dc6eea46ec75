"""Each kind of control plane on its provider's own CRD. No controller runs."""

import pytest
import yaml

from pools.actions.planning.action import Effect
from pools.actions.planning.actions.rollout import check
from pools.actions.planning.situation import PoolSituation
from tests.support.cluster import client_from
from tests.support.control_planes import SHAPES, add_template, cluster_with
from tests.support.objects import INFRA, NOW
from tests.support.planning import add_class, add_topology, changes, levels, plan_on
from topology.mirror.kinds import discover
from topology.records import fields

KINDS = [kind for kind in SHAPES if kind not in ("RKEControlPlane", "ROSAControlPlane")]
pytestmark = [
    pytest.mark.server,
    pytest.mark.parametrize("any_api_server", ["upstream-v1beta2"], indirect=True),
]


@pytest.fixture(scope="module")
def client(shared_cluster, testdata):
    server = shared_cluster("v1beta2", testdata / "crds")
    texts = ((testdata / f"crds/{file}.yaml").read_text() for file in ("control-planes", "talos"))
    crds = [crd for text in texts for crd in yaml.load_all(text, yaml.CSafeLoader) if crd]
    # The server starts with RKE2's, which the demo uses.
    server.install(*(crd for crd in crds if crd["spec"]["names"]["kind"] != "RKE2ControlPlane"))
    return client_from(server.kubeconfig)


@pytest.mark.parametrize("kind", KINDS)
def test_the_schema_accepts_the_fixture_and_every_write(any_api_server, namespace, client, kind):
    shape = SHAPES[kind]
    fleet, plane = cluster_with(kind, namespace=namespace)
    add_template(fleet, "new")
    any_api_server.load(fleet.objects)
    any_api_server.validate(plane)

    def plan(action, **params):
        return plan_on(client, action, plane, **params)

    rollout = plan("rollout")
    rolls = kind in ("KubeadmControlPlane", "KThreesControlPlane")
    assert levels(rollout).get("unsupported") == (None if rolls else "block")
    template = {"template": "new"} if shape.template else {}
    plans = [plan("upgrade", version=shape.next_version, **template), plan("pause"), *[rollout] * rolls]
    if "replicas" in plane["spec"]:
        plans.append(plan("scale", replicas=5))
    assert [each.guards for each in plans if not each.allowed] == []

    for change in (change for each in plans for write in each.writes for change in write.changes):
        patch = change.after
        for step in reversed(change.steps):
            patch = {step: patch}
        stored = any_api_server.patch(kind, namespace, "control", patch)
        assert fields.value_at(stored, change.steps) == change.after
    assert stored["spec"]["version"] == shape.next_version
    if shape.template:
        assert fields.value_at(stored["spec"], fields.dotted(shape.template))["name"] == "new"


@pytest.mark.parametrize("kind", [kind for kind in KINDS if SHAPES[kind].template])
def test_a_topologys_entry_is_written_only_if_the_control_plane_can_take_it(
    any_api_server, namespace, client, kind
):
    fleet, plane = cluster_with(kind, namespace=namespace)
    add_topology(fleet, plane)
    template = {"apiVersion": plane["apiVersion"], "kind": f"{kind}Template", "name": "standard"}
    add_class(fleet, controlPlane={"templateRef": template}, infrastructure={"templateRef": template})[
        "spec"
    ].pop("workers")
    any_api_server.load(fleet.objects)
    plan = plan_on(client, "rollout", plane)
    written = {
        "KubeadmControlPlane": [("Cluster", "spec.topology.controlPlane.rollout.after")],
        "KThreesControlPlane": [(kind, "spec.rolloutAfter")],
    }.get(kind, [])
    assert (list(changes(plan)), levels(plan).get("unsupported")) == (written, None if written else "block")
    # A campaign's preview has only the mirror's records, and must agree.
    mirrored = PoolSituation(now=NOW, records=fleet.records(plane))
    assert any(each.code == "unsupported" for each in check(mirrored, Effect())) == (not written)


def test_an_inventory_of_hosts_is_not_taken_for_machines(any_api_server, client):
    assert "PooledRemoteMachine" in client.kinds(INFRA)
    kinds = {kind for _, kind in discover(client)}
    assert "PooledRemoteMachine" not in kinds
    assert {"DockerMachine", "TalosControlPlane"} <= kinds

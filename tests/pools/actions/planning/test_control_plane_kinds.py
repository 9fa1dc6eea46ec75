"""Guards, previews and outcomes on each kind of control plane."""

import pytest

from pools.actions.planning.actions import upgrade
from tests.support.control_planes import SHAPES, add_template, cluster_with
from tests.support.health import codes, finding, stop_kubelet, summary_of
from tests.support.objects import Fleet, ago, put, set_condition
from tests.support.planning import (
    changes,
    guard,
    levels,
    plan_for,
    request_for,
    set_value,
    situation_of,
    verdict_on,
)
from topology.providers import BUILT_IN
from topology.records import keys

KUBEADM, RKE2, K3S, TALOS, K0S = (
    f"{name}ControlPlane" for name in ("Kubeadm", "RKE2", "KThrees", "Talos", "K0s")
)
OF_PODS = ["KamajiControlPlane", "K0smotronControlPlane"]
ETCD = {
    KUBEADM: "EtcdClusterHealthy",
    RKE2: "EtcdClusterHealthy",
    K3S: "EtcdClusterHealthyCondition",
    TALOS: "EtcdClusterHealthyCondition",
}


def carry_out(fleet, plan):
    for write in plan.writes:
        for change in write.changes:
            set_value(fleet.find(write.ref.kind, write.ref.name), change)


def forget(raw, *types):
    raw["status"]["conditions"] = [each for each in raw["status"]["conditions"] if each["type"] not in types]


# etcd


@pytest.mark.parametrize("kind", ETCD)
def test_etcd_failing_as_a_whole_is_degraded_and_no_working_member_may_go(kind):
    fleet, plane = cluster_with(kind)
    message = "control-0: expected to have 3 members, got 2"
    set_condition(plane, ETCD[kind], "False", "EtcdClusterUnhealthy", message, since=ago(hours=5))
    summary = summary_of(fleet, plane)
    assert (summary.health, summary.reason) == ("degraded", "etcd is not healthy")
    assert message in finding(summary, "control-plane-not-ready").message
    plans = [plan_for(fleet, "replace", machine) for machine in fleet.machines(plane)]
    plans += [plan_for(fleet, "scale", plane, replicas=1), plan_for(fleet, "rollout", plane)]
    plans += [plan_for(fleet, "upgrade", plane, version=SHAPES[kind].next_version)]
    assert [levels(plan).get("quorum") for plan in plans] == ["block"] * 6
    assert message in guard(plans[0], "quorum").message


def test_a_dead_machine_can_still_be_replaced_while_etcd_fails_as_a_whole():
    fleet, plane = cluster_with(TALOS, 5)
    set_condition(plane, ETCD[TALOS], "False")
    dead, sound, *_ = fleet.machines(plane)
    stop_kubelet(dead, hours=1)
    assert levels(plan_for(fleet, "replace", dead)) == {"quorum": "warn"}
    assert levels(plan_for(fleet, "replace", sound))["quorum"] == "block"


@pytest.mark.parametrize("kind", [KUBEADM, RKE2, K3S])
def test_the_member_at_fault_can_be_replaced_and_the_others_cannot(kind):
    fleet, plane = cluster_with(kind)
    faulty, sound, _ = fleet.machines(plane)
    set_condition(plane, ETCD[kind], "False")
    set_condition(faulty, "EtcdMemberHealthy", "False")
    assert levels(plan_for(fleet, "replace", faulty)) == {}
    assert levels(plan_for(fleet, "replace", sound))["quorum"] == "block"


@pytest.mark.parametrize("kind", ETCD)
def test_evidence_that_etcd_is_healthy_needs_no_warning(kind):
    fleet, plane = cluster_with(kind)
    assert levels(plan_for(fleet, "replace", fleet.machines(plane)[0])) == {}


@pytest.mark.parametrize("status", [None, "Unknown"])
@pytest.mark.parametrize("kind", [*ETCD, K0S])
def test_without_evidence_taking_a_member_warns(kind, status):
    fleet, plane = cluster_with(kind)
    forget(plane, *ETCD.values())
    if status and kind in ETCD:
        set_condition(plane, ETCD[kind], status)
    for machine in fleet.machines(plane):
        forget(machine, "EtcdMemberHealthy", "EtcdPodHealthy")
    for plan in plan_for(fleet, "replace", machine), plan_for(fleet, "scale", plane, replicas=1):
        assert plan.allowed
        assert "quorum cannot be checked" in guard(plan, "quorum").message
    assert levels(plan_for(fleet, "scale", plane, replicas=5)).get("quorum") is None


def test_a_kind_with_no_profile_always_warns_and_its_evidence_still_blocks():
    fleet, plane = cluster_with("ExampleControlPlane", like=KUBEADM)
    first, second, _ = fleet.machines(plane)
    for plan in plan_for(fleet, "replace", first), plan_for(fleet, "upgrade", plane, version="v1.34.1"):
        assert levels(plan) == {"quorum": "warn"}
        assert "no profile for ExampleControlPlane" in guard(plan, "quorum").message
    set_condition(second, "EtcdMemberHealthy", "False")
    assert levels(plan_for(fleet, "replace", first))["quorum"] == "block"


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        (RKE2, "spec.serverConfig.externalDatastoreSecret", {"name": "database"}),
        (K0S, "spec.k0sConfigSpec.k0s.spec.storage.kine.dataSource", "postgres://database"),
    ],
)
def test_with_an_external_datastore_two_machines_are_fine_and_one_is_enough(kind, path, value):
    fleet, plane = cluster_with(kind, 2)
    put(plane, path, value)
    assert plan_for(fleet, "upgrade", plane, version=SHAPES[kind].next_version).allowed
    down = fleet.machines(plane)[0]
    stop_kubelet(down, hours=1)
    set_condition(down, "InfrastructureReady", "False")
    fleet.infra(down)["status"]["instanceState"] = "stopped"
    summary = summary_of(fleet, plane)
    assert summary.health == "degraded"
    assert "quorum-lost" not in codes(summary)
    assert levels(plan_for(fleet, "replace", down)) == {}
    assert plan_for(fleet, "scale", plane, replicas=3).allowed


def test_a_pool_of_etcd_machines_warns_of_the_quorum_with_its_numbers():
    fleet, _ = cluster_with("RKEControlPlane")
    pool = fleet.deployment("etcd")
    for machine in fleet.machines(pool):
        machine["metadata"]["labels"]["rke.cattle.io/etcd-role"] = "true"
    down, sound, _ = fleet.machines(pool)
    assert "is lost" not in guard(plan_for(fleet, "replace", sound), "quorum").message
    assert levels(plan_for(fleet, "rollout", pool))["quorum"] == "warn"
    stop_kubelet(down, hours=1)
    assert "it takes 2, and this leaves 1" in guard(plan_for(fleet, "replace", sound), "quorum").message
    assert "is lost" not in guard(plan_for(fleet, "replace", down), "quorum").message


# Machines without Nodes, and replicas that are Pods


def test_machines_without_nodes_can_be_acted_on_and_are_never_promised_a_drain():
    fleet, plane = cluster_with(K0S)
    assert summary_of(fleet, plane).ready == 3
    assert levels(plan_for(fleet, "scale", plane, replicas=5)) == {}
    plan = plan_for(fleet, "replace", fleet.machines(plane)[0])
    assert levels(plan) == {"quorum": "warn"}
    assert plan.sentence.startswith("Delete control-0.")


def test_machines_without_nodes_are_judged_by_their_instances():
    fleet, plane = cluster_with(K0S)
    first, second, third = fleet.machines(plane)
    set_condition(first, "InfrastructureReady", "False")
    assert summary_of(fleet, plane).health == "degraded"
    assert levels(plan_for(fleet, "replace", third))["quorum"] == "block"
    fleet.infra(second)["status"]["instanceState"] = "stopped"
    assert "quorum-lost" in codes(summary_of(fleet, plane))


@pytest.mark.parametrize("kind", OF_PODS)
def test_the_last_pod_cannot_go(kind):
    fleet, plane = cluster_with(kind, 2)
    assert levels(plan_for(fleet, "scale", plane, replicas=0)) == {"control-plane-size": "block"}
    assert levels(plan_for(fleet, "scale", plane, replicas=1)) == {}


@pytest.mark.parametrize("replicas", [1, 4])
@pytest.mark.parametrize("kind", OF_PODS)
def test_scaling_pods_succeeds_when_they_are_ready_and_no_sooner(kind, replicas):
    fleet, plane = cluster_with(kind, 2)
    plan = plan_for(fleet, "scale", plane, replicas=replicas)
    assert "machine" not in plan.sentence
    carry_out(fleet, plan)
    assert verdict_on(fleet, plan).state == "verifying"
    plane["status"] |= {"replicas": replicas, "readyReplicas": replicas - 1}
    assert verdict_on(fleet, plan).state == "verifying"
    plane["status"]["readyReplicas"] = replicas
    verdict = verdict_on(fleet, plan, overdue=True)
    assert verdict.state == "succeeded"
    assert f"{replicas} replica" in verdict.message


@pytest.mark.parametrize("kind", [kind for kind, shape in SHAPES.items() if not shape.template])
def test_an_upgrade_without_machines_succeeds_when_the_provider_reports_the_version(kind):
    fleet, plane = cluster_with(kind)
    shape = SHAPES[kind]
    plan = plan_for(fleet, "upgrade", plane, version=shape.next_version)
    assert changes(plan)[kind, f"spec.{shape.version_field}"] == shape.next_version
    carry_out(fleet, plan)
    assert verdict_on(fleet, plan).state == "verifying"
    plane["status"]["version"] = shape.next_version
    assert verdict_on(fleet, plan, overdue=True).state == "succeeded"


# Upgrades


@pytest.mark.parametrize("kind", [kind for kind, shape in SHAPES.items() if shape.template])
def test_an_upgrade_writes_the_new_template_where_the_kind_keeps_it(kind):
    fleet, plane = cluster_with(kind)
    add_template(fleet, "new")
    shape = SHAPES[kind]
    for version in shape.version, shape.next_version:
        plan = plan_for(fleet, "upgrade", plane, version=version, template="new")
        assert changes(plan)[kind, f"spec.{shape.template}.name"] == "new"


def test_a_template_that_cannot_be_written_blocks():
    fleet, plane = cluster_with("KamajiControlPlane")
    add_template(fleet, "new")
    assert levels(plan_for(fleet, "upgrade", plane, version="v1.34.1", template="new")) == {
        "unsupported": "block"
    }


def workers_of(kind, bootstrap):
    fleet, plane = cluster_with(kind)
    pool = fleet.deployment()
    config = {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": bootstrap, "name": "web"}
    for raw in pool, fleet.find("MachineSet", "web-a"):
        put(raw, "spec.template.spec.bootstrap.configRef", config)
    return fleet, plane, pool


@pytest.mark.parametrize(
    ("kind", "bootstrap", "suffix"),
    [(K3S, "KThreesConfigTemplate", "+k3s1"), (RKE2, "RKE2ConfigTemplate", "+rke2r1")],
)
def test_a_version_without_the_distributions_suffix_is_blocked(kind, bootstrap, suffix):
    fleet, *pools = workers_of(kind, bootstrap)
    for pool in pools:
        for wrong in "v1.33.9", "v1.33.9+other1":
            blocked = guard(plan_for(fleet, "upgrade", pool, version=wrong), "unsupported")
            assert f"v1.33.9{suffix}" in blocked.instead
        assert plan_for(fleet, "upgrade", pool, version=f"v1.33.9{suffix}").allowed


def test_a_topology_needs_the_suffix_too():
    fleet, plane = cluster_with(K3S)
    plane["metadata"]["labels"][keys.TOPOLOGY_OWNED_LABEL] = ""
    topology = {"classRef": {"name": "base"}, "version": "v1.33.4+k3s1", "controlPlane": {}}
    put(fleet.cluster, "spec.topology", topology)
    assert levels(plan_for(fleet, "upgrade", fleet.cluster, version="v1.34.1")) == {"unsupported": "block"}
    plan = plan_for(fleet, "upgrade", fleet.cluster, version="v1.33.4+k3s2")
    carry_out(fleet, plan)
    assert (plan.allowed, verdict_on(fleet, plan).state) == (True, "verifying")


@pytest.mark.parametrize(("kind", "build"), [(K3S, "v1.33.4+k3s2"), (K0S, "v1.33.4+k0s.1")])
def test_a_new_build_of_the_same_version_is_done_only_when_the_machines_have_it(kind, build):
    fleet, plane = cluster_with(kind)
    plan = plan_for(fleet, "upgrade", plane, version=build)
    carry_out(fleet, plan)
    assert verdict_on(fleet, plan).state == "verifying"
    for machine in fleet.machines(plane):
        machine["spec"]["version"] = build
        put(machine, "status.nodeInfo.kubeletVersion", build)
    assert verdict_on(fleet, plan).state == "succeeded"


@pytest.mark.parametrize(
    ("kind", "air_gapped", "level"),
    [
        (KUBEADM, None, "block"),
        (RKE2, None, None),
        (K3S, None, None),
        (TALOS, None, None),
        (RKE2, "spec.agentConfig.airGapped", "block"),
        (K3S, "spec.kthreesConfigSpec.agentConfig.airGapped", "block"),
    ],
)
def test_a_pinned_image_matters_only_where_it_holds_the_version(kind, air_gapped, level):
    bootstrap = BUILT_IN.control_planes["controlplane.cluster.x-k8s.io", kind].worker_bootstrap[0]
    fleet, *pools = workers_of(kind, bootstrap)
    if air_gapped:
        put(pools[0], air_gapped, True)
    for name in "old", "web":
        put(fleet.find("DockerMachineTemplate", name), "spec.template.spec.customImage", "ubuntu")
    version = SHAPES[kind].version.replace("33.4", "33.9")
    for pool in pools:
        assert levels(plan_for(fleet, "upgrade", pool, version=version)).get("pinned-image") == level


@pytest.mark.parametrize(
    ("strategy", "words", "destroys"),
    [
        ("InPlace", "updated in place", False),
        ("Recreate", "only once a new one is ready", True),
        ("RecreateDeleteFirst", "Up to 1 may be unavailable", True),
    ],
)
def test_the_preview_says_how_the_machines_are_updated(strategy, words, destroys):
    fleet, plane = cluster_with(K0S)
    plane["spec"]["updateStrategy"] = strategy
    plan = plan_for(fleet, "upgrade", plane, version="v1.34.1")
    assert words in " ".join(plan.notes)
    assert ("quorum" in levels(plan)) is destroys


def test_the_form_offers_the_template_where_the_images_field_is_not_known():
    fleet = Fleet()
    pool = fleet.deployment(machine_kind="ExampleMachine")
    situation = situation_of(fleet.objects, request_for("upgrade", pool, version="v1.34.1"))
    assert [(each.name, each.required) for each in upgrade.form(situation)] == [
        ("version", True),
        ("template", False),
    ]


def test_an_upgrade_that_leaves_the_old_kubelets_is_no_success():
    fleet, _ = cluster_with(KUBEADM)
    pool = fleet.deployment()
    plan = plan_for(fleet, "upgrade", pool, version="v1.33.9")
    carry_out(fleet, plan)
    fleet.objects = [raw for raw in fleet.objects if not raw["metadata"]["name"].startswith("web-a")]
    fleet.machine_set(pool, "web-b", 3, revision=2)
    assert verdict_on(fleet, plan).state == "succeeded"
    for machine in fleet.machines(pool):
        put(machine, "status.nodeInfo.kubeletVersion", "v1.33.4")
    assert verdict_on(fleet, plan, overdue=True).state != "succeeded"

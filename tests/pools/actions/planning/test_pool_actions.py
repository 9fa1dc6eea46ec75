"""Rollouts, upgrades and pauses."""

import dataclasses
from datetime import timedelta

import msgspec
import pytest

from pools.access.roles import Role
from pools.actions.planning.build_plan import decide
from pools.actions.planning.guards.table import holds
from tests.support.objects import CORE, INFRA, NOW, Fleet, ago, annotate, put, set_condition
from tests.support.planning import (
    add_topology,
    changes,
    guard,
    levels,
    names,
    plan_for,
    request_for,
    set_value,
    situation_of,
    verdict_on,
)
from topology.records import keys

PAUSED = f"metadata.annotations.{keys.PAUSED}"
ENTRY = "spec.topology.workers.machineDeployments[web]"


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.plane = fleet.control_plane()
    return fleet


def carry_out(fleet, plan):
    for write in plan.writes:
        for change in write.changes:
            set_value(fleet.find(write.ref.kind, write.ref.name), change)


def add_class(fleet, strategy=None, **spec):
    worker = {"class": "general"} | ({"rollout": {"strategy": strategy}} if strategy else {})
    return fleet.add(CORE, "ClusterClass", "standard", {"workers": {"machineDeployments": [worker]}, **spec})


def test_a_rollout_is_dated_two_seconds_back(fleet):
    plan = plan_for(fleet, "rollout", fleet.deployment())
    assert changes(plan) == {("MachineDeployment", "spec.rollout.after"): ago(seconds=2)}


@pytest.mark.parametrize("kind", ["deployment", "control plane", "topology", "machine pool", "refresh"])
def test_a_second_rollout_is_blocked_even_before_any_controller_has_acted(fleet, kind):
    pool = {
        "control plane": lambda: fleet.plane,
        "machine pool": fleet.machine_pool,
        "refresh": lambda: fleet.machine_pool(kind="AWSMachinePool"),
    }.get(kind, fleet.deployment)()
    if kind == "topology":
        add_topology(fleet, pool)
        add_class(fleet)
    first = plan_for(fleet, "rollout", pool)
    assert first.allowed
    carry_out(fleet, first)
    second = plan_for(fleet, "rollout", pool, now=NOW + timedelta(seconds=1))
    assert levels(second)["rollout-under-way"] == "block"


def test_a_topology_rollout_keeps_the_strategy_of_the_class(fleet):
    pool = fleet.deployment()
    entry = add_topology(fleet, pool)
    add_class(fleet, {"type": "OnDelete"})
    assert changes(plan_for(fleet, "rollout", pool)) == {
        ("Cluster", f"{ENTRY}.rollout.after"): ago(seconds=2),
        ("Cluster", f"{ENTRY}.rollout.strategy"): {"type": "OnDelete"},
    }
    entry["rollout"] = {"strategy": {"type": "RollingUpdate"}}
    assert list(changes(plan_for(fleet, "rollout", pool))) == [("Cluster", f"{ENTRY}.rollout.after")]


def test_a_topology_whose_schema_has_no_trigger_is_rolled_through_the_generated_pool(fleet):
    pool = fleet.deployment()
    add_topology(fleet, pool)
    add_class(fleet)
    request = request_for("rollout", pool)
    old = dataclasses.replace(
        situation_of(fleet.objects, request), has_field=lambda ref, _: ref.kind != "Cluster"
    )
    assert list(changes(decide(request, old))) == [("MachineDeployment", "spec.rollout.after")]


def test_an_on_delete_pool_warns_that_nothing_goes_by_itself(fleet):
    pool = fleet.deployment()
    put(pool, "spec.rollout.strategy.type", "OnDelete")
    assert levels(plan_for(fleet, "rollout", pool)) == {"on-delete": "warn"}


def test_max_unavailable_is_refused_where_it_would_be_ignored(fleet):
    assert levels(plan_for(fleet, "rollout", fleet.deployment(), max_unavailable=2)) == {
        "unsupported": "block"
    }


def test_a_hosted_control_plane_is_upgraded_by_minor_version(fleet):
    plane = fleet.add("controlplane.cluster.x-k8s.io", "AWSManagedControlPlane", "eks", {"version": "v1.33"})
    assert levels(plan_for(fleet, "upgrade", plane, version="v1.33.0")) == {"no-change": "block"}
    plan = plan_for(fleet, "upgrade", plane, version="v1.34.0")
    plane["spec"]["version"] = "v1.34"
    assert verdict_on(fleet, plan).state == "verifying"
    plane["status"]["version"] = "v1.34.2"
    assert verdict_on(fleet, plan).state == "succeeded"


def test_our_worker_replaces_unhealthy_machines_first_and_then_the_oldest(fleet):
    pool = fleet.machine_pool(replicas=4)
    machines = fleet.machines(pool)
    machines[2]["metadata"]["creationTimestamp"] = ago(days=30)
    set_condition(machines[3], "NodeReady", "False")
    plan = plan_for(fleet, "rollout", pool, max_unavailable=2)
    assert names(plan.replacement.machines) == ["workers-3", "workers-2", "workers-0", "workers-1"]
    assert (plan.replacement.max_unavailable, levels(plan)) == (2, {"low-capacity": "warn"})


def test_our_worker_holds_for_a_pause_or_a_freeze_but_not_for_its_own_rollout(fleet):
    pool = fleet.machine_pool()
    carry_out(fleet, plan_for(fleet, "rollout", pool))
    assert holds(fleet.records(pool), NOW) == []
    annotate(pool, keys.FREEZE)
    put(fleet.cluster, "spec.paused", True)
    assert [each.code for each in holds(fleet.records(pool), NOW)] == ["paused", "frozen"]


def test_a_group_without_machines_is_refreshed_by_a_tag(fleet):
    pool = fleet.machine_pool(kind="AWSMachinePool")
    plan = plan_for(fleet, "rollout", pool)
    tag = ("AWSMachinePool", "spec.additionalTags.capi-dashboard.io/refreshed-at")
    assert (changes(plan), levels(plan), plan.replacement) == ({tag: ago()}, {"no-drain": "warn"}, None)
    put(fleet.infra(pool), "spec.refreshPreferences.disable", True)
    assert levels(plan_for(fleet, "rollout", pool))["provider-ignores"] == "block"


def test_elsewhere_a_rollout_is_blocked_with_what_does_replace_instances(fleet):
    (block,) = plan_for(fleet, "rollout", fleet.machine_pool(kind="AWSManagedMachinePool")).blocks
    assert "amiVersion" in block.instead


@pytest.mark.parametrize(
    ("version", "guards"),
    [
        ("1.33.9", {}),
        ("v1.33.4", {"no-change": "block"}),
        ("v1.34.0", {"version-skew": "block"}),
        ("v1.30.0", {"downgrade": "warn"}),
        ("v1.29.9", {"version-skew": "block", "downgrade": "warn"}),
    ],
)
def test_workers_stay_within_three_minors_of_their_control_plane(fleet, version, guards):
    assert levels(plan_for(fleet, "upgrade", fleet.machine_pool(), version=version)) == guards


def test_workers_wait_until_the_control_plane_really_runs_the_version(fleet):
    fleet.plane["spec"]["version"] = "v1.34.0"
    assert levels(plan_for(fleet, "upgrade", fleet.deployment(), version="v1.34.0")) == {
        "version-skew": "block"
    }


@pytest.mark.parametrize(
    ("version", "guards"),
    [("v1.34.0", {}), ("v1.35.0", {"version-skew": "block"}), ("v1.32.9", {"downgrade": "block"})],
)
def test_a_control_plane_goes_up_one_minor_at_a_time(fleet, version, guards):
    assert levels(plan_for(fleet, "upgrade", fleet.plane, version=version)) == guards


def test_a_control_plane_does_not_leave_its_workers_behind(fleet):
    put(fleet.deployment(), "spec.template.spec.version", "v1.30.2")
    assert "web" in guard(plan_for(fleet, "upgrade", fleet.plane, version="v1.34.0"), "version-skew").message


def test_repeating_an_upgrade_is_blocked(fleet):
    pool = fleet.deployment()
    carry_out(fleet, plan_for(fleet, "upgrade", pool, version="v1.33.9"))
    assert levels(plan_for(fleet, "upgrade", pool, version="v1.33.9")) == {"rollout-under-way": "block"}


def test_a_pinned_image_is_changed_too_or_the_upgrade_is_blocked(fleet):
    pool = fleet.machine_pool(kind="AWSMachinePool", spec={"awsLaunchTemplate": {"ami": {"id": "ami-old"}}})
    (block,) = plan_for(fleet, "upgrade", pool, version="v1.33.9").blocks
    assert "spec.awsLaunchTemplate.ami.id" in block.message
    assert list(changes(plan_for(fleet, "upgrade", pool, version="v1.33.9", image="ami-new")).items()) == [
        (("MachinePool", "spec.template.spec.version"), "v1.33.9"),
        (("AWSMachinePool", "spec.awsLaunchTemplate.ami.id"), "ami-new"),
    ]


def test_a_deployment_with_a_pinned_image_takes_another_template(fleet):
    pool = fleet.deployment(machine_kind="AWSMachine")
    put(fleet.infra(pool), "spec.template.spec.ami.id", "ami-old")
    assert levels(plan_for(fleet, "upgrade", pool, version="v1.33.9")) == {"pinned-image": "block"}
    assert not plan_for(fleet, "upgrade", pool, version="v1.33.9", template="web-new").allowed
    fleet.add(INFRA, "AWSMachineTemplate", "web-new", {"template": {"spec": {"ami": {"id": "ami-new"}}}})
    plan = plan_for(fleet, "upgrade", pool, version="v1.33.9", template="web-new")
    assert (list(changes(plan).values()), len(plan.writes), plan.guards) == (["v1.33.9", "web-new"], 1, ())


def test_a_provider_that_keeps_its_running_machines_warns(fleet):
    plan = plan_for(fleet, "upgrade", fleet.machine_pool(kind="GCPMachinePool"), version="v1.33.9")
    assert levels(plan) == {"only-new-machines": "warn"}


def test_a_topology_is_upgraded_on_its_cluster_and_says_who_follows(fleet):
    add_topology(fleet, fleet.plane)
    web = fleet.deployment()
    add_topology(fleet, web)
    add_topology(fleet, fleet.deployment("jobs"), metadata={"annotations": {keys.DEFER_UPGRADE: ""}})
    fleet.deployment("apart")
    assert levels(plan_for(fleet, "upgrade", web, version="v1.33.9")) == {"topology-owned": "block"}
    plan = plan_for(fleet, "upgrade", fleet.cluster, version="v1.34.1")
    assert changes(plan) == {("Cluster", "spec.topology.version"): "v1.34.1"}
    assert [note.rpartition(": ")[2] for note in plan.notes] == ["web.", "jobs.", "apart."]
    carry_out(fleet, plan)
    assert levels(plan_for(fleet, "upgrade", fleet.cluster, version="v1.34.2"))["upgrade-pending"] == "block"


@pytest.mark.parametrize(
    ("listed", "version", "guards"),
    [
        ([], "v1.35.0", {"version-skew": "block"}),
        ([], "v1.33.1", {"downgrade": "block"}),
        (["v1.34.0", "v1.35.0"], "v1.35.0", {}),
        (["v1.34.0", "v1.35.0"], "v1.34.1", {"version-skew": "block"}),
    ],
)
def test_a_topology_jumps_only_as_its_class_allows(fleet, listed, version, guards):
    add_topology(fleet, fleet.plane)
    add_class(fleet, kubernetesVersions=listed)
    assert levels(plan_for(fleet, "upgrade", fleet.cluster, version=version)) == guards


def test_a_frozen_pool_or_an_image_that_no_patch_changes_blocks_its_topologys_upgrade(fleet):
    pool = fleet.deployment()
    add_topology(fleet, pool)
    cluster_class = add_class(fleet)
    put(fleet.infra(pool), "spec.template.spec.customImage", "kindest/node:v1.33.4")
    assert levels(plan_for(fleet, "upgrade", fleet.cluster, version="v1.34.0")) == {"pinned-image": "block"}
    cluster_class["spec"]["patches"] = [{"name": "image"}]
    annotate(pool, keys.FREEZE)
    plan = plan_for(fleet, "upgrade", fleet.cluster, version="v1.34.0")
    assert levels(plan) == {"frozen": "block", "pinned-image": "warn"}


def test_a_cluster_without_a_topology_has_no_version(fleet):
    assert levels(plan_for(fleet, "upgrade", fleet.cluster, version="v1.34.0")) == {"unsupported": "block"}


@pytest.mark.parametrize(
    ("target", "written", "role"),
    [
        (Fleet.deployment, [("MachineDeployment", "spec.paused")], Role.ON_CALL),
        (lambda fleet: fleet.plane, [("KubeadmControlPlane", PAUSED)], Role.OPERATOR),
        (Fleet.machine_pool, [("DockerMachinePool", PAUSED), ("MachinePool", PAUSED)], Role.OPERATOR),
        (lambda fleet: fleet.cluster, [("Cluster", "spec.paused")], Role.OPERATOR),
    ],
)
def test_each_kind_is_paused_by_what_really_stops_it_even_when_frozen(fleet, target, written, role):
    raw = target(fleet)
    annotate(fleet.cluster, keys.FREEZE)
    assert not plan_for(fleet, "resume", raw).allowed
    plan = plan_for(fleet, "pause", raw)
    assert (list(changes(plan)), plan.role, plan.exempt, plan.guards) == (written, role, True, ())
    carry_out(fleet, plan)
    assert levels(plan_for(fleet, "pause", raw)) == {"no-change": "block"}
    assert changes(plan_for(fleet, "resume", raw)) == dict.fromkeys(written)


def test_on_call_may_pause_a_control_plane_that_is_rolling(fleet):
    carry_out(fleet, plan_for(fleet, "rollout", fleet.plane))
    assert plan_for(fleet, "pause", fleet.plane).role is Role.ON_CALL


def test_resuming_warns_of_the_deletions_that_have_been_waiting(fleet):
    put(fleet.cluster, "spec.paused", True)
    pool = fleet.deployment()
    assert not plan_for(fleet, "resume", fleet.cluster).destructive
    pool["spec"]["replicas"] = 1
    plan = plan_for(fleet, "resume", fleet.cluster)
    assert (levels(plan), plan.destructive) == ({"resume-starts-work": "warn"}, True)


@pytest.mark.parametrize(("action", "params"), [("scale", {"replicas": 5}), ("rollout", {}), ("pause", {})])
def test_no_plan_holds_a_secret_from_the_objects_that_it_changes(fleet, action, params):
    pool = fleet.deployment()
    add_topology(fleet, pool, replicas=3, variables={"overrides": [{"name": "key", "value": "hidden-text"}]})
    add_class(fleet)
    put(fleet.plane, "spec.kubeadmConfigSpec.files", [{"content": "hidden-text"}])
    for raw in fleet.objects:
        annotate(raw, "kubectl.kubernetes.io/last-applied-configuration", "hidden-text")
        raw["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = "fleet"
    plans = [plan_for(fleet, action, target, **params) for target in (pool, fleet.plane)]
    assert all(plan.writes for plan in plans)
    assert b"hidden-text" not in msgspec.json.encode(plans)

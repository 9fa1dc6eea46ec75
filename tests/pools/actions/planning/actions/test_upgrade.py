"""Upgrades of pools and of topologies."""

import pytest

from tests.support.objects import INFRA, Fleet, annotate, put
from tests.support.planning import (
    add_class,
    add_topology,
    changes,
    guard,
    levels,
    plan_for,
    verdict_on,
    write_to,
)
from topology.records import keys

PAUSED = f"metadata.annotations.{keys.PAUSED}"


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.plane = fleet.control_plane()
    return fleet


def test_a_hosted_control_plane_is_upgraded_by_minor_version(fleet):
    plane = fleet.add("controlplane.cluster.x-k8s.io", "AWSManagedControlPlane", "eks", {"version": "v1.33"})
    assert levels(plan_for(fleet, "upgrade", plane, version="v1.33.0")) == {"no-change": "block"}
    plan = plan_for(fleet, "upgrade", plane, version="v1.34.0")
    plane["spec"]["version"] = "v1.34"
    assert verdict_on(fleet, plan).state == "verifying"
    plane["status"]["version"] = "v1.34.2"
    assert verdict_on(fleet, plan).state == "succeeded"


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
    write_to(fleet, *plan_for(fleet, "upgrade", pool, version="v1.33.9").writes)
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
    write_to(fleet, *plan.writes)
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

"""The first unready link reaches the row, in its own words."""

import pytest

from tests.support.control_planes import cluster_with
from tests.support.health import cluster_summary_of, delete, finding, start_over, summary_of, unseen
from tests.support.objects import INFRA, Fleet, ago, put, ref_to, set_condition

NO_VPC = "VpcLimitExceeded: no more VPCs"
IN_USE = "DependencyViolation: it is in use"


def add_infrastructure(fleet, ready=True):
    infra = fleet.add(INFRA, "AWSCluster", "shop")
    infra["status"]["ready"] = ready
    fleet.cluster["spec"]["infrastructureRef"] = ref_to(infra)
    return infra


def never_started(fleet):
    fleet.cluster["status"] = {}
    return add_infrastructure(fleet, ready=False)


def without_instances(fleet):
    pool = fleet.machine_pool(kind="AWSMachinePool", replicas=0)
    pool["spec"]["replicas"] = 3
    set_condition(fleet.infra(pool), "ASGReady", "False", "WaitingForClusterInfrastructure")
    return pool


def with_waiting_machines(fleet, make="deployment"):
    pool = getattr(fleet, make)()
    for machine in fleet.machines(pool):
        start_over(fleet, machine, hours=2)
    return pool


@pytest.mark.parametrize(
    "make",
    [without_instances, with_waiting_machines, lambda fleet: with_waiting_machines(fleet, "control_plane")],
)
def test_a_pool_names_the_infrastructure_that_it_waits_for(make):
    fleet = Fleet()
    pool = make(fleet)
    set_condition(never_started(fleet), "VpcReady", "False", "VpcReconciliationFailed", NO_VPC)
    summary = summary_of(fleet, pool)
    assert f"AWSCluster shop: {NO_VPC}" in summary.reason
    assert summary.needs_attention
    for each in summary.findings:
        assert (each.subject.kind, NO_VPC in each.message) == ("AWSCluster", True)
        assert each.next_step.startswith("Fix what AWSCluster shop reports")
        assert each.cause == finding(cluster_summary_of(fleet), "cluster-infrastructure").cause


def test_the_row_says_so_before_the_pool_is_late():
    fleet = Fleet()
    pool = fleet.deployment(replicas=1)
    start_over(fleet, fleet.machines(pool)[0], minutes=1)
    set_condition(never_started(fleet), "Ready", "False", "Creating", "creating a NAT gateway")
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.reason) == (
        "progressing",
        "Waiting for AWSCluster shop: creating a NAT gateway",
    )


def test_the_cluster_speaks_for_infrastructure_that_cannot_be_read():
    fleet = Fleet()
    pool = without_instances(fleet)
    fleet.objects.remove(never_started(fleet))
    set_condition(fleet.cluster, "InfrastructureReady", "False", "NotReady", NO_VPC)
    assert NO_VPC in finding(summary_of(fleet, pool, unseen(INFRA, "AWSCluster")), "too-few").message


@pytest.mark.parametrize("started", [True, False])
def test_a_hosted_control_plane_comes_before_infrastructure_that_only_waits_for_it(started):
    fleet, plane = cluster_with("AWSManagedControlPlane")
    pool = without_instances(fleet)
    if not started:
        never_started(fleet)
    set_condition(plane, "Ready", "False", "ReconciliationFailed", "the role is missing")
    short = finding(summary_of(fleet, pool), "too-few")
    assert (short.subject.kind, "the role is missing" in short.headline) == ("AWSManagedControlPlane", True)


def test_a_hosted_control_plane_names_its_broken_infrastructure():
    fleet, plane = cluster_with("KamajiControlPlane", 0)
    set_condition(plane, "Available", "False", "WaitingForEndpoint")
    set_condition(never_started(fleet), "Ready", "False", "LoadBalancerFailed", "no address left")
    assert summary_of(fleet, plane).reason == "Waiting for AWSCluster shop: no address left"


def test_the_first_control_plane_machine_gives_its_own_cause():
    fleet = Fleet()
    plane = with_waiting_machines(fleet, "control_plane")
    put(fleet.cluster, "status", {"initialization": {"infrastructureProvisioned": True}})
    for machine in fleet.machines(plane):
        set_condition(fleet.infra(machine), "Ready", "False", "Pending", "no host is free")
    message = finding(summary_of(fleet, plane), "machine-not-provisioning").message
    assert "no host is free" in message
    assert "still starting" not in message


@pytest.mark.parametrize(("type", "status"), [("Ready", "False"), ("Ready", "Unknown"), ("Deleting", "True")])
def test_a_machines_error_reaches_the_row_of_its_deleted_pool(type, status):
    fleet = Fleet()
    pool = fleet.deployment(replicas=1)
    (machine,) = fleet.machines(pool)
    delete(machine, "WaitingForInfrastructureDeletion", hours=1)
    set_condition(fleet.infra(machine), type, status, "DeletingFailed", IN_USE)
    assert summary_of(fleet, pool).reason == f"1 machine not terminating: {IN_USE}"
    delete(pool, hours=1)
    stuck = finding(summary_of(fleet, pool), "pool-deletion-stuck")
    assert (stuck.headline, stuck.subject.kind) == (f"Deletion is stuck: {IN_USE}", "DockerMachine")


def test_a_machine_that_cannot_go_names_its_clusters_error():
    fleet = Fleet()
    pool = fleet.deployment()
    delete(fleet.machines(pool)[0], "WaitingForInfrastructureDeletion", hours=1)
    set_condition(add_infrastructure(fleet), "Ready", "False", "CredentialsFailed", "the key has expired")
    assert summary_of(fleet, pool).reason.endswith("AWSCluster shop: the key has expired")


def test_a_failure_message_explains_a_stuck_pool():
    fleet = Fleet()
    pool = fleet.machine_pool(kind="AWSManagedMachinePool")
    delete(pool, hours=1)
    fleet.infra(pool)["status"]["failureMessage"] = IN_USE
    assert IN_USE in finding(summary_of(fleet, pool), "pool-deletion-stuck").headline


def test_a_hosted_control_plane_explains_its_own_deletion_and_its_clusters():
    fleet, plane = cluster_with("AWSManagedControlPlane")
    delete(plane, hours=1)
    delete(fleet.cluster, hours=1)
    set_condition(plane, "VpcReady", "False", "DeletingFailed", IN_USE)
    for summary in (summary_of(fleet, plane), cluster_summary_of(fleet)):
        assert summary.findings[0].headline == f"Deletion is stuck: {IN_USE}"
        assert "are gone" not in summary.findings[0].message


def test_a_cluster_names_the_infrastructure_that_will_not_go():
    fleet = Fleet()
    infra = add_infrastructure(fleet)
    delete(infra, hours=1)
    delete(fleet.cluster, hours=1)
    set_condition(infra, "VpcReady", "False", "DeletingFailed", IN_USE, ago(hours=1))
    stuck = finding(cluster_summary_of(fleet), "cluster-deletion-stuck")
    assert (stuck.subject.kind, IN_USE in stuck.message) == ("AWSCluster", True)


def test_a_cluster_names_the_hook_that_holds_its_deletion():
    fleet = Fleet()
    fleet.deployment()
    delete(fleet.cluster, "WaitingForBeforeDeleteHook", "Waiting for BeforeClusterDelete hook", hours=1)
    stuck = finding(cluster_summary_of(fleet), "cluster-deletion-stuck")
    assert stuck.headline == "Deletion is stuck: waiting for the hook BeforeClusterDelete"
    assert "MachineDeployment" not in stuck.message

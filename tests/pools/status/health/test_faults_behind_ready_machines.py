"""Pools whose Machines all report Ready, but which must not be shown as healthy."""

import pytest

from tests.support.health import codes, delete, summary_of
from tests.support.objects import Fleet, ago, annotate, set_condition
from topology.records import Workload, keys, read_node


@pytest.fixture
def fleet():
    return Fleet()


@pytest.mark.parametrize("check", ["EtcdMemberHealthy", "APIServerPodHealthy"])
def test_a_failing_component_counts_where_no_readiness_gate_passes_it_on(fleet, check):
    pool = fleet.control_plane()
    set_condition(fleet.machines(pool)[0], check, "False", "Unhealthy", since=ago(minutes=20))
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.ready, codes(summary)) == ("degraded", 2, ["component-unhealthy"])


@pytest.mark.parametrize("check", ["Available", "EtcdClusterHealthy", "ControlPlaneComponentsHealthy"])
def test_a_control_plane_that_has_just_reported_trouble_is_not_green(fleet, check):
    pool = fleet.control_plane()
    set_condition(pool, check, "False", "NotHealthy", "alarm NOSPACE", since=ago(minutes=1))
    assert summary_of(fleet, pool).health == "progressing"
    assert summary_of(fleet, pool, minutes=5).health == "degraded"


def test_a_paused_machine_is_not_vouched_for(fleet):
    pool = fleet.deployment()
    annotate(fleet.machines(pool)[0], keys.PAUSED)
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.ready_verified) == ("paused", False)


def test_a_pool_whose_infrastructure_was_deleted_under_it_is_degraded(fleet):
    pool = fleet.machine_pool()
    delete(fleet.infra(pool), minutes=1)
    summary = summary_of(fleet, pool)
    assert (summary.health, codes(summary)) == ("degraded", ["infrastructure-deleting"])


def test_a_pool_of_a_cluster_that_is_being_deleted_is_not_green(fleet):
    pool = fleet.control_plane()
    delete(fleet.cluster, minutes=1)
    assert summary_of(fleet, pool).health == "deleting"


def test_a_node_that_we_can_see_is_dead_outweighs_its_machine(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    node = {"metadata": {"name": "workers-0", "creationTimestamp": ago(days=9)}}
    node["spec"] = {"providerID": fleet.machines(pool)[0]["spec"]["providerID"]}
    workload = Workload(meta=Workload.meta_for("default", "shop"), state="live")

    def summary(status):
        set_condition(node, "Ready", status, since=ago(hours=2))
        return summary_of(fleet, pool, workload, read_node(node, "default", "shop"))

    assert summary("True").health == "healthy"
    dead = summary("Unknown")
    assert (dead.health, dead.ready, codes(dead)) == ("degraded", 2, ["node-not-ready"])


def test_a_terminated_instance_is_not_ready_before_its_machine_is_updated(fleet):
    pool = fleet.deployment(machine_kind="AWSMachine")
    fleet.infra(fleet.machines(pool)[0])["status"] |= {"ready": False, "instanceState": "terminated"}
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.ready) == ("progressing", 2)


def test_an_etcd_that_cannot_be_checked_is_not_green(fleet):
    pool = fleet.control_plane()
    set_condition(pool, "EtcdClusterHealthy", "Unknown", "InspectionFailed", since=ago(minutes=1))
    assert summary_of(fleet, pool).health == "progressing"
    assert summary_of(fleet, pool, minutes=5).health == "unknown"


def test_a_paused_machine_set_pauses_its_pool(fleet):
    pool = fleet.deployment()
    annotate(fleet.find("MachineSet", "web-a"), keys.PAUSED)
    summary = summary_of(fleet, pool)
    assert (summary.health, codes(summary)) == ("paused", ["set-paused"])


def test_a_mark_on_the_infra_machine_alone_is_reported(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    annotate(fleet.infra(fleet.machines(pool)[0]), keys.MARK)
    assert codes(summary_of(fleet, pool)) == ["machine-marked"]


def test_lost_quorum_is_seen_behind_the_api_servers_that_fail_with_it(fleet):
    pool = fleet.control_plane()
    for machine in fleet.machines(pool)[:2]:
        for check in ("APIServerPodHealthy", "EtcdMemberHealthy"):
            set_condition(machine, check, "False", "Failed", "CrashLoopBackOff", since=ago(hours=1))
    summary = summary_of(fleet, pool)
    assert (summary.health, codes(summary)[0]) == ("failed", "quorum-lost")

"""When faults coincide, the second must not let an unsafe action through, or make one look a success."""

import dataclasses

import pytest

from pools.actions.execution.recheck import recheck
from pools.actions.planning.build_plan import decide
from pools.actions.planning.plan import PlanChanged
from pools.status.state.behaviour import behaviour_of
from tests.support.control_planes import SHAPES, add_member, break_etcd, cluster_with
from tests.support.controllers import controller
from tests.support.health import start_over
from tests.support.objects import CORE, Fleet, ago, annotate, put, set_condition
from tests.support.planning import (
    add_topology,
    guard,
    levels,
    plan_for,
    request_for,
    situation_of,
    verdict_on,
)
from topology.records import keys

TALOS = "TalosControlPlane"


def test_a_replacement_that_never_joins_etcd_is_no_success():
    fleet, plane = cluster_with(TALOS)
    old = fleet.machines(plane)[0]
    plan = plan_for(fleet, "replace", old)
    fleet.objects.remove(old)
    add_member(fleet, plane, "control-3", SHAPES[TALOS])
    assert verdict_on(fleet, plan).state == "succeeded"
    break_etcd(plane, minutes=1)
    waiting = verdict_on(fleet, plan)
    assert (waiting.state, len(waiting.newcomers)) == ("verifying", 1)
    assert "expected to have 3 members" in waiting.message
    assert verdict_on(fleet, plan, overdue=True).state == "failed"


@pytest.mark.parametrize("kind", ["KubeadmControlPlane", "RKE2ControlPlane", "KThreesControlPlane"])
def test_a_member_that_is_about_to_be_remediated_does_not_count_towards_quorum(kind):
    fleet, plane = cluster_with(kind)
    first, second, _ = fleet.machines(plane)
    annotate(first, keys.REMEDIATE)
    assert levels(plan_for(fleet, "replace", second)).get("quorum") == "block"
    assert plan_for(fleet, "replace", first).allowed


@pytest.mark.parametrize("kind", [TALOS, "K0sControlPlane", "RKE2ControlPlane"])
def test_a_second_member_cannot_be_taken_while_the_first_is_going(kind):
    fleet, plane = cluster_with(kind)
    first, second, _ = fleet.machines(plane)
    first["metadata"]["deletionTimestamp"] = ago(seconds=1)
    assert levels(plan_for(fleet, "replace", second))["quorum"] == "block"


@pytest.mark.parametrize(
    ("provider", "warns"), [("control-plane-kubeadm", True), ("infrastructure-docker", False)]
)
def test_the_last_word_of_a_stopped_controller_is_no_evidence_of_etcds_health(provider, warns):
    fleet, plane = cluster_with("KubeadmControlPlane")
    request = request_for("replace", fleet.machines(plane)[0])
    situation = situation_of(fleet.objects, request)
    records = fleet.records(plane, controller(provider))
    plan = decide(request, dataclasses.replace(situation, records=records))
    assert levels(plan) == {"controller-down": "warn"} | ({"quorum": "warn"} if warns else {})


def test_taking_most_of_a_healthy_pool_of_etcd_members_says_that_quorum_is_lost():
    fleet = Fleet()
    machines = fleet.machines(fleet.deployment())
    for machine in machines:
        machine["metadata"]["labels"]["rke.cattle.io/etcd-role"] = "true"
    assert "quorum is lost" not in guard(plan_for(fleet, "replace", machines[0]), "quorum").message
    assert "quorum is lost" in guard(plan_for(fleet, "replace", *machines[:2]), "quorum").message


@pytest.mark.parametrize("action", ["replace", "scale", "rollout"])
def test_no_new_machine_can_join_a_cluster_that_cannot_be_reached(action):
    fleet = Fleet()
    pool = fleet.deployment()
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False", since=ago(hours=1))
    target = fleet.machines(pool)[0] if action == "replace" else pool
    plan = plan_for(fleet, action, target, **({"replicas": 4} if action == "scale" else {}))
    assert levels(plan).get("no-replacement") == "warn"
    assert "cannot reach" in guard(plan, "no-replacement").message


def test_a_member_whose_instance_is_being_deleted_does_not_count_towards_quorum():
    fleet, plane = cluster_with(TALOS)
    first, second, _ = fleet.machines(plane)
    fleet.infra(first)["metadata"]["deletionTimestamp"] = ago(seconds=1)
    assert levels(plan_for(fleet, "replace", second))["quorum"] == "block"


@pytest.mark.parametrize("external", [True, False])
def test_the_card_and_the_action_agree_on_who_remediates_a_machine_pool(external):
    fleet = Fleet()
    pool = fleet.machine_pool()
    check = fleet.add(CORE, "MachineHealthCheck", "check", {"clusterName": fleet.name})
    put(check, "spec.selector.matchLabels", {keys.POOL_LABEL: "workers"})
    if external:
        put(check, "spec.remediation.templateRef", {"kind": "RebootTemplate", "name": "reboot"})
    assert behaviour_of(fleet.records(pool)).ignores_remediation is not external
    assert plan_for(fleet, "remediate", fleet.machines(pool)[0]).allowed is external


def stuck_rollout():
    """Three old machines that work, and the one extra that never came up."""
    fleet = Fleet()
    pool = fleet.deployment()
    pool["spec"]["template"]["spec"]["version"] = "v1.33.5"
    new_set = fleet.machine_set(pool, "web-b", 1, revision=2)
    start_over(fleet, fleet.find("Machine", "web-b-0"), days=7)
    return fleet, new_set


@pytest.mark.parametrize("name", ["web-a-0", "web-b-0"])
def test_a_stuck_rollouts_extra_machine_does_not_make_a_replacement_a_success(name):
    fleet, new_set = stuck_rollout()
    plan = plan_for(fleet, "replace", fleet.find("Machine", name))
    fleet.objects.remove(fleet.find("Machine", name))
    assert verdict_on(fleet, plan).state == "verifying"
    newcomer = fleet.machine(new_set, "web-b-1", new_set["metadata"]["labels"], version="v1.33.5")
    assert verdict_on(fleet, plan).state == "succeeded"
    start_over(fleet, newcomer, minutes=20)
    assert verdict_on(fleet, plan, overdue=True).state == "failed"


def test_a_clusters_upgrade_is_not_over_while_etcd_is_unhealthy():
    fleet = Fleet()
    plane = fleet.control_plane()
    add_topology(fleet, plane, replicas=3)
    plan = plan_for(fleet, "upgrade", fleet.cluster, version="v1.34.1")
    fleet.cluster["spec"]["topology"]["version"] = "v1.34.1"
    for raw in (plane, *fleet.machines(plane)):
        raw["spec"]["version"] = "v1.34.1"
        raw["status"] |= {"version": "v1.34.1", "nodeInfo": {"kubeletVersion": "v1.34.1"}}
    assert verdict_on(fleet, plan).state == "succeeded"
    set_condition(plane, "EtcdClusterHealthy", "False", "NotHealthy", "etcd has raised the alarm NOSPACE")
    outcome = verdict_on(fleet, plan)
    assert (outcome.state, "NOSPACE" in outcome.message) == ("verifying", True)


def test_of_two_removals_from_a_standalone_set_only_the_first_goes_through():
    fleet = Fleet()
    fleet.objects.remove(fleet.deployment())
    pool = fleet.find("MachineSet", "web-a")
    del pool["metadata"]["ownerReferences"]
    first, second, _ = fleet.machines(pool)
    late = plan_for(fleet, "remove", second)
    assert recheck(late, 0, situation_of(fleet.objects, late.request))
    annotate(first, keys.MARK)
    with pytest.raises(PlanChanged, match="already marked"):
        recheck(late, 0, situation_of(fleet.objects, late.request))
    pool["spec"]["replicas"] = 2
    fleet.objects.remove(first)
    with pytest.raises(PlanChanged, match="values have changed"):
        recheck(late, 0, situation_of(fleet.objects, late.request))

"""An action succeeds only by its own effect, and says what it waits for."""

from datetime import timedelta

import pytest

from pools.actions.planning.outcomes import OtherActions, judge
from tests.support.health import delete, start_over, stop_kubelet
from tests.support.objects import NOW, VERSION, Fleet, ago, put, ref_to, set_condition
from tests.support.planning import (
    add_topology,
    guard,
    health_check,
    levels,
    plan_for,
    situation_of,
    verdict_on,
    write_to,
)
from topology.records import keys

QUOTA = "VcpuLimitExceeded: no cores left"
BUDGET = (
    "* Pod shop/db-0: cannot evict pod. The disruption budget db needs 1 healthy pods and has 1 currently"
)
NEWER = "v1.33.9"


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.control_plane()
    return fleet


def write(fleet, plan):
    assert plan.writes, plan.guards
    write_to(fleet, *plan.writes)
    return plan


def gone(fleet, *machines):
    for machine in machines:
        fleet.objects.remove(fleet.infra(machine))
        fleet.objects.remove(machine)


def arrive(fleet, name, *, failing=False, seconds_ago=60, into="web-a", version=VERSION):
    labels = {keys.DEPLOYMENT_LABEL: "web", keys.SET_LABEL: into}
    machine = fleet.machine(fleet.find("MachineSet", into), name, labels, version=version)
    if failing:
        start_over(fleet, machine, seconds=seconds_ago)
        set_condition(fleet.infra(machine), "Ready", "False", "InstanceProvisionFailed", QUOTA)
    machine["metadata"]["creationTimestamp"] = ago(seconds=seconds_ago)
    return machine


def beside(fleet, plan, *others, earlier=(), counted=()):
    replaced = frozenset(member.uid for other in (*others, *earlier) for member in other.removes)
    situation = situation_of(fleet.objects, plan.request, NOW, plan.pool)
    return judge(plan, situation, overdue=False, others=OtherActions(earlier, frozenset(counted), replaced))


@pytest.mark.parametrize(("failing_since", "winner"), [(30, 0), (60, 0), (90, 1)])
def test_a_newcomer_counts_for_one_action_and_the_other_quotes_the_error(fleet, failing_since, winner):
    one, two, _ = fleet.machines(fleet.deployment())
    first, second = plan_for(fleet, "replace", one), plan_for(fleet, "replace", two)
    gone(fleet, one, two)
    arrive(fleet, "web-ready")
    arrive(fleet, "web-stuck", failing=True, seconds_ago=failing_since)
    outcomes = [beside(fleet, first, second), beside(fleet, second, earlier=[first])]
    won, open = outcomes[winner], outcomes[1 - winner]
    assert (won.state, open.state) == ("succeeded", "verifying")
    assert "web-ready came" in won.message
    assert QUOTA in open.message


def test_a_newcomer_that_a_finished_action_counted_stays_counted(fleet):
    one, two, _ = fleet.machines(fleet.deployment())
    first, second = plan_for(fleet, "replace", one), plan_for(fleet, "replace", two)
    gone(fleet, one, two)
    arrive(fleet, "web-new")
    counted = beside(fleet, first, second).newcomers
    assert beside(fleet, second, first, counted=counted).state == "verifying"
    arrive(fleet, "web-next", seconds_ago=10)
    assert "web-next came" in beside(fleet, second, first, counted=counted).message


def test_a_new_machine_is_not_credited_to_an_action_that_is_still_draining(fleet):
    one, two, _ = fleet.machines(fleet.deployment())
    first, second = plan_for(fleet, "replace", one), plan_for(fleet, "replace", two)
    delete(one, "DrainingNode", BUDGET, minutes=1)
    gone(fleet, two)
    arrive(fleet, "web-new")
    assert beside(fleet, second, earlier=[first]).state == "succeeded"


@pytest.mark.parametrize("meanwhile", ["scaled up", "remediated"])
def test_a_newcomer_for_someone_elses_change_is_not_our_replacement(fleet, meanwhile):
    pool = fleet.deployment()
    target, other, _ = fleet.machines(pool)
    plan = plan_for(fleet, "replace", target)
    gone(fleet, target, *([other] if meanwhile == "remediated" else []))
    pool["spec"]["replicas"] += meanwhile == "scaled up"
    arrive(fleet, "web-theirs", seconds_ago=90)
    assert verdict_on(fleet, plan).state == "verifying"
    ours = arrive(fleet, "web-ours", failing=True)
    assert QUOTA in verdict_on(fleet, plan).message
    gone(fleet, ours)
    arrive(fleet, "web-at-last")
    assert verdict_on(fleet, plan).state == "succeeded"


@pytest.mark.parametrize(
    ("replicas", "message", "comes"),
    [
        (2, BUDGET, "no new machine"),
        (2, "", "no new machine"),
        (3, BUDGET, "only 1 new machine"),
        (3, "", None),
    ],
)
def test_scaling_up_beside_a_drain_warns_that_it_holds_the_place(fleet, replicas, message, comes):
    pool = fleet.deployment()
    pool["spec"]["replicas"] = replicas
    delete(fleet.machines(pool)[0], "DrainingNode", message, minutes=1)
    plan = plan_for(fleet, "scale", pool, replicas=replicas + 1)
    assert levels(plan) == ({"place-held": "warn"} if comes else {})
    assert ("once web-a-0 has gone" in plan.sentence) == (replicas == 2)
    if comes:
        assert "web-a-0 is being deleted, and holds its place" in guard(plan, "place-held").message
        assert comes in guard(plan, "place-held").message


def test_a_scale_up_that_waits_for_a_drain_names_the_budget(fleet):
    pool = fleet.deployment()
    pool["spec"]["replicas"] = 2
    delete(fleet.machines(pool)[0], "DrainingNode", BUDGET, minutes=1)
    plan = write(fleet, plan_for(fleet, "scale", pool, replicas=3))
    assert "web-a-0: The disruption budget db" in verdict_on(fleet, plan).message


def test_a_control_plane_that_waits_for_a_sick_member_names_it():
    fleet = Fleet()
    plane = fleet.control_plane()
    plan = write(fleet, plan_for(fleet, "scale", plane, replicas=5))
    stop_kubelet(fleet.machines(plane)[1], minutes=5)
    assert "control-1: " in verdict_on(fleet, plan).message


def test_a_new_machine_that_is_not_late_yet_still_quotes_its_provider(fleet):
    plan = write(fleet, plan_for(fleet, "scale", fleet.deployment(), replicas=4))
    machine = arrive(fleet, "web-new", failing=True)
    set_condition(fleet.infra(machine), "Ready", "False", "Waiting", "waiting for a free host")
    assert "waiting for a free host" in verdict_on(fleet, plan).message


def test_a_scale_up_is_not_met_by_a_surplus_machine_that_does_not_work(fleet):
    pool = fleet.deployment()
    pool["spec"]["replicas"] = 2
    stop_kubelet(fleet.machines(pool)[0], minutes=5)
    assert verdict_on(fleet, write(fleet, plan_for(fleet, "scale", pool, replicas=3))).state == "verifying"


@pytest.mark.parametrize("replicas", [3, 6])
def test_a_removal_succeeds_though_someone_scales_up_while_it_drains(fleet, replicas):
    pool = fleet.deployment()
    target = fleet.machines(pool)[0]
    plan = write(fleet, plan_for(fleet, "remove", target))
    delete(target, "DrainingNode", minutes=1)
    pool["spec"]["replicas"] = replicas
    assert verdict_on(fleet, plan).state == "verifying"
    gone(fleet, target)
    outcome = verdict_on(fleet, plan)
    assert outcome.state == "succeeded"
    assert f"since been changed to {replicas}" in outcome.message


@pytest.mark.parametrize("how", ["before the drain", "by GitOps", "and another went"])
def test_a_removal_that_was_undone_is_diverged(fleet, how):
    pool = fleet.deployment()
    target, other, _ = fleet.machines(pool)
    if how == "by GitOps":
        pool["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = "fleet"
    plan = write(fleet, plan_for(fleet, "remove", target))
    gone(fleet, *{"before the drain": [], "by GitOps": [target], "and another went": [target, other]}[how])
    pool["spec"]["replicas"] = 3
    assert verdict_on(fleet, plan).state == "diverged"


def test_a_removal_is_not_done_while_a_machine_has_come_in_return(fleet):
    target = fleet.machines(fleet.deployment())[0]
    plan = write(fleet, plan_for(fleet, "remove", target))
    gone(fleet, target)
    arrive(fleet, "web-new")
    assert verdict_on(fleet, plan).state == "verifying"


def test_a_machine_that_cannot_be_read_has_not_gone(fleet):
    target = fleet.machines(fleet.deployment())[0]
    plan = write(fleet, plan_for(fleet, "remove", target))
    target["spec"] = "?"
    assert verdict_on(fleet, plan).state == "verifying"
    assert "could not be checked" in verdict_on(fleet, plan, overdue=True).message


def test_a_cloud_pool_whose_instances_all_vanish_has_neither_shrunk_nor_rolled(fleet):
    pool = fleet.machine_pool(kind="AWSMachinePool")
    rollout, shrink = plan_for(fleet, "rollout", pool), plan_for(fleet, "scale", pool, replicas=2)
    pool["spec"]["providerIDList"] = []
    assert verdict_on(fleet, write(fleet, rollout)).state == "verifying"
    assert verdict_on(fleet, write(fleet, shrink)).state == "verifying"


def test_a_pool_that_is_scaled_to_nothing_has_not_been_rolled(fleet):
    pool = fleet.deployment()
    plan = write(fleet, plan_for(fleet, "rollout", pool))
    gone(fleet, *fleet.machines(pool))
    pool["spec"]["replicas"] = 0
    assert verdict_on(fleet, plan).state == "diverged"


def upgraded_set(fleet, pool, replicas):
    fleet.find("MachineSet", "web-a")["spec"]["replicas"] = 3 - replicas
    gone(fleet, *fleet.machines(pool)[:replicas])
    fleet.machine_set(pool, "web-b", replicas, revision=2)
    return [fleet.find("Machine", f"web-b-{number}") for number in range(replicas)]


@pytest.mark.parametrize("kubelet", [VERSION, NEWER])
def test_an_upgrade_that_ends_on_the_old_kubelets_is_stalled(fleet, kubelet):
    pool = fleet.deployment()
    plan = write(fleet, plan_for(fleet, "upgrade", pool, version=NEWER))
    for machine in upgraded_set(fleet, pool, 3):
        put(machine, "status.nodeInfo.kubeletVersion", kubelet)
    outcome = verdict_on(fleet, plan)
    if kubelet == NEWER:
        assert outcome.state == "succeeded"
    else:
        assert (outcome.state, verdict_on(fleet, plan, overdue=True).state) == ("verifying", "failed")
        assert "stalled" in outcome.message
        assert VERSION in outcome.message


def test_a_rollout_that_has_stopped_moving_is_not_given_longer_for_ever(fleet):
    pool = fleet.deployment()
    plan = write(fleet, plan_for(fleet, "upgrade", pool, version=NEWER))
    upgraded_set(fleet, pool, 1)
    fleet.now = NOW + timedelta(hours=2)
    outcome = verdict_on(fleet, plan, overdue=True)
    assert (outcome.state, "stalled" in outcome.message) == ("failed", True)


def hosted(kind, **spec):
    fleet = Fleet()
    plane = fleet.add("controlplane.cluster.x-k8s.io", kind, "hosted", {"version": VERSION, **spec})
    plane["status"] |= {
        "ready": True,
        "initialized": True,
        "externalManagedControlPlane": True,
        "version": VERSION,
    }
    fleet.cluster["spec"]["controlPlaneRef"] = ref_to(plane)
    return fleet, plane


@pytest.mark.parametrize("target", ["control plane", "cluster"])
def test_a_hosted_control_plane_that_never_moves_is_stalled(target):
    fleet, plane = hosted("KamajiControlPlane")
    if target == "cluster":
        plane["metadata"]["labels"][keys.TOPOLOGY_OWNED_LABEL] = ""
        fleet.cluster["spec"]["topology"] = {"classRef": {"name": "standard"}, "version": VERSION}
    plan = write(
        fleet, plan_for(fleet, "upgrade", fleet.cluster if target == "cluster" else plane, version="v1.34.1")
    )
    plane["spec"]["version"] = "v1.34.1"
    assert verdict_on(fleet, plan).state == "verifying"
    outcome = verdict_on(fleet, plan, overdue=True)
    assert outcome.state in ("failed", "no_effect")
    assert "stalled" in outcome.message
    plane["status"]["version"] = "v1.34.1"
    assert verdict_on(fleet, plan).state == "succeeded"
    assert "runs v1.34.1." in verdict_on(fleet, plan).message

    plane["status"]["version"] = "1.34"
    outcome = verdict_on(fleet, plan)
    assert outcome.state == "succeeded"
    assert "runs v1.34. " in outcome.message and "v1.34.1 is not confirmed" in outcome.message


@pytest.mark.parametrize("replicas", [1, 5])
def test_a_control_plane_of_pods_is_scaled_once_it_reports_them(replicas):
    fleet, plane = hosted("KamajiControlPlane", replicas=3)
    plane["status"] |= {"replicas": 3, "readyReplicas": 3}
    plan = write(fleet, plan_for(fleet, "scale", plane, replicas=replicas))
    assert verdict_on(fleet, plan).state == "verifying"
    plane["status"] |= {"replicas": replicas, "readyReplicas": replicas}
    assert verdict_on(fleet, plan).state == "succeeded"


def test_a_cluster_whose_control_plane_cannot_be_read_has_not_been_upgraded(fleet):
    plane = fleet.find("KubeadmControlPlane", "control")
    add_topology(fleet, plane)
    plan = write(fleet, plan_for(fleet, "upgrade", fleet.cluster, version=NEWER))
    fleet.objects.remove(plane)
    assert verdict_on(fleet, plan).state == "verifying"


@pytest.mark.parametrize(
    ("kind", "spec", "params"),
    [
        (
            "AWSMachinePool",
            {"awsLaunchTemplate": {"ami": {"id": "ami-old"}}},
            {"version": VERSION, "image": "ami-new"},
        ),
        ("AzureMachinePool", {"template": {"image": {"id": "/old"}}}, {"version": VERSION, "image": "/new"}),
        ("AWSManagedMachinePool", {}, {"version": "v1.32.1"}),
    ],
)
def test_an_upgrade_that_kubelet_versions_cannot_show_waits_for_new_machines(fleet, kind, spec, params):
    pool = fleet.machine_pool(kind=kind, spec=spec)
    put(pool, "status.versions", [{"version": VERSION, "replicas": 3}])
    plan = plan_for(fleet, "upgrade", pool, **params)
    write(fleet, plan)
    assert verdict_on(fleet, plan).state == "verifying"
    assert verdict_on(fleet, plan, overdue=True).state == "no_effect"


@pytest.mark.parametrize(
    ("reason", "state"), [("WaitingForRemediation", "succeeded"), ("RemediationTemplateNotFound", "failed")]
)
def test_an_external_remediation_is_handed_over_or_fails(fleet, reason, state):
    machine = fleet.machines(fleet.deployment())[0]
    health_check(fleet)
    check = next(each for each in fleet.objects if each["kind"] == "MachineHealthCheck")
    put(check, "spec.remediation.templateRef", {"apiVersion": "x.io/v1", "kind": "XTemplate", "name": "x"})
    plan = plan_for(fleet, "remediate", machine)
    write(fleet, plan)
    set_condition(machine, "ExternallyRemediated", "False", reason)
    assert verdict_on(fleet, plan).state == state


def test_one_of_these_does_not_cover_several(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool", replicas=5)
    plan = plan_for(fleet, "scale", pool, replicas=4)
    write(fleet, plan)
    for machine, state in zip(fleet.machines(pool), ("succeeded", "diverged"), strict=False):
        fleet.objects.remove(fleet.infra(machine))
        fleet.objects.remove(machine)
        assert verdict_on(fleet, plan).state == state


def test_a_machine_of_unknown_health_is_not_excused_for_going_too(fleet):
    target, other, *_ = fleet.machines(fleet.deployment(replicas=5))
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False")
    plan = plan_for(fleet, "remove", target)
    write(fleet, plan)
    fleet.objects.remove(target)
    fleet.objects.remove(other)
    assert verdict_on(fleet, plan).state == "diverged"

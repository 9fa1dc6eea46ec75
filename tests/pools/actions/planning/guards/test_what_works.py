"""Guards and pages count the Nodes that work, whatever holds their Machines' Ready down."""

import pytest

from pools.actions.execution.pool_rollout.next_step import decide
from tests.support.control_planes import cluster_with
from tests.support.health import codes, finding, stop_kubelet, summary_of
from tests.support.objects import NOW, Fleet, ago, annotate, put, set_condition
from tests.support.planning import guard, levels, names, plan_for, verdict_on
from tests.support.status import status_at
from topology.records import keys


def holding(type, status="False", reason="", message=""):
    def arrange(machine):
        set_condition(machine, type, status, reason, message, since=ago(days=3))
        set_condition(machine, "Ready", status, "NotReady", since=ago(days=3))

    return arrange


old_error = holding("InfrastructureReady", reason="RateLimitExceeded", message="too many calls")


def failed(machine):
    old_error(machine)
    put(machine, "status.deprecated.v1beta1.failureMessage", "too many calls")


def old_style(type, message):
    def arrange(machine):
        machine["apiVersion"] = "cluster.x-k8s.io/v1beta1"
        machine["status"]["conditions"] = []
        set_condition(machine, "NodeHealthy", "True")
        holding(type, reason="NodeConditionsFailed", message=message)(machine)

    return arrange


def paused_while_down(machine):
    stop_kubelet(machine, days=1)
    annotate(machine, keys.PAUSED)


def no_report(machine):
    old_error(machine)
    conditions = machine["status"]["conditions"]
    conditions[:] = [each for each in conditions if not each["type"].startswith("Node")]


WORKS = {
    "an old error": old_error,
    "an unknown infrastructure": holding("InfrastructureReady", "Unknown", "InternalError"),
    "a readiness gate": holding("AgentInstalled"),
    "a bootstrap config": holding("BootstrapConfigReady", reason="DoesNotExist"),
    "pressure": holding("NodeHealthy", message="* Node.DiskPressure: kubelet has disk pressure"),
    "a failure": failed,
    "an old-style error": old_style("InfrastructureReady", "too many calls"),
    "old-style pressure": old_style("NodeHealthy", "Node condition MemoryPressure is True"),
}
IN_DOUBT = {
    "not inspected": holding("NodeReady", "Unknown", "InspectionFailed"),
    "paused": lambda machine: annotate(machine, keys.PAUSED),
    "paused while down": paused_while_down,
    "no report": no_report,
}
BROKEN = {
    "a silent kubelet": lambda machine: stop_kubelet(machine, hours=1),
    "a deleted Node": holding("NodeReady", reason="NodeDeleted"),
    "old-style": old_style(
        "NodeHealthy", "Node condition DiskPressure is True. Node condition Ready is False"
    ),
}
flagged = holding("HealthCheckSucceeded", reason="UnhealthyNode")


def each_of(*tables):
    cases = {name: arrange for table in tables for name, arrange in table.items()}
    return pytest.mark.parametrize("arrange", cases.values(), ids=cases)


@pytest.fixture
def fleet():
    return Fleet()


def control_plane(fleet):
    machines = fleet.machines(pool := fleet.control_plane())
    for machine in machines:
        set_condition(machine, "EtcdMemberHealthy", "True")
        set_condition(machine, "APIServerPodHealthy", "True")
    return pool, machines


@each_of(WORKS)
@pytest.mark.parametrize("kind", ["deployment", "machine_pool"])
def test_working_nodes_are_shown_and_counted(fleet, kind, arrange):
    first, second, third = fleet.machines(pool := getattr(fleet, kind)())
    arrange(first)
    arrange(second)
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.ready, summary.unready_working) == ("degraded", 1, 2)
    assert "The Node is ready, and runs Pods." in summary.findings[0].message
    plan = plan_for(fleet, "replace", first, second)
    assert guard(plan, "low-capacity").message == "This leaves 1 working machine, of the 3 that it has now."
    assert (plan.capacity.ready, plan.capacity.working, plan.capacity.working_after) == (1, 3, 1)
    assert levels(plan_for(fleet, "replace", third)) == {}


def test_a_pool_whose_nodes_all_work_has_not_failed(fleet):
    for machine in fleet.machines(pool := fleet.deployment()):
        old_error(machine)
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.reason) == ("degraded", "3 machines not ready, Nodes work")
    fault = finding(summary, "machine-not-ready")
    assert ("too many calls" in fault.message, (NOW - fault.since).days, fault.nodes_work) == (True, 3, True)


@each_of(WORKS, IN_DOUBT, {"flagged": flagged})
def test_a_machine_that_may_work_is_a_loss(fleet, arrange):
    first, second = fleet.machines(pool := fleet.deployment(replicas=2))
    put(first, "spec.failureDomain", "a")
    put(second, "spec.failureDomain", "b")
    arrange(first)
    annotate(pool, keys.FREEZE)
    found = levels(plan_for(fleet, "replace", first))
    assert (found["frozen"], found["low-capacity"], found["zone-empty"]) == ("block", "warn", "warn")


@each_of(BROKEN)
def test_a_broken_machine_is_no_loss(fleet, arrange):
    first, _ = fleet.machines(pool := fleet.deployment(replicas=2))
    arrange(first)
    annotate(pool, keys.FREEZE)
    assert levels(plan_for(fleet, "replace", first)) == {"frozen": "warn"}


@each_of(IN_DOUBT, BROKEN, {"flagged": flagged})
def test_only_what_is_known_to_work_survives(fleet, arrange):
    workers, (_, members) = fleet.machines(fleet.deployment()), control_plane(fleet)
    for machine, zone in zip(workers, "aab", strict=True):
        put(machine, "spec.failureDomain", zone)
    arrange(workers[0])
    arrange(members[0])
    assert levels(plan_for(fleet, "replace", workers[1])) == {"low-capacity": "warn", "zone-empty": "warn"}
    assert levels(plan_for(fleet, "replace", members[1]))["quorum"] == "block"


@each_of(WORKS, {"a failing API server": holding("APIServerPodHealthy")})
def test_sound_etcd_members_hold_the_quorum(fleet, arrange):
    pool, machines = control_plane(fleet)
    arrange(machines[0])
    arrange(machines[1])
    assert "quorum-lost" not in codes(summary_of(fleet, pool))
    assert "quorum" not in levels(plan_for(fleet, "replace", machines[0]))
    assert "quorum" not in levels(plan_for(fleet, "replace", machines[2]))
    assert levels(plan_for(fleet, "replace", *machines[:2]))["quorum"] == "block"


def test_a_dead_etcd_member_can_be_replaced_in_a_freeze(fleet):
    pool, machines = control_plane(fleet)
    holding("EtcdMemberHealthy")(machines[0])
    annotate(pool, keys.FREEZE)
    assert levels(plan_for(fleet, "replace", machines[0])) == {"frozen": "warn"}


def test_the_last_api_server_is_kept_whatever_its_machine_says(fleet):
    pool, machines = control_plane(fleet)
    put(pool, "spec.kubeadmConfigSpec.clusterConfiguration.etcd.external", {"endpoints": ["https://etcd"]})
    old_error(machines[0])
    holding("APIServerPodHealthy")(machines[1])
    stop_kubelet(machines[2], hours=1)
    assert levels(plan_for(fleet, "replace", machines[0]))["quorum"] == "block"
    assert plan_for(fleet, "replace", *machines[1:]).allowed


@pytest.mark.parametrize(("state", "works"), [("stopped", None), ("terminated", False)])
def test_a_ready_node_on_an_instance_that_is_down(fleet, state, works):
    machine = fleet.machines(pool := fleet.deployment())[0]
    fleet.infra(machine)["status"]["instanceState"] = state
    assert status_at(fleet.records(pool), NOW).members.by_key["web-a-0"].state.works is works


def test_a_pool_rollout_takes_the_broken_machine_before_one_that_works(fleet):
    first, _, third = fleet.machines(pool := fleet.machine_pool())
    old_error(first)
    stop_kubelet(third, hours=1)
    order = names(plan_for(fleet, "rollout", pool).replacement.machines)
    assert order == ["workers-2", "workers-0", "workers-1"]
    records = fleet.records(pool)
    assert names(decide(records, {each.uid for each in records.machines}, 1, NOW).batch) == ["workers-2"]


def test_a_working_machine_that_goes_unannounced_is_not_excused(fleet):
    first, second, _ = fleet.machines(fleet.deployment())
    old_error(second)
    plan = plan_for(fleet, "remove", first)
    fleet.objects.remove(second)
    assert "web-a-1 went, which the preview did not name" in verdict_on(fleet, plan).message


def test_running_instances_without_nodes_are_in_doubt_and_not_lost():
    fleet, pool = cluster_with("K0sControlPlane")
    machines = fleet.machines(pool)
    for machine in machines[:2]:
        old_error(machine)
        fleet.infra(machine)["status"]["instanceState"] = "running"
    assert "quorum-lost" not in codes(summary_of(fleet, pool))
    assert levels(plan_for(fleet, "replace", machines[2]))["quorum"] == "block"


@pytest.mark.parametrize(("status", "level"), [("False", "warn"), ("Unknown", "block")])
def test_a_machine_whose_api_server_has_failed_can_be_replaced_in_a_freeze(fleet, status, level):
    pool, machines = control_plane(fleet)
    holding("APIServerPodHealthy", status)(machines[0])
    annotate(pool, keys.FREEZE)
    assert levels(plan_for(fleet, "replace", machines[0]))["frozen"] == level
    assert levels(plan_for(fleet, "replace", *machines[:2]))["frozen"] == "block"


@pytest.mark.parametrize(("status", "health"), [("False", "failed"), ("Unknown", "degraded")])
@pytest.mark.parametrize("check", ["EtcdMemberHealthy", "APIServerPodHealthy"])
def test_a_check_that_cannot_be_made_does_not_fail_a_control_plane(fleet, check, status, health):
    pool, machines = control_plane(fleet)
    for machine in machines:
        holding(check, status, message="Failed to connect")(machine)
    assert summary_of(fleet, pool).health == health

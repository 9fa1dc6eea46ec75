"""States of a machine on which health, rollouts, plans and the machine list must agree."""

import pytest

from pools.status.clock import Clock
from pools.status.state.behaviour import behaviour_of
from pools.status.state.nodes import node_state
from tests.support.health import codes, stop_kubelet, summary_of, written
from tests.support.objects import NOW, Fleet, ago, annotate, put, set_condition
from tests.support.planning import levels, plan_for
from tests.support.status import members_at
from topology.records import keys, read_node

NO_NETWORK = "container runtime network not ready: cni plugin not initialized"


@pytest.fixture
def fleet():
    return Fleet()


@pytest.mark.parametrize("state", ["stopped", "Deallocated", "TERMINATED", "stopping"])
def test_a_pool_whose_instances_are_all_down_has_failed_though_its_machines_say_ready(fleet, state):
    pool = fleet.deployment(machine_kind="AWSMachine")
    for machine in fleet.machines(pool):
        fleet.infra(machine)["status"]["instanceState"] = state
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.ready, codes(summary)) == ("failed", 0, ["none-ready", "instance-gone"])


def test_one_stopped_instance_is_an_alarm_at_once(fleet):
    pool = fleet.deployment(machine_kind="AWSMachine")
    fleet.infra(fleet.machines(pool)[0])["status"]["instanceState"] = "stopped"
    assert summary_of(fleet, pool).health == "degraded"


def test_an_instance_that_ended_is_an_alarm_if_its_machine_stays(fleet):
    pool = fleet.deployment(machine_kind="AWSMachine")
    infra = fleet.infra(fleet.machines(pool)[0])
    infra["status"]["instanceState"] = "terminated"
    written(infra, minutes=1)
    assert [summary_of(fleet, pool, minutes=later).health for later in (0, 5)] == ["progressing", "degraded"]


@pytest.mark.parametrize("on_infra", [False, True])
def test_a_paused_machine_is_paused_everywhere(fleet, on_infra):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    machine = fleet.machines(pool)[0]
    annotate(fleet.infra(machine) if on_infra else machine, keys.PAUSED)

    member, summary = members_at(fleet.records(pool), NOW)[0], summary_of(fleet, pool)
    rollout = plan_for(fleet, "rollout", pool)

    assert (member.state.state, member.ready, member.paused, member.refreshed) == (
        "paused",
        None,
        True,
        False,
    )
    assert (summary.health, summary.ready, codes(summary)) == ("paused", 2, ["machine-paused"])
    assert levels(plan_for(fleet, "replace", machine))["paused"] == "block"
    assert any("workers-0 is paused" in note for note in rollout.notes)
    assert (rollout.capacity.ready, rollout.capacity.ready_after) == (2, 1)


def test_a_pause_does_not_hide_a_fault(fleet):
    pool = fleet.deployment()
    machine = fleet.machines(pool)[0]
    stop_kubelet(machine, minutes=9)
    annotate(machine, keys.PAUSED)
    member = members_at(fleet.records(pool), NOW)[0]
    assert (member.state.label, member.paused) == ("Not ready", True)
    assert summary_of(fleet, pool).health == "degraded"


@pytest.mark.parametrize(
    ("condition", "status", "reason", "message", "label"),
    [
        ("NodeReady", "False", "NodeNotReady", NO_NETWORK, "Not ready"),
        ("InfrastructureReady", "False", "NotReady", "", "Not ready, Node works"),
        ("NodeReady", "Unknown", "ConnectionDown", "", "Unknown"),
    ],
)
def test_a_young_machine_is_starting_only_if_it_was_never_ready(
    fleet, condition, status, reason, message, label
):
    pool = fleet.deployment()
    machine = fleet.machines(pool)[0]
    machine["metadata"]["creationTimestamp"] = ago(minutes=4)
    set_condition(machine, condition, status, reason, message, since=ago(seconds=20))

    def shown(unavailable_since):
        set_condition(machine, "Available", "False", "NotReady", since=unavailable_since)
        records = fleet.records(pool)
        return members_at(records, NOW)[0].state.label

    assert (shown(ago(minutes=4)), shown(ago(seconds=20))) == ("Starting", label)


@pytest.mark.parametrize(("seconds", "label"), [(240, "Starting"), (20, "Not ready")])
def test_a_young_node_is_starting_only_if_it_was_never_ready(seconds, label):
    node = {"metadata": {"name": "node", "creationTimestamp": ago(seconds=240)}}
    set_condition(node, "Ready", "False", "KubeletNotReady", NO_NETWORK, since=ago(seconds=seconds))
    assert node_state(read_node(node, "default", "shop"), Clock(NOW)).label == label


@pytest.mark.parametrize(("dead", "at_once", "lowest"), [(0, 1, 4), (1, 1, 4), (1, 2, 3), (2, 1, 3)])
@pytest.mark.parametrize("own", [True, False])
def test_a_dead_machine_counts_once_in_a_rollouts_lowest_capacity(fleet, own, dead, at_once, lowest):
    pool = fleet.machine_pool(kind="AzureMachinePool", replicas=5) if own else fleet.deployment(replicas=5)
    if not own:
        put(pool, "spec.rollout.strategy.rollingUpdate.maxUnavailable", at_once)
        put(pool, "spec.rollout.after", ago(days=30))
    for machine in fleet.machines(pool)[:dead]:
        stop_kubelet(machine, hours=1)
        set_condition(machine, "HealthCheckSucceeded", "False", "UnhealthyNode")
    capacity = plan_for(fleet, "rollout", pool, **({"max_unavailable": at_once} if own else {})).capacity
    assert (capacity.ready, capacity.ready_after) == (5 - dead, lowest)


@pytest.mark.parametrize(
    ("flagged", "marked", "lowest"), [(False, False, 3), (True, True, 3), (True, False, 4)]
)
def test_a_rollout_takes_a_working_machine_where_its_set_does_not_prefer_the_dead(
    fleet, flagged, marked, lowest
):
    pool = fleet.deployment(replicas=5)
    put(pool, "spec.rollout.strategy.rollingUpdate", {"maxSurge": 0, "maxUnavailable": 1})
    put(pool, "spec.rollout.after", ago(days=30))
    dead, working, *_ = fleet.machines(pool)
    stop_kubelet(dead, hours=1)
    if flagged:
        set_condition(dead, "HealthCheckSucceeded", "False", "UnhealthyNode")
    if marked:
        annotate(working, keys.MARK)
    assert plan_for(fleet, "rollout", pool).capacity.ready_after == lowest


@pytest.mark.parametrize(
    ("kind", "autoscaled", "mark", "on_change"),
    [
        ("AzureMachinePool", False, "deletes", "replaces"),
        ("AzureMachinePool", True, "dormant", "new-only"),
        ("DockerMachinePool", False, "after-outdated", "replaces"),
        ("OCIMachinePool", False, "ignored", "new-only"),
        ("NeverHeardOfPool", False, "unknown", "unknown"),
    ],
)
def test_how_a_machine_pool_behaves(fleet, kind, autoscaled, mark, on_change):
    pool = fleet.machine_pool(kind=kind)
    if autoscaled:
        annotate(pool, "cluster.x-k8s.io/replicas-managed-by", "true")
    behaviour = behaviour_of(fleet.records(pool))
    assert (behaviour.mark, behaviour.on_change) == (mark, on_change)

"""The guards that keep etcd's quorum and an API server."""

import pytest

from tests.support.health import stop_kubelet
from tests.support.objects import Fleet, ago, annotate, put, set_condition
from tests.support.planning import levels, plan_for
from topology.records import keys


@pytest.fixture
def fleet():
    return Fleet()


def test_api_servers_that_cannot_be_seen_are_not_all_replaced_at_once(fleet):
    pool = fleet.control_plane()
    put(pool, "spec.kubeadmConfigSpec.clusterConfiguration.etcd.external", {"endpoints": ["https://etcd"]})
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False")
    machines = fleet.machines(pool)
    assert levels(plan_for(fleet, "replace", *machines)).get("quorum") == "block"
    assert plan_for(fleet, "replace", machines[0]).allowed


@pytest.mark.parametrize(
    "doubt",
    [
        lambda machine: set_condition(machine, "EtcdMemberHealthy", "Unknown"),
        lambda machine: set_condition(machine, "EtcdPodHealthy", "False"),
        lambda machine: annotate(machine, keys.PAUSED),
        lambda machine: machine["metadata"].update(deletionTimestamp=ago(seconds=1)),
    ],
    ids=["member not reported", "etcd is down", "status not refreshed", "just replaced"],
)
def test_a_ready_machine_whose_etcd_is_in_doubt_does_not_hold_the_quorum(fleet, doubt):
    first, second, _ = fleet.machines(fleet.control_plane())
    doubt(first)
    assert levels(plan_for(fleet, "replace", second)).get("quorum") == "block"


@pytest.mark.parametrize(("size", "most"), [(1, 0), (3, 1), (5, 2)])
def test_one_plan_replaces_only_a_minority_of_a_control_plane(fleet, size, most):
    machines = fleet.machines(fleet.control_plane(replicas=size))
    allowed = [count for count in range(1, size + 1) if plan_for(fleet, "replace", *machines[:count]).allowed]
    assert allowed == list(range(1, most + 1))


def test_a_deployment_that_runs_the_control_plane_says_that_quorum_is_unchecked(fleet):
    pool = fleet.deployment()
    machines = fleet.machines(pool)
    assert "quorum" not in levels(plan_for(fleet, "replace", machines[0]))
    for machine in machines:
        machine["metadata"]["labels"]["cluster.x-k8s.io/control-plane"] = "true"
    assert levels(plan_for(fleet, "replace", machines[0])).get("quorum") == "warn"
    assert levels(plan_for(fleet, "scale", pool, replicas=1)).get("quorum") == "warn"


def test_a_control_plane_does_not_shrink_through_a_state_without_quorum(fleet):
    pool = fleet.control_plane()
    machines = fleet.machines(pool)
    for age, machine in zip((9, 8, 7), machines, strict=True):
        put(machine, "spec.failureDomain", "")
        put(machine, "metadata.creationTimestamp", ago(days=age))
    assert plan_for(fleet, "scale", pool, replicas=1).allowed
    stop_kubelet(machines[1], hours=1)
    assert levels(plan_for(fleet, "scale", pool, replicas=1))["quorum"] == "block"

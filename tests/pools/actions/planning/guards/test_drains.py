"""A plan promises a drain only where one will happen, and warns elsewhere."""

import pytest

from tests.support.control_planes import SHAPES, cluster_with
from tests.support.objects import Fleet, put, set_condition
from tests.support.planning import levels, plan_for


@pytest.mark.parametrize("kind", SHAPES)
def test_a_drain_is_promised_only_where_cluster_api_drains(kind):
    fleet, _ = cluster_with(kind)
    pool, scale_set = fleet.deployment(replicas=5), fleet.machine_pool(kind="AzureMachinePool", replicas=5)
    machine = fleet.machines(pool)[0]
    named = [plan_for(fleet, action, machine) for action in ("replace", "remove")]
    named.append(plan_for(fleet, "rollout", scale_set))
    others = [plan_for(fleet, "rollout", pool), plan_for(fleet, "scale", pool, replicas=4)]
    others.append(plan_for(fleet, "mark", fleet.machines(scale_set)[0]))
    drains = not kind.startswith(("Azure", "GCP"))
    assert [levels(plan).get("no-drain") for plan in named + others] == [None if drains else "warn"] * 6
    for plan in *named, others[-1]:
        assert ("drain" in " ".join((plan.sentence, *plan.notes)).lower()) is drains
    assert "no-drain" not in levels(plan_for(fleet, "scale", pool, replicas=6))
    assert "no-drain" not in levels(plan_for(fleet, "mark", machine))


def test_a_cluster_of_workers_alone_is_not_drained():
    fleet = Fleet()
    put(fleet.cluster, "status.initialization.controlPlaneInitialized", False)
    set_condition(fleet.cluster, "ControlPlaneInitialized", "False")
    machine = fleet.machines(fleet.deployment())[0]
    assert levels(plan_for(fleet, "replace", machine))["no-drain"] == "warn"


@pytest.mark.parametrize(
    ("kind", "machine_kind", "level"),
    [
        ("AWSMachinePool", None, "warn"),
        ("AWSMachinePool", "AWSMachine", "warn"),
        ("AWSManagedMachinePool", None, None),
        ("AzureMachinePool", None, None),
        ("GCPMachinePool", None, None),
    ],
)
def test_an_upgrade_that_the_cloud_carries_out_with_no_drain_warns(kind, machine_kind, level):
    fleet, _ = cluster_with("KubeadmControlPlane")
    pool = fleet.machine_pool(kind=kind, machine_kind=machine_kind)
    assert levels(plan_for(fleet, "upgrade", pool, version="v1.33.9")).get("no-drain") == level

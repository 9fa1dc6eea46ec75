from datetime import timedelta

import pytest

from capi_dashboard.demo import keys as faults
from capi_dashboard.demo.controllers.manager import run_once
from tests.support.objects import Fleet, ago, annotate, put, set_condition
from tests.support.planning import apply, plan_for, set_value, verdict_on
from tests.support.simulation import ClusterBuilder, new_world, settle

POOLS = {
    "deployment": ("docker", lambda cluster: cluster.deployment("web", 3, order="Oldest")),
    "docker": ("docker", lambda cluster: cluster.machine_pool("web", 3)),
    "azure": ("azure", lambda cluster: cluster.machine_pool("web", 3)),
    "aws": ("aws", lambda cluster: cluster.machine_pool("web", 3)),
    "aws without machines": ("aws", lambda cluster: cluster.machine_pool("web", 3, machines=False)),
    "control plane": ("docker", None),
}


def build(kind):
    provider, add = POOLS[kind]
    world = new_world()
    cluster = ClusterBuilder(world, "shop", provider)
    plane = cluster.control_plane(1 if add else 3)
    pool = add(cluster) if add else plane
    if kind == "deployment":
        cluster.health_check(pool)
    settle(world)
    world.now += timedelta(minutes=1)
    machines = [each for each in world.all("Machine") if world.pool_of(each)["kind"] == pool["kind"]]
    return world, pool, machines


@pytest.mark.parametrize(
    ("kind", "action", "params"),
    [
        *((kind, "scale", {"replicas": replicas}) for kind in POOLS for replicas in (1, 5)),
        *((kind, "upgrade", {"version": "v1.33.9"}) for kind in POOLS),
        *((kind, "rollout", {}) for kind in ("deployment", "control plane", "aws without machines")),
        *((kind, "replace", None) for kind in ("deployment", "docker", "azure", "aws", "control plane")),
        *((kind, "remove", None) for kind in ("deployment", "docker", "azure")),
        ("azure", "mark", None),
        ("deployment", "remediate", None),
    ],
)
def test_an_action_succeeds_once_the_controllers_have_acted_and_not_before(kind, action, params):
    world, pool, machines = build(kind)
    plan = plan_for(world, action, machines[1] if params is None else pool, **(params or {}))
    assert plan.allowed, plan.blocks
    apply(world, *plan.writes)
    assert verdict_on(world, plan).state == "verifying"
    # AWS may have started the instances of a pool without Machines long before its provider lists them.
    may_have_begun = action == "replace" or (kind, params) == ("aws without machines", {"replicas": 5})
    assert verdict_on(world, plan, overdue=True).state == ("failed" if may_have_begun else "no_effect")
    seen = set()
    settle(world, observe=lambda world: seen.add(verdict_on(world, plan).state))
    assert seen <= {"verifying", "succeeded"}
    assert verdict_on(world, plan).state == "succeeded"


def test_a_scale_up_that_the_cloud_refuses_fails_with_its_reason():
    world, pool, _ = build("deployment")
    with world.edit(pool) as raw:
        annotate(raw, faults.OUT_OF_QUOTA, "No cores left")
    plan = plan_for(world, "scale", pool, replicas=4)
    apply(world, *plan.writes)
    for _ in range(5):
        run_once(world)
    verdict = verdict_on(world, plan, overdue=True)
    assert verdict.state == "failed"
    assert "No cores left" in verdict.message


def test_a_scale_that_the_provider_never_acts_on_has_no_effect_and_quotes_its_condition():
    fleet = Fleet()
    pool = fleet.machine_pool(kind="GCPMachinePool")
    plan = plan_for(fleet, "scale", pool, replicas=5)
    pool["spec"]["replicas"] = 5
    set_condition(fleet.infra(pool), "Ready", "False", "ReconcileFailed", "the node pool is busy")
    verdict = verdict_on(fleet, plan, overdue=True)
    assert verdict.state == "no_effect"
    assert "the node pool is busy" in verdict.message


@pytest.mark.parametrize("meanwhile", ["reverted", "recreated"])
def test_a_scale_that_something_undid_is_diverged(meanwhile):
    fleet = Fleet()
    pool = fleet.deployment()
    plan = plan_for(fleet, "scale", pool, replicas=5)
    if meanwhile == "recreated":
        pool["spec"]["replicas"], pool["metadata"]["uid"] = 5, "namesake"
    assert verdict_on(fleet, plan).state == "diverged"


@pytest.mark.parametrize(
    ("spot", "went", "at_first", "at_the_deadline"),
    [
        (False, [1], "succeeded", "succeeded"),
        (False, [0], "diverged", "diverged"),
        (False, [0, 1], "diverged", "diverged"),
        (True, [0, 1], "succeeded", "succeeded"),
        (True, [0], "verifying", "diverged"),
    ],
)
def test_another_machine_going_is_diverged_unless_it_is_an_eviction_beside(
    spot, went, at_first, at_the_deadline
):
    fleet = Fleet()
    pool = fleet.machine_pool(kind="AzureMachinePool", replicas=5)
    if spot:
        put(fleet.infra(pool), "spec.template.spotVMOptions", {})
    machines = fleet.machines(pool)
    plan = plan_for(fleet, "remove", machines[1])
    set_value(machines[1], plan.writes[0].changes[0])
    pool["spec"]["replicas"] = 4
    for number in went:
        fleet.objects.remove(machines[number])
    assert verdict_on(fleet, plan).state == at_first
    assert verdict_on(fleet, plan, overdue=True).state == at_the_deadline


def test_an_unmark_that_came_too_late_is_diverged():
    fleet = Fleet()
    machine = fleet.machines(fleet.machine_pool(kind="AzureMachinePool"))[0]
    annotate(machine, faults.MARK)
    plan = plan_for(fleet, "unmark", machine)
    machine["metadata"]["annotations"].clear()
    assert verdict_on(fleet, plan).state == "succeeded"
    machine["metadata"]["deletionTimestamp"] = ago(seconds=1)
    assert verdict_on(fleet, plan).state == "diverged"


def test_an_unrelated_unhealthy_machine_is_not_the_reason_for_waiting():
    fleet = Fleet()
    machines = fleet.machines(fleet.deployment())
    set_condition(machines[0], "NodeReady", "False")
    assert verdict_on(fleet, plan_for(fleet, "replace", machines[1])).message == "Waiting for web-a-1 to go."

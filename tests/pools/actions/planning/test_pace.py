"""How many machines a rollout takes at a time, in every place that tells of it."""

import pytest

from pools.actions.planning.pace import machines_at_once, pace_of
from tests.support.objects import Fleet, put
from tests.support.planning import guard, levels, plan_for


def deployment(replicas, surge, unavailable, section="spec.rollout.strategy"):
    fleet = Fleet()
    put(fleet.control_plane(), "spec.version", "v1.33.4")
    pool = fleet.deployment(replicas=replicas)
    put(pool, f"{section}.rollingUpdate", {"maxSurge": surge, "maxUnavailable": unavailable})
    return fleet, pool


def machine_pool(kind, replicas, path, value, **options):
    fleet = Fleet()
    fleet.control_plane()
    pool = fleet.machine_pool(kind=kind, replicas=replicas, **options)
    put(fleet.infra(pool), path, value)
    return fleet, pool


@pytest.mark.parametrize("section", ["spec.rollout.strategy", "spec.strategy"])
@pytest.mark.parametrize(
    ("replicas", "surge", "unavailable", "pace"),
    [
        (1, 0, "25%", (0, 1)),
        (3, "0%", "25%", (0, 1)),
        (8, 0, "25%", (0, 2)),
        (1, "25%", "25%", (1, 0)),
        (10, "25%", "25%", (3, 2)),
        (2, 0, 5, (0, 2)),
        (3, None, None, (1, 0)),
        (0, 0, "25%", (0, 0)),
    ],
)
def test_a_deployment_rounds_as_its_controller_does(section, replicas, surge, unavailable, pace):
    fleet, pool = deployment(replicas, surge, unavailable, section)
    assert pace_of(fleet.records(pool), replicas) == pace
    assert machines_at_once(fleet.records(pool)) == max(sum(pace), 1)


@pytest.mark.parametrize(("action", "params"), [("rollout", {}), ("upgrade", {"version": "v1.33.1"})])
def test_a_pool_of_one_with_no_surge_goes_to_none(action, params):
    fleet, pool = deployment(1, 0, "25%")
    plan = plan_for(fleet, action, pool, **params)
    assert (plan.capacity.ready_after, levels(plan)["low-capacity"]) == (0, "warn")
    assert "Up to 1 may be unavailable" in " ".join((plan.sentence, *plan.notes))


@pytest.mark.parametrize("params", [{"max_surge": 0}, {"max_surge": 0, "max_unavailable": "10%"}])
def test_a_strategy_that_rounds_to_nothing_warns_of_the_machine_that_goes(params):
    fleet, pool = deployment(1, 1, "25%")
    assert (
        "take 1 of its 1 machine"
        in guard(plan_for(fleet, "set-strategy", pool, **params), "low-capacity").message
    )


def test_a_scale_set_takes_none_when_both_round_to_nothing():
    fleet, pool = machine_pool("AzureMachinePool", 3, "spec.strategy.rollingUpdate", {"maxSurge": 1})
    plan = plan_for(fleet, "set-strategy", pool, max_surge=0, max_unavailable="25%")
    assert "could replace no machine" in guard(plan, "unsupported").message


def test_a_node_groups_share_is_rounded_up():
    fleet, pool = machine_pool("AWSManagedMachinePool", 3, "spec.updateConfig.maxUnavailablePercentage", 50)
    assert pace_of(fleet.records(pool), 3) == (0, 2)


@pytest.mark.parametrize(
    ("preferences", "taken"),
    [
        ({}, 3),
        ({"minHealthyPercentage": 0}, 30),
        ({"minHealthyPercentage": 50}, 15),
        ({"minHealthyPercentage": 100}, 1),
        ({"minHealthyPercentage": 100, "maxHealthyPercentage": 110}, 0),
    ],
)
def test_an_instance_refresh_goes_by_its_healthy_share(preferences, taken):
    fleet, pool = machine_pool("AWSMachinePool", 30, "spec.refreshPreferences", preferences)
    rollout, upgrade = plan_for(fleet, "rollout", pool), plan_for(fleet, "upgrade", pool, version="v1.33.1")
    assert ["low-capacity" in levels(each) for each in (rollout, upgrade)] == [taken >= 15] * 2
    assert rollout.sentence.endswith(f"Up to {taken} may be unavailable at a time." if taken else "workers.")


def test_a_group_with_machines_is_upgraded_by_a_refresh_and_rolled_by_the_worker():
    refresh = "spec.refreshPreferences", {"minHealthyPercentage": 0}
    fleet, pool = machine_pool("AWSMachinePool", 4, *refresh, machine_kind="AWSMachine")
    assert plan_for(fleet, "upgrade", pool, version="v1.33.1").capacity.ready_after == 0
    assert plan_for(fleet, "rollout", pool).capacity.ready_after == 3
    put(fleet.infra(pool), "spec.refreshPreferences.disable", True)
    assert "low-capacity" not in levels(plan_for(fleet, "upgrade", pool, version="v1.33.1"))

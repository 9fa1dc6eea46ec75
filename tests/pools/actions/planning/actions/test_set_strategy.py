import pytest

from pools.actions.planning.plan import BadRequest
from tests.support.objects import CORE, Fleet, annotate, put
from tests.support.planning import add_topology, changes, levels, plan_for, request_for, set_value, verdict_on
from topology.records import keys

ROLLING = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}


def paths(plan):
    return {path: value for (_, path), value in changes(plan).items()}


def test_a_topology_keeps_the_rest_of_its_classs_strategy_and_is_awaited():
    fleet = Fleet()
    pool = fleet.deployment()
    put(pool, "spec.rollout.strategy", ROLLING)
    add_topology(fleet, pool)
    workers = {"machineDeployments": [{"class": "general", "rollout": {"strategy": ROLLING}}]}
    fleet.add(CORE, "ClusterClass", "standard", {"workers": workers})

    plan = plan_for(fleet, "set-strategy", pool, max_surge=" 25 %", delete_order="oldest")

    entry = "spec.topology.workers.machineDeployments[web]"
    assert paths(plan) == {
        f"{entry}.rollout.strategy.type": "RollingUpdate",
        f"{entry}.rollout.strategy.rollingUpdate.maxSurge": "25%",
        f"{entry}.rollout.strategy.rollingUpdate.maxUnavailable": 0,
        f"{entry}.deletion.order": "Oldest",
    }
    for change in plan.writes[0].changes:
        set_value(fleet.cluster, change)
    assert verdict_on(fleet, plan).state == "verifying"
    assert verdict_on(fleet, plan, overdue=True).state == "no_effect"


def test_a_percentage_goes_to_its_own_field_where_a_provider_has_one():
    fleet = Fleet()
    pool = fleet.machine_pool(kind="AWSManagedMachinePool", spec={"updateConfig": {"maxUnavailable": 1}})
    assert paths(plan_for(fleet, "set-strategy", pool, max_unavailable="20%")) == {
        "spec.updateConfig.maxUnavailable": None,
        "spec.updateConfig.maxUnavailablePercentage": 20,
    }
    assert levels(plan_for(fleet, "set-strategy", pool, max_surge=1)) == {"unsupported": "block"}


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"max_surge": 0}, {"unsupported": "block"}),
        ({"max_surge": 1, "max_unavailable": "0"}, {"no-change": "block"}),
        ({"max_unavailable": "100%"}, {"low-capacity": "warn"}),
        ({"max_surge": 0, "max_unavailable": 1}, {}),
    ],
)
def test_the_guards_of_a_deployment(params, expected):
    fleet = Fleet()
    pool = fleet.deployment()
    put(pool, "spec.rollout.strategy", ROLLING)
    assert levels(plan_for(fleet, "set-strategy", pool, **params)) == expected
    annotate(fleet.cluster, keys.FREEZE)
    assert levels(plan_for(fleet, "set-strategy", pool, **params))["frozen"] == "block"


@pytest.mark.parametrize(
    ("replicas", "surge", "expected"),
    [(1, 0, {"quorum": "block"}), (3, 0, {"low-capacity": "warn"}), (3, 2, {"unsupported": "block"})],
)
def test_the_guards_of_a_control_plane(replicas, surge, expected):
    fleet = Fleet()
    assert (
        levels(plan_for(fleet, "set-strategy", fleet.control_plane(replicas=replicas), max_surge=surge))
        == expected
    )


def test_a_field_that_the_classs_template_sets_is_left_to_it():
    fleet = Fleet()
    plane = fleet.control_plane()
    add_topology(fleet, plane)
    assert plan_for(fleet, "set-strategy", plane, max_surge=0).allowed
    owned = {}
    put(owned, "f:spec.f:rollout.f:strategy.f:rollingUpdate.f:maxSurge", {})
    plane["metadata"]["managedFields"] = [{"manager": "capi-topology", "fieldsV1": owned}]
    assert levels(plan_for(fleet, "set-strategy", plane, max_surge=0))["topology-owned"] == "block"


@pytest.mark.parametrize(
    "params", [*({"max_surge": each} for each in (-1, "101%", 1.5, True, "1,5")), {"delete_order": "First"}]
)
def test_bad_input_is_refused(params):
    with pytest.raises(BadRequest):
        request_for("set-strategy", Fleet().deployment(), **params)

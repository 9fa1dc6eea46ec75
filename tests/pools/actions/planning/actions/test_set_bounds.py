from datetime import timedelta

import pytest

from pools.actions.planning.plan import BadRequest, PoolStep
from tests.support.objects import NOW, Fleet, annotate, put
from tests.support.planning import (
    add_class,
    add_topology,
    changes,
    guard,
    levels,
    plan_for,
    request_for,
    verdict_on,
    write_to,
)
from topology.records import keys

MIN, MAX = (keys.CORE_GROUP + ending for ending in (keys.AUTOSCALER_MIN, keys.AUTOSCALER_MAX))
ENTRY = "spec.topology.workers.machineDeployments[web].metadata.annotations"
SOON = (NOW + timedelta(hours=3)).isoformat()


def bounded(pool, low, high, prefix=keys.CORE_GROUP):
    annotate(pool, prefix + keys.AUTOSCALER_MIN, str(low))
    annotate(pool, prefix + keys.AUTOSCALER_MAX, str(high))
    return pool


def group(fleet, low=1, high=5):
    return fleet.machine_pool(kind="AWSMachinePool", spec={"minSize": low, "maxSize": high})


def paths(plan):
    return {path: value for (_, path), value in changes(plan).items()}


def test_one_bound_alone_keeps_the_other_and_the_pools_prefix():
    fleet = Fleet()
    pool = bounded(fleet.deployment(), 2, 5, "cluster.example.com")
    plan = plan_for(fleet, "set-bounds", pool, max=" 9 ")
    assert paths(plan) == {f"metadata.annotations.cluster.example.com{keys.AUTOSCALER_MAX}": "9"}
    write_to(fleet, *plan.writes)
    assert verdict_on(fleet, plan).message == "The bounds of web are between 2 and 9."


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, {"no-change": "block"}),
        ({"min": 2, "max": 5, "until": SOON}, {"no-change": "block"}),
        ({"min": 6}, {"unsupported": "block"}),
        ({"min": 0, "max": 0}, {"not-autoscaled": "warn"}),
        ({"min": 4}, {"outside-bounds": "warn"}),
        ({"max": 2}, {"outside-bounds": "warn"}),
        ({"max": 9, "until": NOW.isoformat()}, {"unsupported": "block"}),
        ({"max": 9, "until": (NOW + timedelta(days=31)).isoformat()}, {"unsupported": "block"}),
        ({"max": 9, "until": SOON}, {}),
    ],
)
def test_the_guards_of_an_autoscaled_pool(params, expected):
    fleet = Fleet()
    assert levels(plan_for(fleet, "set-bounds", bounded(fleet.deployment(), 2, 5), **params)) == expected


@pytest.mark.parametrize("until", ["2027-01-31", "2027-01-31T18:00", "tomorrow", 5, "9999-12-31T23:59-01:00"])
def test_a_time_needs_its_zone(until):
    with pytest.raises(BadRequest, match="a time with its zone"):
        request_for("set-bounds", Fleet().deployment(), max=9, until=until)


def test_a_time_in_any_zone_is_kept_in_utc():
    request = request_for("set-bounds", Fleet().deployment(), until="2027-01-31 18:00+02:00")
    assert request.params == {"until": "2027-01-31T16:00:00Z"}


def test_first_bounds_need_a_maximum_and_say_that_an_autoscaler_may_take_over():
    fleet = Fleet()
    pool = fleet.deployment()
    assert levels(plan_for(fleet, "set-bounds", pool, min=1)) == {"unsupported": "block"}
    plan = plan_for(fleet, "set-bounds", pool, max=5)
    assert levels(plan) == {"not-autoscaled": "warn"}
    assert paths(plan) == {f"metadata.annotations.{MIN}": "0", f"metadata.annotations.{MAX}": "5"}
    assert levels(plan_for(fleet, "set-bounds", fleet.control_plane(), max=5)) == {"unsupported": "block"}


def test_a_higher_minimum_offers_to_scale_too_and_a_blocked_scale_offers_the_bounds():
    fleet = Fleet()
    pool = bounded(fleet.deployment(), 3, 5)
    raised = guard(plan_for(fleet, "set-bounds", pool, min=4), "outside-bounds")
    assert "may add none" in raised.message
    assert raised.step == PoolStep("scale", {"replicas": 4}, "next")
    scale = guard(plan_for(fleet, "scale", pool, replicas=7), "outside-bounds")
    assert (scale.offer, scale.step) == ("set-bounds", PoolStep("set-bounds", {"max": 7}, "first"))
    remove = guard(plan_for(fleet, "remove", fleet.machines(pool)[0]), "outside-bounds")
    assert (remove.offer, remove.step) == ("replace", PoolStep("set-bounds", {"min": 2}, "first"))


def test_a_freeze_lets_bounds_rise_but_not_fall():
    fleet = Fleet()
    pool = bounded(fleet.deployment(), 2, 5)
    annotate(fleet.cluster, keys.FREEZE, "The sale")
    assert levels(plan_for(fleet, "set-bounds", pool, max=9)) == {"frozen": "warn"}
    assert levels(plan_for(fleet, "set-bounds", pool, min=1, max=9)) == {"frozen": "block"}


def test_another_writer_of_the_annotations_is_named():
    fleet = Fleet()
    pool = bounded(fleet.deployment(), 2, 5)
    owned = {"f:metadata": {"f:annotations": {f"f:{MAX}": {}}}}
    pool["metadata"]["managedFields"] = [{"manager": "night-scaler", "fieldsV1": owned}]
    assert "night-scaler" in guard(plan_for(fleet, "set-bounds", pool, max=9), "other-writer").message
    pool["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = "shop"
    assert f"{MAX}: '9'" in guard(plan_for(fleet, "set-bounds", pool, max=9), "gitops").snippet


def test_an_entry_overrides_its_class_and_succeeds_only_once_the_pool_has_the_bounds():
    fleet = Fleet()
    pool = bounded(fleet.deployment(), 2, 5)
    add_topology(fleet, pool)
    add_class(fleet)["spec"]["workers"]["machineDeployments"][0]["metadata"] = {
        "annotations": {MIN: "2", MAX: "5"}
    }
    plan = plan_for(fleet, "set-bounds", pool, min=2, max=9)
    assert paths(plan) == {f"{ENTRY}.{MAX}": "9"}
    write_to(fleet, *plan.writes)
    assert verdict_on(fleet, plan).state == "verifying"
    assert verdict_on(fleet, plan, overdue=True).state == "no_effect"
    annotate(pool, MAX, "9")
    assert verdict_on(fleet, plan).state == "succeeded"
    put(fleet.cluster, "spec.paused", True)
    assert levels(plan_for(fleet, "set-bounds", pool, max=12))["paused"] == "block"


def test_the_minimum_of_a_class_that_cannot_be_read_is_kept():
    fleet = Fleet()
    pool = bounded(fleet.deployment(), 2, 5)
    add_topology(fleet, pool)
    owned = {"f:metadata": {"f:annotations": {f"f:{MIN}": {}, f"f:{MAX}": {}}}}
    pool["metadata"]["managedFields"] = [{"manager": "capi-topology", "fieldsV1": owned}]
    assert paths(plan_for(fleet, "set-bounds", pool, max=9)) == {f"{ENTRY}.{MAX}": "9"}


def test_an_entry_cannot_have_both_replicas_and_bounds():
    fleet = Fleet()
    pool = fleet.deployment()
    add_topology(fleet, pool, replicas=3)
    assert levels(plan_for(fleet, "set-bounds", pool, max=9))["topology-owned"] == "block"


def test_annotations_that_someone_put_on_a_generated_pool_are_changed_there():
    fleet = Fleet()
    pool = bounded(fleet.deployment(), 2, 5)
    add_topology(fleet, pool)
    assert [each.ref.kind for each in plan_for(fleet, "set-bounds", pool, max=9).writes] == [pool["kind"]]


def test_a_group_that_follows_replicas_refuses_bounds_that_leave_them_out():
    fleet = Fleet()
    pool = group(fleet)
    lower = guard(plan_for(fleet, "set-bounds", pool, max=2), "outside-bounds")
    assert (lower.level, lower.step) == ("block", PoolStep("scale", {"replicas": 2}, "first"))
    plan = plan_for(fleet, "set-bounds", pool, min=6, max=9)
    assert (levels(plan), paths(plan)) == ({"outside-bounds": "warn"}, {"spec.minSize": 6, "spec.maxSize": 9})
    write_to(fleet, *plan.writes)
    assert "refuses them while the pool wants 3" in verdict_on(fleet, plan).message
    assert verdict_on(fleet, plan, overdue=True).state == "failed"
    put(pool, "spec.replicas", 6)
    assert verdict_on(fleet, plan).state == "succeeded"


def test_a_cloud_that_ends_instances_undrained_is_warned_of_now_and_for_the_return():
    fleet = Fleet()
    pool = group(fleet)
    annotate(pool, keys.REPLICAS_MANAGED_BY, "external-autoscaler")
    plan = plan_for(fleet, "set-bounds", pool, max=1)
    assert (levels(plan), plan.destructive) == ({"outside-bounds": "warn", "no-drain": "warn"}, True)
    assert "may end 2 instances" in guard(plan, "outside-bounds").message
    assert levels(plan_for(fleet, "set-bounds", pool, max=9, until=SOON)) == {"no-drain": "warn"}
    assert guard(plan_for(fleet, "scale", pool, replicas=7), "externally-managed").step == PoolStep(
        "set-bounds", {"min": 7, "max": 7}, "instead"
    )


def test_a_group_is_widened_first_to_hold_the_autoscalers_bounds_and_never_narrowed():
    fleet = Fleet()
    pool = bounded(group(fleet, 1, 8), 2, 5)
    assert [each.ref.kind for each in plan_for(fleet, "set-bounds", pool, max=7).writes] == ["MachinePool"]
    plan = plan_for(fleet, "set-bounds", pool, max=12)
    assert list(paths(plan).items()) == [("spec.maxSize", 12), (f"metadata.annotations.{MAX}", "12")]
    assert [each.reversible for each in plan.writes] == [True, False]


def test_a_classs_template_keeps_a_groups_bounds():
    fleet = Fleet()
    pool = group(fleet)
    owned = {"manager": "capi-topology", "fieldsV1": {"f:spec": {"f:maxSize": {}}}}
    fleet.find("AWSMachinePool", "workers")["metadata"]["managedFields"] = [owned]
    assert levels(plan_for(fleet, "set-bounds", pool, max=9))["topology-owned"] == "block"


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("AzureManagedMachinePool", {}),
        ("ROSAMachinePool", {}),
        ("GCPManagedMachinePool", {"scaling": {"enableAutoscaling": False}}),
        ("AzureASOManagedMachinePool", {"resources": [{"spec": {"minCount": 1, "maxCount": 4}}]}),
    ],
)
def test_bounds_never_turn_a_clouds_autoscaling_on(kind, spec):
    fleet = Fleet()
    pool = fleet.machine_pool(kind=kind, spec=spec)
    assert levels(plan_for(fleet, "set-bounds", pool, min=1, max=9)) == {"not-autoscaled": "block"}


def test_a_group_with_no_bounds_gets_both_and_cannot_return_to_none():
    fleet = Fleet()
    pool = fleet.machine_pool(kind="AWSManagedMachinePool")
    plan = plan_for(fleet, "set-bounds", pool, max=9)
    assert paths(plan) == {"spec.scaling.minSize": 0, "spec.scaling.maxSize": 9}
    assert levels(plan_for(fleet, "set-bounds", pool, max=9, until=SOON)) == {"no-previous": "block"}

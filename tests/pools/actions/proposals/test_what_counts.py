"""Which actions stay immediate, and which differences between two plans need a second look. Pure."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from pools.actions.planning.plan import Guard
from pools.actions.proposals.comparison import differences, digest_of
from tests.support.objects import NOW, Fleet, ago, annotate, set_condition
from tests.support.planning import plan_for
from topology.records import keys


@pytest.fixture
def fleet():
    return Fleet()


def bounded(pool, low, high):
    annotate(pool, keys.CORE_GROUP + keys.AUTOSCALER_MIN, str(low))
    annotate(pool, keys.CORE_GROUP + keys.AUTOSCALER_MAX, str(high))
    return pool


@pytest.mark.parametrize(
    ("action", "params", "immediate"),
    [
        ("scale", {"replicas": 4}, True),
        ("scale", {"replicas": 2}, False),
        ("set-bounds", {"max": 9}, True),
        ("set-bounds", {"max": 4}, False),
        ("set-bounds", {"min": 1, "max": 9}, False),
        ("pause", {}, True),
        ("freeze", {"reason": "Sale"}, True),
        *((each, {}, False) for each in ("resume", "unfreeze", "rollout")),
        ("upgrade", {"version": "v1.34.1"}, False),
    ],
)
def test_what_stays_immediate_on_a_pool(fleet, action, params, immediate):
    assert plan_for(fleet, action, bounded(fleet.deployment(), 2, 5), **params).immediate is immediate


def test_neither_turning_on_an_autoscaler_nor_replacing_a_freeze_is_immediate(fleet):
    pool = fleet.deployment()
    assert not plan_for(fleet, "set-bounds", pool, min=0, max=9).immediate
    annotate(pool, keys.FREEZE, "Audit")
    assert not plan_for(fleet, "freeze", pool, reason="Ends sooner").immediate


@pytest.mark.parametrize("action", ["replace", "remove", "mark"])
def test_only_work_on_broken_machines_is_immediate(fleet, action):
    broken, healthy, _ = fleet.machines(fleet.deployment())
    for condition in ("Ready", "NodeReady", "NodeHealthy"):
        set_condition(broken, condition, "Unknown", "NodeStatusUnknown", since=ago(hours=1))
    assert plan_for(fleet, action, broken).immediate
    assert not plan_for(fleet, action, healthy).immediate
    assert not plan_for(fleet, action, broken, healthy).immediate


def under_pressure(fleet, machine):
    for condition in ("Ready", "NodeHealthy"):
        set_condition(machine, condition, "False", "NodeNotHealthy", "DiskPressure", since=ago(hours=1))


def flagged(fleet, machine):
    set_condition(machine, "HealthCheckSucceeded", "False", "UnhealthyNode", since=ago(hours=1))


def uninspected(fleet, machine):
    for condition in ("Ready", "NodeReady", "NodeHealthy"):
        set_condition(machine, condition, "Unknown", "InspectionFailed", since=ago(hours=1))


def unreachable(fleet, machine):
    set_condition(fleet.find("Cluster", "shop"), "RemoteConnectionProbe", "False", since=ago(hours=1))


@pytest.mark.parametrize("fault", [under_pressure, flagged, uninspected, unreachable])
@pytest.mark.parametrize("action", ["replace", "remediate"])
def test_a_machine_that_is_not_known_to_be_well_needs_nobody_else(fleet, action, fault):
    machine = fleet.machines(fleet.deployment())[0]
    fault(fleet, machine)
    assert plan_for(fleet, action, machine).immediate


@pytest.mark.parametrize(("fault", "immediate"), [(under_pressure, True), (unreachable, False)])
def test_several_at_once_must_each_have_a_known_fault(fleet, fault, immediate):
    machines = fleet.machines(fleet.deployment())
    for machine in machines:
        fault(fleet, machine)
    assert plan_for(fleet, "replace", *machines).immediate is immediate


def test_a_machine_that_has_recovered_differs(fleet):
    machine = fleet.machines(fleet.deployment(replicas=6))[0]
    flagged(fleet, machine)
    asked = plan_for(fleet, "replace", machine)
    set_condition(machine, "HealthCheckSucceeded", "True")
    fresh = plan_for(fleet, "replace", machine)
    assert digest_of(fresh) != digest_of(asked)
    assert differences(asked, fresh) == [f"{machine['metadata']['name']} is ready now."]
    assert differences(fresh, asked) == [f"{machine['metadata']['name']} is no longer ready."]


def test_time_alone_makes_no_difference(fleet):
    deployment, pool = fleet.deployment(), fleet.machine_pool()
    machine = fleet.machines(deployment)[0]
    for action, target in (("rollout", deployment), ("rollout", pool), ("pause", pool), ("remove", machine)):
        asked, fresh = (plan_for(fleet, action, target, now=NOW + timedelta(hours=each)) for each in (0, 5))
        assert asked.writes[0].changes != fresh.writes[0].changes
        assert (digest_of(fresh), differences(asked, fresh)) == (digest_of(asked), [])


def test_a_warning_differs_by_its_words_but_not_by_its_age(fleet):
    plan = plan_for(fleet, "scale", fleet.deployment(), replicas=5)

    def warning(message):
        return replace(plan, guards=(Guard("no-replacement", "warn", message),))

    asked = warning("web-1 has had no quota for 50 seconds.")
    assert digest_of(warning("web-1 has had no quota for 3 hours.")) == digest_of(asked)
    other = warning("web-1 has had no image for 50 seconds.")
    assert digest_of(other) != digest_of(asked)
    assert differences(asked, other) == ["There is a new warning: web-1 has had no image for 50 seconds."]
    assert differences(asked, plan) == ["This no longer holds: web-1 has had no quota for 50 seconds."]


def test_another_victim_differs(fleet):
    pool = fleet.deployment()
    first, second, _ = fleet.machines(pool)
    annotate(first, keys.MARK)
    asked = plan_for(fleet, "scale", pool, replicas=2)
    first["metadata"]["annotations"].clear()
    annotate(second, keys.MARK)
    fresh = plan_for(fleet, "scale", pool, replicas=2)
    assert digest_of(fresh) != digest_of(asked)
    assert f"The affected machines are now {second['metadata']['name']}." in differences(asked, fresh)

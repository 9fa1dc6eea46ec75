"""Actions whose writes succeeded, but which did not have the effect that their preview promised."""

import pytest

from pools.actions.execution.recheck import PlanChanged, recheck
from tests.pools.actions.planning.test_machine_actions import health_check
from tests.support.objects import VERSION, Fleet, annotate, put, set_condition
from tests.support.planning import plan_for, set_value, situation_of, verdict_on
from topology.records import keys


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.control_plane()
    return fleet


def write(fleet, *writes):
    assert writes
    for each in writes:
        for change in each.changes:
            set_value(fleet.find(each.ref.kind, each.ref.name), change)


def test_replicas_stay_if_a_target_that_was_already_marked_loses_its_mark(fleet):
    *_, marked, other = fleet.machines(fleet.deployment(replicas=5))
    annotate(marked, keys.MARK)
    plan = plan_for(fleet, "remove", marked, other)
    write(fleet, plan.writes[0])
    assert recheck(plan, 1, situation_of(fleet.objects, plan.request)).summary.startswith("Lower")
    del marked["metadata"]["annotations"][keys.MARK]
    with pytest.raises(PlanChanged):
        recheck(plan, 1, situation_of(fleet.objects, plan.request))


@pytest.mark.parametrize(
    ("kind", "spec", "params"),
    [
        (
            "AWSMachinePool",
            {"awsLaunchTemplate": {"ami": {"id": "old"}}},
            {"version": VERSION, "image": "new"},
        ),
        ("AzureMachinePool", {"template": {"image": {"id": "old"}}}, {"version": VERSION, "image": "new"}),
        ("AWSManagedMachinePool", {}, {"version": "v1.32.1"}),
    ],
)
def test_an_upgrade_that_kubelet_versions_cannot_show_waits_for_new_machines(fleet, kind, spec, params):
    pool = fleet.machine_pool(kind=kind, spec=spec)
    put(pool, "status.versions", [{"version": VERSION, "replicas": 3}])
    plan = plan_for(fleet, "upgrade", pool, **params)
    write(fleet, *plan.writes)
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
    write(fleet, *plan.writes)
    set_condition(machine, "ExternallyRemediated", "False", reason)
    assert verdict_on(fleet, plan).state == state


def test_one_of_these_does_not_cover_several(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool", replicas=5)
    plan = plan_for(fleet, "scale", pool, replicas=4)
    write(fleet, *plan.writes)
    for machine, state in zip(fleet.machines(pool), ("succeeded", "diverged"), strict=False):
        fleet.objects.remove(fleet.infra(machine))
        fleet.objects.remove(machine)
        assert verdict_on(fleet, plan).state == state


def test_a_machine_of_unknown_health_is_not_excused_for_going_too(fleet):
    target, other, *_ = fleet.machines(fleet.deployment(replicas=5))
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False")
    plan = plan_for(fleet, "remove", target)
    write(fleet, *plan.writes)
    fleet.objects.remove(target)
    fleet.objects.remove(other)
    assert verdict_on(fleet, plan).state == "diverged"

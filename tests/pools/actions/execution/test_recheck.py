"""A removal's second write is planned again, after its mark."""

import pytest

from pools.actions.execution.recheck import recheck
from pools.actions.planning.plan import PlanChanged
from tests.support.objects import Fleet, annotate, put, set_condition
from tests.support.planning import plan_for, set_value, situation_of, start_deleting, write_to
from topology.records import keys


@pytest.fixture
def fleet():
    return Fleet()


def after_the_mark(fleet, pool):
    machine = fleet.machines(pool)[1]
    plan = plan_for(fleet, "remove", machine)
    set_value(machine, plan.writes[0].changes[0])
    return machine, lambda: recheck(plan, 1, situation_of(fleet.objects, plan.request))


def test_the_deletion_that_our_own_mark_began_does_not_stop_the_decrement(fleet):
    machine, decrement = after_the_mark(fleet, fleet.machine_pool(kind="AzureMachinePool"))
    annotate(fleet.infra(machine), keys.MARK)
    start_deleting(machine)
    assert decrement().summary == "Lower replicas from 3 to 2"


def test_a_replacement_that_has_already_appeared_stops_the_decrement(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    machine, decrement = after_the_mark(fleet, pool)
    start_deleting(machine)
    fleet.infra(fleet.machine(pool, "workers-new", {}, "AzureMachinePoolMachine"))["status"] = {}
    with pytest.raises(PlanChanged, match="could take"):
        decrement()


@pytest.mark.parametrize(
    ("meanwhile", "reason"),
    [
        (
            lambda fleet, pool, target: annotate(fleet.machines(pool)[0], keys.MARK),
            "web-a-0 is already marked",
        ),
        (lambda fleet, pool, target: start_deleting(fleet.machines(pool)[0]), "web-a-0 is being deleted"),
        (lambda fleet, pool, target: start_deleting(target), "already being deleted"),
        (lambda fleet, pool, target: target["metadata"]["annotations"].clear(), "unmarked"),
        (lambda fleet, pool, target: target["metadata"].update(uid="namesake"), "same name"),
        (lambda fleet, pool, target: put(pool, "spec.replicas", 2), "earlier change"),
    ],
)
def test_a_change_between_the_two_writes_stops_the_decrement(fleet, meanwhile, reason):
    pool = fleet.deployment()
    target, decrement = after_the_mark(fleet, pool)
    meanwhile(fleet, pool, target)
    with pytest.raises(PlanChanged, match=reason):
        decrement()


def test_replicas_stay_if_a_target_that_was_already_marked_loses_its_mark(fleet):
    fleet.control_plane()
    *_, marked, other = fleet.machines(fleet.deployment(replicas=5))
    annotate(marked, keys.MARK)
    plan = plan_for(fleet, "remove", marked, other)
    write_to(fleet, plan.writes[0])
    assert recheck(plan, 1, situation_of(fleet.objects, plan.request)).summary.startswith("Lower")
    del marked["metadata"]["annotations"][keys.MARK]
    with pytest.raises(PlanChanged):
        recheck(plan, 1, situation_of(fleet.objects, plan.request))


@pytest.mark.parametrize(("action", "refused"), [("replace", True), ("rollout", True), ("scale", False)])
def test_a_deletion_is_refused_if_it_would_leave_fewer_ready_than_its_preview_said(fleet, action, refused):
    fleet.control_plane()
    pool = fleet.deployment(replicas=8)
    first, second, *_ = fleet.machines(pool)
    params = {"replicas": 9} if action == "scale" else {}
    plan = plan_for(fleet, action, first if action == "replace" else pool, **params)
    set_condition(second, "NodeHealthy", "False", "NodeNotHealthy")
    set_condition(second, "NodeReady", "False", "NodeNotReady")
    set_condition(second, "Ready", "False", "NotReady")
    situation = situation_of(fleet.objects, plan.request)

    if refused:
        with pytest.raises(PlanChanged, match=f"the preview said {plan.capacity.ready_after}"):
            recheck(plan, 0, situation)
    else:
        assert recheck(plan, 0, situation).intent == plan.writes[0].intent

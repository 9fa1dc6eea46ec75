import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import IntegrityError, connection
from django.utils import timezone

from capi_dashboard.demo import keys
from pools.actions.execution import verify
from pools.actions.log_search import containing
from pools.actions.models import Action, Newcomer
from pools.actions.planning import outcomes

pytestmark = pytest.mark.postgres


def test_a_change_that_the_provider_never_acts_on_has_no_effect(scene):
    scene.machine_pool(provider="azure")
    plan = scene.do("scale", replicas=4)
    condition = {"type": "Ready", "status": "False", "severity": "Error", "reason": "ScaleSetProvisionFailed"}
    condition |= {"message": "quota exceeded", "lastTransitionTime": "2024-01-01T00:00:00Z"}
    scene.server.patch(
        "AzureMachinePool", scene.namespace, scene.name, {"status": {"conditions": [condition]}}, status=True
    )
    assert scene.work(plan).state == "verifying"

    scene.age(plan, "deadline")
    action = scene.work(plan)
    assert (action.state, action.due) == ("no_effect", None)
    assert "quota exceeded" in action.outcome


def test_a_check_that_loses_a_race_for_a_newcomer_is_due_again_at_once(scene, monkeypatch):
    def lose(*arguments):
        raise IntegrityError

    scene.deployment()
    plan = scene.do("scale", replicas=5)
    monkeypatch.setattr(verify, "_record", lose)
    action = scene.work(plan)
    assert action.state == "verifying" and action.due <= timezone.now()


def test_another_machine_going_in_its_place_is_a_divergence(scene):
    other, *_, victim = scene.deployment().machines()
    plan = scene.do("remove", victim)
    scene.server.delete("Machine", scene.namespace, other)
    action = scene.finish(plan)
    assert action.state == "diverged"
    assert other in action.outcome


def test_a_colleagues_replacement_beside_it_is_not(scene):
    other, *_, victim = scene.deployment().machines()
    scene.annotate(keys.BLOCKED_DRAIN, "shop/db-0/db", victim)
    plan = scene.do("remove", victim)
    scene.controllers.settle()
    scene.do("replace", other)
    assert scene.work(plan).state == "verifying"
    scene.annotate(keys.BLOCKED_DRAIN, None, victim)
    assert scene.finish(plan).state == "succeeded"


def test_a_later_action_on_the_same_field_supersedes_it(scene):
    first, second = scene.deployment().do("scale", replicas=5), scene.do("scale", replicas=6)
    assert scene.finish(second).state == "succeeded"
    action = scene.finish(first)
    assert action.state == "cancelled"
    assert action.outcome.startswith("Superseded by deploys (token)'s scale")


@pytest.mark.parametrize(("action", "replicas"), [("replace", -1), ("scale", 0), ("rollout", None)])
def test_shrinking_a_pool_that_hit_a_quota_is_no_success_and_keeps_the_cause(scene, action, replicas):
    machines = scene.deployment().machines()
    scene.annotate(keys.OUT_OF_QUOTA, "No cores left")
    params = {"replicas": len(machines) + 1} if action == "scale" else {}
    plan = scene.do(action, *machines[: action == "replace"], **params)
    scene.controllers.settle()
    assert "No cores left" in scene.work(plan).outcome
    scene.change({"spec": {"replicas": 1 if replicas is None else len(machines) + replicas}})
    if action == "replace":
        scene.controllers.settle()  # or the replacement may come after all, while another machine goes
    scene.annotate(keys.OUT_OF_QUOTA, None)
    if action == "rollout":
        scene.server.delete("Machine", scene.namespace, (set(scene.machines()) - set(machines)).pop())
    ended = scene.finish(plan)
    assert (ended.state, ended.outcome.count("No cores left")) == ("diverged", 1)


@pytest.mark.parametrize("kind", ["deployment", "machine_pool"])
def test_a_fault_that_has_passed_does_not_spoil_an_autoscalers_scale_down(scene, kind):
    size = len(getattr(scene, kind)().machines())
    for bound, value in (("min", "1"), ("max", "9")):
        scene.annotate(f"cluster.x-k8s.io/cluster-api-autoscaler-node-group-{bound}-size", value)
    scene.annotate(keys.OUT_OF_QUOTA, "No cores left")
    plan = scene.do("rollout")
    for _ in range(3):
        scene.controllers.settle()
        held = scene.work(plan)
    assert "No cores left" in held.setbacks[0].cause
    scene.annotate(keys.OUT_OF_QUOTA, None)
    scene.change({"spec": {"replicas": size - 1}})
    ended = scene.finish(plan)
    assert (ended.state, "No cores left" in ended.outcome) == ("succeeded", False)


@pytest.mark.parametrize("ours", [True, False], ids=["by a later action", "by hand"])
def test_an_action_that_is_overtaken_keeps_its_cause(scene, ours):
    scene.deployment()
    for machine in scene.machines():
        scene.annotate(keys.BLOCKED_DRAIN, "shop/db-0/db", machine)
    plan = scene.do("scale", replicas=2)
    scene.controllers.settle()
    cause = scene.work(plan).outcome
    assert "db-0" in cause
    scene.proxy.down = True
    scene.work(plan)
    scene.proxy.down = False

    if ours:
        scene.do("scale", replicas=6)
    else:
        scene.server.patch(scene.kind, scene.namespace, scene.name, {"spec": {"replicas": 6}})

    action = scene.finish(plan)
    assert action.state == ("cancelled" if ours else "diverged")
    assert action.outcome.endswith(f"Before that: {cause}")
    assert action in containing(Action.objects.all(), "db-0")


def test_a_result_that_cannot_be_read_is_never_a_success(scene):
    plan = scene.deployment().do("scale", replicas=5)
    scene.controllers.settle()
    scene.proxy.down = True
    assert scene.work(plan).state == "verifying"
    scene.age(plan, "deadline")
    action = scene.work(plan)
    assert action.state == "failed"
    assert "could not be checked" in action.outcome


def two_replaces_and_one_newcomer(scene):
    one, two, *_ = scene.deployment().machines()
    plans = [scene.plan("replace", one), scene.plan("replace", two)]
    for plan in plans:
        assert scene.confirm(plan).status_code == 200
        scene.controllers.settle()
        scene.annotate(keys.OUT_OF_QUOTA, "No cores left")
    return plans


def test_a_new_machine_counts_for_the_first_action_whichever_is_checked_first(scene):
    first, second = two_replaces_and_one_newcomer(scene)
    assert [scene.work(plan).state for plan in (second, first, second)] == [
        "verifying",
        "succeeded",
        "verifying",
    ]
    assert "No cores left" in scene.logged(second).outcome
    scene.annotate(keys.OUT_OF_QUOTA, None)
    assert scene.finish(second).state == "succeeded"
    assert [scene.logged(plan).newcomers.count() for plan in (first, second)] == [1, 1]


@pytest.mark.parametrize("aware", [True, False], ids=["aware of each other", "unaware"])
def test_two_workers_that_verify_at_once_count_a_newcomer_once(scene, monkeypatch, aware):
    plans = two_replaces_and_one_newcomer(scene)
    verify, both_have_read = outcomes.verify, threading.Barrier(2, timeout=30)

    def verify_together(*arguments, others, **options):
        # Unaware, each takes the one ready machine for its own, and only SQL stands between them.
        outcome = verify(
            *arguments,
            others=others if aware else outcomes.OtherActions((), others.counted, others.replaced),
            **options,
        )
        both_have_read.wait()
        return outcome

    def work(plan):
        try:
            return scene.work(plan).state
        finally:
            connection.close()

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as workers:
        patch.setattr(outcomes, "verify", verify_together)
        assert sorted(workers.map(work, plans)) == ["succeeded", "verifying"]
    (waiting,) = [action for action in map(scene.work, plans) if action.is_open]
    assert "No cores left" in waiting.outcome
    assert Newcomer.objects.count() == 1


def test_a_removal_beside_a_later_scale_up_succeeds_and_says_so(scene):
    victim = scene.deployment().machines()[0]
    scene.annotate(keys.BLOCKED_DRAIN, "shop/db-0/db", victim)
    removal = scene.do("remove", victim)
    scene.controllers.settle()
    scale_up = scene.do("scale", replicas=4)
    assert [guard["code"] for guard in scale_up["guards"]] == ["place-held"]
    scene.controllers.settle()
    assert "disruption budget db" in scene.work(scale_up).outcome
    assert scene.work(removal).state == "verifying"
    scene.annotate(keys.BLOCKED_DRAIN, None, victim)
    assert scene.finish(removal).outcome.endswith("It has since been changed to 4.")
    assert [scene.finish(plan).state for plan in (removal, scale_up)] == ["succeeded", "succeeded"]


def test_a_machine_that_only_left_its_pool_has_not_gone(scene):
    victim = scene.deployment().machines()[0]
    plan = scene.do("remove", victim)
    scene.server.patch(
        "Machine", scene.namespace, victim, {"metadata": {"ownerReferences": None, "labels": None}}
    )
    action = scene.work(plan)
    assert (action.state, "still there" in action.outcome) == ("diverged", True)

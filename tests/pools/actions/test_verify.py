import pytest

from capi_dashboard.demo import keys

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


def test_a_result_that_cannot_be_read_is_never_a_success(scene):
    plan = scene.deployment().do("scale", replicas=5)
    scene.controllers.settle()
    scene.proxy.down = True
    assert scene.work(plan).state == "verifying"
    scene.age(plan, "deadline")
    action = scene.work(plan)
    assert action.state == "failed"
    assert "could not be checked" in action.outcome

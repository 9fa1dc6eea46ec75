"""Fixed seeds of actions and campaigns, and proof that each check can fail. `make soak` plays hundreds."""

import pytest

from capi_dashboard.demo.objects import put
from pools.actions.planning import outcomes
from pools.actions.planning.guards import capacity
from pools.actions.planning.plan import ActionOutcome
from pools.actions.planning.victims import machine_set
from pools.actions.planning.victims.choice import Choice
from pools.campaigns import controls
from tests.simulation.acting.checks import FEWEST_READY, UNNAMED, UNTRUE, broken_promises
from tests.simulation.acting.story import play

pytestmark = [pytest.mark.slow, pytest.mark.django_db]

SEEDS = (0, 14, 11, 23)


@pytest.mark.parametrize("seed", SEEDS)
def test_previews_and_outcomes_keep_their_word(seed, redis_url):
    outcome = play(seed, redis_url)

    assert not outcome.failures, outcome.report()
    assert any(each.state == "succeeded" for each in outcome.stage.deeds)


def test_it_fails_if_a_preview_forgets_that_a_pool_with_no_surge_loses_a_machine(only_failure):
    def script(scene):
        scene.set("spec.rollout.strategy.rollingUpdate", {"maxSurge": 0, "maxUnavailable": "25%"})
        scene.act(1, "rollout")

    failure = only_failure(script, "search-crawler", capacity, "_taken_by_rollout", lambda *_: 0)

    assert failure.check == FEWEST_READY
    assert "said 1, and 0 are ready" in failure.text


def test_it_fails_if_a_preview_forgets_the_instance_that_a_refresh_has_just_ended(only_failure):
    def script(scene):
        scene.act(1, "upgrade", version="v1.33.4")
        scene.act(1.2, "replace", scene.machines[0])

    failure = only_failure(script, "training-batch", capacity, "_taken_by_refresh", lambda _: 0)

    assert failure.check == FEWEST_READY
    assert failure.text.startswith("The replace")


def test_it_fails_if_a_scale_down_names_the_wrong_machine(only_failure):
    def script(scene):
        scene.set("spec.deletion.order", None)
        scene.act(1, "scale", replicas=1)

    def last_by_name(machines, *_):
        return Choice(frozenset([max(each.name for each in machines)]))

    failure = only_failure(script, "edge-cache", machine_set, "one_pass", last_by_name)

    assert failure.check == UNNAMED


def test_it_fails_if_a_replacement_succeeds_because_its_pool_was_shrunk(only_failure):
    def script(scene):
        scene.at(1, scene.faults.no_quota, scene.pool)
        scene.act(1, "replace", scene.machines[0])
        scene.at(3, scene.faults.shrink, scene.pool)

    def judge(plan, situation, original=outcomes.judge, **options):
        if situation.replicas == 1:
            return ActionOutcome("succeeded", "The pool is whole.")
        return original(plan, situation, **options)

    failure = only_failure(script, "edge-cache", outcomes, "judge", judge)

    assert failure.check == UNTRUE
    assert "only 0 came, and 1 of 2 are ready" in failure.text


@pytest.mark.parametrize(
    ("pool", "verb", "params", "untruth"),
    [
        ("edge-cache", "scale", {"replicas": 3}, "2 are ready"),
        ("edge-cache", "scale", {"replicas": 1}, "is still there"),
        ("edge-cache", "remove", None, "is still there"),
        ("shop-api", "mark", None, "is still there"),
        ("edge-cache", "rollout", {}, "is as it was"),
        ("edge-control-plane", "upgrade", {"version": "v1.33.6+rke2r1"}, "is as it was"),
        ("billing-control-plane", "upgrade", {"version": "v1.34.1"}, "is as it was"),
    ],
)
def test_it_fails_if_an_action_succeeds_once_it_is_written(
    played, succeed_at_once, pool, verb, params, untruth
):
    succeed_at_once()

    outcome = played(
        lambda scene: scene.act(1, verb, *scene.machines[: params is None], **params or {}), pool
    )

    (failure,) = outcome.failures
    assert (failure.check, failure.text.endswith(untruth)) == (UNTRUE, True), failure.text


def test_it_fails_if_a_rollback_succeeds_once_it_is_written(played, succeed_at_once):
    def script(scene):
        scene.act(1, "upgrade", version="v1.33.4")
        scene.at(14, succeed_at_once)
        scene.act(15, "rollback")

    (failure,) = played(script, "search-crawler").failures

    assert failure.check == UNTRUE
    assert failure.text.startswith("The rollback")


def test_it_fails_if_a_campaign_succeeds_with_its_work_undone(played, succeed_at_once):
    succeed_at_once()

    outcome = played(lambda scene: scene.at(1, scene.campaigners.start, {"rollout": True}), "edge-cache")

    assert any(each.text.startswith("A campaign succeeded") for each in outcome.failures)


def test_it_fails_if_a_campaign_goes_on_while_it_is_paused_or_takes_another_machine(played, monkeypatch):
    def script(scene):
        scene.at(1, scene.campaigners.start, {"replace": scene.machines})
        scene.at(2.5, lambda: scene.campaigners.control(scene.campaigners.runs[0], "pause"))

    paused = played(script, "edge-cache")
    assert (len(paused.stage.deeds), paused.failures) == (1, [])

    (run,) = paused.stage.runs
    run.change = {"replace": ["another"]}
    (failure,) = broken_promises(paused.stage, paused.stage.deeds, [run])
    assert "was not in its campaign's preview" in failure.text

    monkeypatch.setattr(controls, "pause_campaign", lambda *_: None)
    (failure,) = played(script, "edge-cache").failures
    assert (failure.check, failure.text.endswith("a person stopped it")) == (UNNAMED, True)


def test_a_scale_set_whose_instances_are_of_one_age_promises_no_figure_that_it_breaks(played):
    def script(scene):
        world = scene.stage.world_to_change(scene.pool)
        for instance in world.all("AzureMachinePoolMachine"):
            with world.edit(instance) as edited:
                put(edited, "metadata.creationTimestamp", "2026-01-01T00:00:00Z")
        scene.act(1, "upgrade", version="v1.33.4")

    outcome = played(script, "shop-api")

    assert not outcome.failures, outcome.report()

"""A skipped step counts for as long as it rolls, and the ending tells what was passed over."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from capi_dashboard.demo.keys import OUT_OF_QUOTA
from pools.campaigns.models import Campaign, CampaignStep, PoolHold
from pools.history.problems.models import Fault
from pools.notifications.models import Delivery
from tests.support.campaigning import FLUX, NEW, OLD, WORKERS, only_workers, states
from tests.support.pages import text_of


def skip_the_first_while_it_runs(estate, change=None, **wave):
    only_workers(estate.make(a={}, b={}), "a", "b")
    estate.start(change, waves=[WORKERS[0] | wave])
    estate.work()
    assert estate.control("skip", step=1).status_code == 200


def page(estate):
    return text_of(estate.operator.get(f"/campaigns/{estate.id}"))


@pytest.mark.parametrize("change", [{"versions": [NEW]}, {"rollout": True}], ids=["upgrade", "rollout"])
def test_it_stays_in_view_and_counts_towards_the_limit(estate, change):
    skip_the_first_while_it_runs(estate, change)
    assert estate.work()["code"] == "still-rolling"  # The mirror does not show the rollout yet.
    estate.controllers.step()
    shown = estate.refresh().work()
    assert (shown["code"], states(shown), shown["done"]) == ("still-rolling", ["skipped", "pending"], 0)
    assert [each["name"] for each in shown["steps"][0]["rollouts"]] == ["a-web"]
    assert "Still rolling" in page(estate)
    assert estate.control("skip", step=1).status_code == 409

    shown = estate.play()
    assert (states(shown), shown["steps"][0]["still_rolling"]) == (["skipped", "succeeded"], False)


def test_the_soak_and_the_next_stage_wait_for_it_and_stale_data_does_not_free_it(estate):
    skip_the_first_while_it_runs(estate, canary=1, concurrency=5, soak_seconds=600)
    assert (estate.refresh().work()["code"], Campaign.objects.get().soak_until) == ("still-rolling", None)
    estate.controllers.settle()
    estate.refresh().mirror.fail()
    assert (estate.work()["code"], bool(Campaign.objects.get().doubted_since)) == ("still-rolling", True)
    assert estate.play()["code"] == "soak"


def test_the_campaign_keeps_its_pools_until_it_is_released(estate):
    skip_the_first_while_it_runs(estate)
    estate.control("skip", step=2)
    assert (estate.refresh().work()["state"], PoolHold.objects.count()) == ("waiting", 2)
    assert "Stop waiting for step 1" in page(estate)
    assert [estate.control("release", step=step).status_code for step in (2, 1, 1)] == [409, 200, 409]
    shown = estate.work()
    assert (shown["code"], PoolHold.objects.count()) == ("some-skipped", 0)
    assert shown["cause"] == "No step succeeded. Targets that were skipped may lack the change."


@pytest.mark.parametrize("verb", ["release", "skip"])
def test_one_that_stalls_halts_and_a_person_can_go_on_without_it(estate, verb):
    skip_the_first_while_it_runs(estate)
    estate.change("MachineDeployment", "a-web", {"metadata": {"annotations": {OUT_OF_QUOTA: "No cores"}}})
    estate.controllers.settle()
    estate.refresh().mirror.commit(timezone.now() + timedelta(hours=3))
    assert estate.work()["code"] == "new-problem"
    estate.control("resume")
    # The mirror's clock was put forward, so move everything into the past.
    Fault.objects.update(raised_at=timezone.now() - timedelta(hours=2))
    CampaignStep.objects.filter(number=1).update(started_at=timezone.now() - timedelta(hours=3))
    Campaign.objects.update(cleared_at=timezone.now() - timedelta(hours=1))
    shown = estate.work()
    assert (shown["state"], shown["code"], "No cores" in shown["cause"]) == ("halted", "step-stalled", True)
    assert estate.control(verb, step=1).status_code == 200
    assert states(estate.work()) == ["skipped", "running"]


def test_a_skipped_commit_frees_its_place_and_takes_it_again_if_it_arrives(estate):
    only_workers(estate.make(a={}, b={}, c={}), "a", "b", "c")
    estate.change("MachineDeployment", "a-web", {"metadata": {"labels": FLUX}})
    estate.start(waves=WORKERS)
    assert states(estate.play())[0] == "awaiting_commit"
    estate.control("skip", step=1)
    assert states(estate.work()) == ["skipped", "running", "pending"]
    estate.controllers.settle()
    estate.change("MachineDeployment", "a-web", {"spec": {"template": {"spec": {"version": NEW}}}})
    shown = estate.work()
    assert (shown["code"], states(shown)) == ("still-rolling", ["skipped", "succeeded", "pending"])
    assert states(estate.play()) == ["skipped", "succeeded", "succeeded"]


def test_one_that_is_then_rolled_back_says_so_without_a_halt(estate):
    skip_the_first_while_it_runs(estate)
    estate.change("MachineDeployment", "a-web", {"spec": {"template": {"spec": {"version": OLD}}}})
    assert estate.work()["state"] != "halted"
    assert states(estate.play()) == ["rolled_back", "succeeded"]


@pytest.mark.parametrize(("version", "code"), [(NEW, ""), ("v1.32.1", "some-skipped")])
def test_a_target_that_the_preview_left_out_marks_the_ending_if_it_lacks_the_change(
    estate, settings, version, code
):
    settings.WEBHOOK_URL = "http://127.0.0.1:1/"
    only_workers(estate.make(a={}, b={"version": version}), "a", "b")
    assert len(estate.start(waves=WORKERS)["skipped"]) == 1
    shown = estate.play()
    assert (shown["state"], shown["code"], shown["left_out"]) == ("succeeded", code, int(bool(code)))
    told = json.loads(Delivery.objects.get(event="campaign.succeeded").body)["text"]
    marks = [
        "ended incomplete. Targets that were left out by the preview" in told,
        "Ended incomplete" in page(estate),
        "1 target left out" in text_of(estate.operator.get("/campaigns")),
    ]
    assert marks == [bool(code)] * 3

"""A person accepts a warning for the steps that showed it, and for no others."""

import re
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from pools.campaigns.models import Campaign, CampaignStep
from tests.support.campaigning import LONG_AGO, WORKERS, confirm, only_workers, preview, states
from tests.support.people import signed_in
from topology.records import keys

MARKED = "sibling-marked"
UNVERIFIED = {"provider": "aws", "pool": {"machines": False}}


def two_pools(estate):
    only_workers(estate.make(dev={}, prod={}), "dev", "prod")


def worker_of(estate, cluster):
    return min(name for name in estate.machines() if name.startswith(f"{cluster}-web"))


def mark(estate, cluster):
    estate.change("Machine", worker_of(estate, cluster), {"metadata": {"annotations": {keys.MARK: "yes"}}})


def break_machine(estate, cluster):
    raw = estate.server.get("Machine", estate.namespace, worker_of(estate, cluster))
    for condition in raw["status"]["conditions"]:
        if condition["type"] in ("NodeReady", "NodeHealthy", "Ready", "Available"):
            condition |= {"status": "False", "message": "The disk has gone", "lastTransitionTime": LONG_AGO}
    estate.mirror.put(raw)


def accepted(shown):
    return [step["accepted"] for step in shown["steps"]]


def form_on(estate):
    """What a browser would send with the box ticked."""
    text = estate.operator.get(f"/campaigns/{estate.id}").text
    return dict(re.findall(r'name="(shown|acknowledge)" value="([^"]*)"', text))


def test_confirming_accepts_a_code_only_for_the_step_that_showed_it(estate):
    two_pools(estate)
    mark(estate, "dev")
    estate.start(waves=WORKERS)
    mark(estate, "prod")
    shown = estate.play()
    assert (states(shown), accepted(shown)) == (["succeeded", "held"], [[MARKED], []])
    assert (shown["accepted"], shown["to_acknowledge"]) == ([MARKED, "unknown-version"], [MARKED])
    assert estate.control("resume").status_code == 422
    assert estate.control("resume", acknowledge=[f"{MARKED}:1"]).status_code == 422
    assert estate.control("resume", acknowledge=[f"{MARKED}:2"]).status_code == 200
    assert estate.play()["state"] == "succeeded"


def test_no_code_is_accepted_ahead_or_by_resuming_another_step(estate):
    two_pools(estate)
    plan = preview(estate.operator, waves=WORKERS)
    estate.id = plan["id"]
    shown = confirm(estate.operator, plan, acknowledge=[*plan["to_acknowledge"], MARKED, "x:y,", ":"]).json()
    assert shown["accepted"] == ["not-checked", "unknown-version"]
    mark(estate, "dev")
    mark(estate, "prod")
    assert states(estate.work()) == ["held", "pending"]
    assert accepted(estate.control("resume", acknowledge=[MARKED, "unhealthy"]).json()) == [[MARKED], []]
    assert states(estate.play()) == ["succeeded", "held"]


def test_one_unhealthy_pool_does_not_excuse_another(estate):
    two_pools(estate)
    break_machine(estate, "dev")
    estate.start(waves=[WORKERS[0] | {"concurrency": 2}])
    break_machine(estate, "prod")
    shown = estate.work()
    assert [step["to_acknowledge"] for step in shown["steps"]] == [[], ["unhealthy"]]
    assert (shown["state"], shown["cause_step"]) == ("halted", 2)


def test_a_pool_that_broke_before_its_cluster_was_touched_is_still_held(estate):
    estate.make(shop={}).start({"rollout": True})
    break_machine(estate, "shop")
    assert states(estate.work()) == ["running", "pending"]
    estate.controllers.settle()
    estate.refresh().work_on_actions()
    break_machine(estate, "shop")
    shown = estate.work()
    assert (states(shown), shown["to_acknowledge"]) == (["succeeded", "held"], ["unhealthy"])


def test_whoever_clears_a_halt_may_still_approve_and_the_author_never_may(estate):
    two_pools(estate)
    estate.change("Cluster", "dev", {"metadata": {"labels": {"env": "dev"}}})
    estate.start(waves=[{"selector": f"{WORKERS[0]['selector']},env=dev"}, WORKERS[0] | {"approval": True}])
    mark(estate, "dev")
    assert estate.work()["state"] == "halted"
    second = signed_in("operator", name="eli")
    assert estate.control("resume", second, acknowledge=[MARKED]).json()["sponsor"] == "eli"
    assert estate.play()["code"] == "approval"

    url = f"/campaigns/{estate.id}"
    assert "not its author, dana" in estate.operator.get(url).text
    assert "not its author, dana" in estate.shown()["waves"][1]["why_cannot_approve"]
    assert "needs the operator role" in signed_in("on-call").get(url).text
    assert estate.control("approve").status_code == 403
    assert "You cannot approve" not in second.get(url).text
    assert estate.control("approve", second).status_code == 200
    assert estate.play()["state"] == "succeeded"


def test_a_click_does_not_accept_a_hold_that_came_after_the_page_was_read(estate):
    two_pools(estate)
    estate.start(waves=WORKERS)
    mark(estate, "dev")
    estate.work()
    url, read = f"/campaigns/{estate.id}", form_on(estate) | {"control": "resume"}
    CampaignStep.objects.filter(number=2).update(
        state="held", encoded_guards=CampaignStep.objects.get(number=1).encoded_guards
    )
    assert "Not done" in estate.operator.post(url, read, follow=True).text
    assert accepted(estate.shown()) == [[], []]
    estate.operator.post(url, read | form_on(estate))
    assert accepted(estate.shown()) == [[MARKED], [MARKED]]


def test_resuming_a_pause_does_not_clear_a_halt_that_came_since(estate):
    two_pools(estate)
    estate.start(waves=[WORKERS[0] | {"canary": 1, "soak_seconds": 600}])
    estate.play()
    estate.control("pause")
    read = form_on(estate) | {"control": "resume"}
    break_machine(estate, "dev")
    estate.mirror.store()
    assert estate.work()["code"] == "new-problem"
    assert "Read it again" in estate.operator.post(f"/campaigns/{estate.id}", read, follow=True).text
    assert estate.shown()["state"] == "halted"


def test_a_campaign_of_an_earlier_release_carries_on_with_what_its_preview_showed(estate):
    estate.make(a=UNVERIFIED, b=UNVERIFIED, c={}, d={})
    only_workers(estate, "c", "d")
    for name in "ab":
        estate.change("MachinePool", f"{name}-web", {"metadata": {"labels": {"tier": "web"}}})
    mark(estate, "c")
    estate.start(waves=WORKERS)
    before = estate.work()
    assert states(before) == ["running", "pending", "pending", "pending"]

    CampaignStep.objects.update(accepted=[])
    Campaign.objects.update(accepted=[*before["accepted"], "pods-with-local-storage"])
    migration = import_module("pools.campaigns.migrations.0003_step_accepted")
    migration.share_out_accepted(apps, SimpleNamespace(connection=connection))

    assert accepted(estate.shown()) == accepted(before)
    assert ["unverified" in each for each in accepted(before)] == [True, True, False, False]
    mark(estate, "d")
    assert states(estate.play()) == ["succeeded", "succeeded", "succeeded", "held"]


@pytest.mark.parametrize("control", ["resume", "skip 1"])
def test_ending_a_halt_accepts_only_the_problems_that_the_page_showed(estate, control):
    two_pools(estate)
    estate.start(waves=[WORKERS[0] | {"concurrency": 2, "soak_seconds": 600}])
    estate.play()
    break_machine(estate, "dev")
    estate.mirror.store()
    assert (estate.work()["code"], estate.shown()["other_problems"]) == ("new-problem", [])
    url, read = f"/campaigns/{estate.id}", form_on(estate) | {"control": control, "reason": "Known"}
    break_machine(estate, "prod")
    estate.mirror.store()
    estate.work()

    page = estate.operator.post(url, read, follow=True).text
    assert ("Read it again" in page, "A new problem has opened in prod-web" in page) == (True, True)
    assert (estate.shown()["state"], len(estate.shown()["other_problems"])) == ("halted", 1)
    estate.operator.post(url, read | form_on(estate))
    assert estate.work()["code"] == "soak"

"""On a read-only dashboard, a campaign runs only if it is made of commits."""

from datetime import timedelta

import pytest
from django.utils import timezone

from pools.actions.models import Action
from pools.campaigns.models import Schedule
from pools.worker.campaigns import start_run
from tests.support.campaigning import (
    FLUX,
    NEW,
    WORKERS,
    checked,
    confirm,
    in_git,
    only_workers,
    preview,
    states,
)
from tests.support.people import signed_in


def test_a_campaign_with_a_direct_step_is_refused_by_name(estate, settings):
    only_workers(estate.make(a={}, b={}), "a", "b")
    in_git(estate, "a")
    earlier = checked(estate.operator, preview(estate.operator, waves=WORKERS))
    settings.READ_ONLY = True
    plan = preview(estate.operator, waves=WORKERS)
    assert (plan["allowed"], plan["guards"][0]["code"]) == (False, "read-only")
    for each in (earlier, plan):
        reply = confirm(estate.operator, each)
        assert (reply.status_code, reply.json()["error"]["code"]) == (403, "read_only")
        assert "step 2 (b-web in b)" in reply.text and "a-web" not in reply.text


def test_a_step_that_the_checks_find_outside_git_blocks_it(estate, settings):
    only_workers(estate.make(a={}), "a")
    in_git(estate, "a")
    settings.READ_ONLY = True
    plan = preview(estate.operator, waves=WORKERS)
    in_git(estate, "a", labels=dict.fromkeys(FLUX))
    assert (plan["allowed"], checked(estate.operator, plan)["allowed"]) == (True, False)


def test_a_dashboard_that_becomes_read_only_goes_on_once_the_direct_steps_are_skipped(estate, settings):
    only_workers(estate.make(a={}, b={}), "a", "b")
    in_git(estate, "b")
    estate.start(waves=WORKERS)
    settings.READ_ONLY = True
    assert estate.work()["code"] == "sponsor"
    assert "step 1 (a-web in a)" in estate.control("resume").text
    assert [estate.control(verb, step=1).status_code for verb in ("skip", "resume")] == [200, 200]
    assert states(estate.play()) == ["skipped", "awaiting_commit"]
    estate.change("MachineDeployment", "b-web", {"spec": {"template": {"spec": {"version": NEW}}}})
    assert (states(estate.play()), estate.proxy.attempts) == (["skipped", "succeeded"], 0)


def test_every_control_works_on_a_campaign_of_commits(estate, settings):
    settings.READ_ONLY = True
    only_workers(estate.make(a={}), "a")
    in_git(estate, "a")
    (cluster,) = estate.start(waves=[WORKERS[0] | {"approval": True}])["checks"]
    assert {each["name"]: each["result"] for each in cluster["checks"]}["writes"] == "not-checked"
    assert estate.work()["code"] == "approval"
    second = signed_in("operator", name="eli")
    for verb, state in {"approve": "waiting", "pause": "paused", "resume": "waiting"}.items():
        assert estate.control(verb, second).status_code == 200
        shown = estate.play()
        assert (shown["state"], states(shown)) == (state, ["awaiting_commit"])
    assert estate.control("cancel").json()["state"] == "cancelled"


@pytest.mark.parametrize("while_it_waits", [False, True])
def test_a_step_that_leaves_git_is_held_until_it_is_back(estate, settings, while_it_waits):
    settings.READ_ONLY = True
    only_workers(estate.make(a={}), "a")
    in_git(estate, "a")
    estate.start(waves=WORKERS)
    if while_it_waits:
        estate.play()
    in_git(estate, "a", labels=dict.fromkeys(FLUX))
    for _ in range(2):
        (step,) = estate.play()["steps"]
        assert (step["state"], "no longer applies it. This dashboard is read-only" in step["message"]) == (
            "held",
            True,
        )
        assert estate.operator.get("/api/v1/changes").json()["count"] == 0
        assert estate.control("resume", acknowledge=step["to_acknowledge"]).status_code == 200
    in_git(estate, "a")
    assert (states(estate.play()), estate.proxy.attempts) == (["awaiting_commit"], 0)


def test_a_schedules_later_run_asks_for_its_commit(estate, settings):
    settings.READ_ONLY = True
    only_workers(estate.make(a={}), "a")
    in_git(estate, "a")
    estate.start({"rollout": True}, WORKERS, repeat={"schedule": "0 2 * * mon", "time_zone": "UTC"})
    estate.control("cancel")
    at = timezone.now() - timedelta(seconds=1)
    Schedule.objects.update(next_at=at, due=at)
    start_run(str(Schedule.objects.get().pk))
    estate.id = Schedule.objects.get().runs.first().campaign_id
    assert (estate.play()["code"], Action.objects.get().state) == ("commit", "awaiting_commit")

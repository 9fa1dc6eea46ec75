"""A step that goes through Git is an action that awaits its commit."""

import json
import uuid
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from pools.actions.models import Action
from pools.campaigns.models import Campaign, WaveGate
from pools.campaigns.running.fleet_checks import FleetChecks
from pools.campaigns.running.next_moves import Objection
from pools.history.rollouts.models import Rollout
from pools.worker.campaigns import advance_campaign
from tests.support.campaigning import (
    NEW,
    WORKERS,
    checked,
    give_image,
    in_git,
    in_hours,
    only_workers,
    preview,
    states,
)
from tests.support.pages import text_of
from tests.support.people import signed_in
from topology.gitops import Failure, GitSource
from topology.records import keys

A, B = "ami-0aaaaaaa1", "ami-0bbbbbbb2"


def waiting(estate, *arguments, waves=WORKERS, **options):
    only_workers(estate.make(a=options), "a")
    in_git(estate, "a")
    estate.start(*arguments, waves=waves)
    assert states(estate.play()) == ["awaiting_commit"]
    return Action.objects.logged().get()


def commit(estate, version=NEW):
    estate.change("MachineDeployment", "a-web", {"spec": {"template": {"spec": {"version": version}}}})


def changes(estate):
    return estate.operator.get("/api/v1/changes").json()["items"]


def what_asks_for_it(estate, action):
    get, shown = estate.operator.get, estate.shown()
    return [
        "Commit its change" in shown["steps"][0]["message"],
        shown["steps"][0]["code"] == "commit",
        "Commit its change" in shown["cause"],
        "Commit its change" in text_of(get(f"/campaigns/{estate.id}")),
        "Commit this change" in get(action.get_absolute_url()).text,
        changes(estate)[0]["due"],
        NEW in get("/api/v1/changes.yaml?due=true").text,
        NEW in get(f"/api/v1/campaigns/{estate.id}/changes.yaml?due=true").text,
    ]


def test_it_is_logged_as_its_campaigns_action_and_nothing_is_written(estate, settings):
    settings.GIT_ONLY = True
    action = waiting(estate)
    assert [(each["id"], each["campaign"]) for each in changes(estate)] == [(str(action.pk), estate.id)]
    commit(estate)
    estate.work_on_actions()
    assert Rollout.objects.get().action_id == str(action.pk)
    assert (estate.play()["steps"][0]["action_id"], changes(estate)) == (str(action.pk), [])
    action.refresh_from_db()
    assert (action.via, action.state, estate.proxy.attempts) == ("git", "succeeded", 0)


def test_its_rollout_is_not_put_down_to_an_action_that_came_just_before(estate):
    action = waiting(estate)
    earlier = Action.objects.filter(pk=action.pk).values().get() | {"id": uuid.uuid4(), "campaign": ""}
    Action.objects.create(
        **earlier | {"state": "succeeded", "written_at": action.at - timedelta(seconds=30), "due": None}
    )
    commit(estate)
    assert Rollout.objects.get().action_id == str(earlier["id"])
    estate.work_on_actions()
    assert Rollout.objects.get().action_id == str(action.pk)


def test_a_commit_is_asked_for_only_while_a_step_could_start(estate, monkeypatch):
    """Where a person or the clock is the cause, no pass has to notice it first."""
    action = waiting(estate)
    campaign = Campaign.objects.get()
    intent = json.loads(campaign.encoded_intent)
    later = timezone.now() + timedelta(hours=3)
    window = {"opens": f"0 {later.hour} * * *", "closes": f"30 {later.hour} * * *", "time_zone": "UTC"}

    def expect(hold):
        assert set(what_asks_for_it(estate, action)) == {not hold}
        for said in (changes(estate)[0]["hold"], text_of(estate.operator.get(action.get_absolute_url()))):
            assert hold in said
        assert hold in estate.shown()["steps"][0]["message"]

    expect("")
    for hold, other in {
        "The window of wave 1 opens on": {"waves": [intent["waves"][0] | {"window": window}]},
        "No step starts before": {"not_before": in_hours(1)},
    }.items():
        Campaign.objects.update(encoded_intent=json.dumps(intent | other))
        expect(hold)
    Campaign.objects.update(encoded_intent=campaign.encoded_intent)
    WaveGate.objects.create(campaign=campaign, wave=1)
    expect("needs a second operator")
    WaveGate.objects.all().delete()
    estate.control("pause")
    expect("Its campaign is paused.")
    estate.control("resume")

    estate.change("Cluster", "a", {"metadata": {"annotations": {keys.FREEZE: "Sale"}}})
    Campaign.objects.update(due=timezone.now())
    advance_campaign(estate.id)
    expect("Sale")
    estate.change("Cluster", "a", {"metadata": {"annotations": {keys.FREEZE: None}}})
    for calls_for, hold in {"doubt": "is in doubt", "halt": "Its campaign is halted."}.items():
        with monkeypatch.context() as patched:
            found = [Objection(calls_for, "unknown", "Something is wrong.")]
            patched.setattr(FleetChecks, "_doubts", lambda *_, found=found: found)
            estate.work()
        expect(hold)
    estate.control("resume")
    estate.work()
    expect("")


def test_the_wait_shows_that_flux_is_in_trouble(estate, monkeypatch):
    action = waiting(estate)
    failure = Failure("flux-system", "It is failing.", "<b>no such path</b>")
    source = GitSource(trouble=failure.sentence, failures=(failure,))
    for module in ("actions.execution.await_commit", "campaigns.commits"):
        monkeypatch.setattr(f"pools.{module}.read_git_source", lambda *_: source)
    assert estate.work()["steps"][0]["source"]["trouble"] == "It is failing: <b>no such path</b>"
    assert "It is failing: &lt;b&gt;no such path" in estate.operator.get(f"/campaigns/{estate.id}").text

    team = signed_in("viewer", f"{action.management}/{action.namespace}")
    for path in ("/campaigns/{}", "/api/v1/campaigns/{}", "/api/v1/campaigns/{}/changes.yaml"):
        told, whole = (client.get(path.format(estate.id)).text for client in (team, estate.operator))
        assert ("It is failing" in told, "no such path" in told, "no such path" in whole) == (
            True,
            False,
            True,
        )


@pytest.mark.parametrize("verb", ["skip", "cancel"])
def test_a_step_that_is_given_up_asks_for_no_commit(estate, verb):
    action = waiting(estate)
    assert (
        estate.operator.post(f"/api/v1/actions/{action.pk}/cancel", {}, "application/json").status_code == 409
    )
    assert estate.control(verb, step=1).status_code == 200
    action.refresh_from_db()
    assert (action.state, changes(estate)) == ("cancelled", [])


def test_a_step_that_is_skipped_just_as_its_commit_arrives_is_still_rolling(estate):
    waiting(estate)
    commit(estate)
    estate.work_on_actions()
    assert estate.control("skip", step=1).json()["steps"][0]["still_rolling"]


def test_another_version_holds_the_step_and_ends_its_wait(estate):
    waiting(estate)
    commit(estate, "v1.33.5")
    (step,) = estate.work()["steps"]
    assert (step["state"], step["code"], changes(estate)) == ("held", "changed", [])


def test_a_new_warning_holds_the_step_until_someone_accepts_it(estate):
    waiting(estate)
    strategy = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 2}}
    estate.change("MachineDeployment", "a-web", {"spec": {"rollout": {"strategy": strategy}}})
    shown = estate.play()
    assert (shown["code"], changes(estate)) == ("step-held", [])
    assert estate.control("resume", acknowledge=shown["to_acknowledge"]).status_code == 200
    assert (estate.play()["code"], [each["due"] for each in changes(estate)]) == ("commit", [True])


def test_a_commit_that_arrives_during_a_pause_is_followed(estate):
    waiting(estate)
    estate.control("pause")
    commit(estate)
    assert states(estate.work()) == ["running"]
    estate.control("resume")
    assert estate.play()["state"] == "succeeded"


def test_a_pool_that_git_has_taken_over_since_the_preview_is_not_written(estate):
    only_workers(estate.make(a={}), "a")
    estate.start(waves=WORKERS)
    in_git(estate, "a")
    assert estate.play()["to_acknowledge"] == ["gitops"]
    estate.control("resume", acknowledge=["gitops"])
    assert (states(estate.play()), estate.proxy.attempts) == (["awaiting_commit"], 0)


def test_it_waits_for_an_action_that_awaits_a_commit_to_the_same_field(estate):
    only_workers(estate.make(a={}), "a")
    in_git(estate, "a")
    target = {
        "management": "local",
        "namespace": estate.namespace,
        "kind": "machinedeployment",
        "name": "a-web",
    }

    def post(path, **body):
        reply = estate.operator.post(f"/api/v1/actions{path}", body, "application/json")
        assert reply.status_code == 200, reply.text
        return reply.json()

    plan = post("", action="rollout", target=target)
    codes = [each["code"] for each in plan["guards"]]
    post(f"/{plan['id']}/confirm", reason="Mine", confirm="a-web", acknowledge=codes, via="git")
    estate.start({"rollout": True}, WORKERS)
    assert estate.play()["code"] == "busy"
    post(f"/{plan['id']}/cancel")
    assert estate.play()["code"] == "commit"


def test_the_preview_skips_a_step_of_which_a_commit_can_do_only_a_part(estate, monkeypatch):
    monkeypatch.setattr("pools.actions.planning.written_fields._why_no_commit", lambda *_: "It cannot.")
    only_workers(estate.make(a={}), "a")
    in_git(estate, "a")
    (skipped,) = checked(estate.operator, preview(estate.operator, waves=WORKERS))["skipped"]
    assert (skipped["code"], "It cannot." in skipped["message"]) == ("gitops", True)


def upgrade_from_steps_without_actions(**stored):
    """Stores the step as releases did that kept its plan on it, and migrates."""
    plan = json.loads(Action.objects.logged().get().preview)
    plan = {key: value for key, value in plan.items() if key not in ("commit", "only_git", "applied_by")}
    Action.objects.all().delete()
    before = ("campaigns", "0006_schedules")
    try:
        call_command("migrate", *before, verbosity=0)
        steps = MigrationLoader(connection).project_state(before).apps.get_model("campaigns", "CampaignStep")
        steps.objects.filter(left_out=False).update(commit_plan=json.dumps(plan), **stored)
    finally:
        call_command("migrate", verbosity=0)
    return Action.objects.get()


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("state", "code"),
    [("awaiting_commit", "commit"), ("running", ""), ("running", "verified"), ("failed", "failed")],
)
def test_a_step_of_an_earlier_release_carries_on(estate, state, code):
    edits = waiting(estate, {"set": {"image": {A: B}}}, provider="aws", image=A).plan.commit.edits
    if state == "failed":
        Campaign.objects.update(state="halted", code="step-failed", cause_step=1)
    arrived_at = None if state == "awaiting_commit" else timezone.now()
    if arrived_at:
        give_image(estate, "a", B)
    action = upgrade_from_steps_without_actions(state=state, code=code, arrived_at=arrived_at)
    assert action.plan.commit.edits == edits
    for page in (action.get_absolute_url(), "/activity?q=a-web"):
        assert "CVE" in estate.operator.get(page).text
    assert [each["due"] for each in changes(estate) if each["due"]] == [True] * (not arrived_at)
    if state == "failed":
        estate.control("resume")
    elif not arrived_at:
        assert estate.play()["code"] == "commit"
        give_image(estate, "a", B)
    shown = estate.play()
    assert (shown["state"], states(shown)) == ("succeeded", ["succeeded"])
    assert (Action.objects.get().state, estate.proxy.attempts) == ("succeeded", 0)


@pytest.mark.postgres
def test_a_resumed_step_of_an_earlier_release_is_still_watched(estate):
    estate.make(a={"provider": "aws", "image": A}).start({"set": {"image": {A: B}}})
    estate.work()
    Action.objects.update(state="failed", finished_at=timezone.now(), due=None)
    Campaign.objects.update(cleared_at=timezone.now())
    try:
        call_command("migrate", "campaigns", "0006_schedules", verbosity=0)
    finally:
        call_command("migrate", verbosity=0)
    assert states(estate.play()) == ["succeeded"]

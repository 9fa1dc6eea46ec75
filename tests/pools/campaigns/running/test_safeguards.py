"""What must keep a campaign from going on, when people and clusters do not behave as its preview assumed."""

from datetime import timedelta

import pytest
import yaml
from django.contrib.auth.models import User
from django.urls import reverse
from django.utils import timezone

from capi_dashboard.demo.keys import DEAD_NODE
from pools.access.approvals import same_person
from pools.access.models import Token
from pools.actions.models import Action
from pools.campaigns.intent import Wave
from pools.campaigns.models import Campaign, PoolHold
from pools.campaigns.running import fleet_checks, start_step
from pools.campaigns.running.next_moves import CampaignFacts, Objection, StepChange, StepFacts, next_moves
from pools.campaigns.states import CampaignState, StepState
from pools.worker.campaigns import advance_campaign
from tests.support.acting import at_once
from tests.support.campaigning import (
    FLUX,
    LONG_AGO,
    NEW,
    OLD,
    WORKERS,
    confirm,
    only_workers,
    preview,
    states,
)
from tests.support.people import signed_in
from topology.records import keys


def due_changes(estate):
    text = estate.operator.get(f"/api/v1/campaigns/{estate.id}/changes.yaml?due=true").text
    return list(yaml.safe_load_all(text))


def from_git(estate, **options):
    estate.make(shop=options)
    estate.change("MachineDeployment", "shop-web", {"metadata": {"labels": FLUX | {"tier": "web"}}})


def test_two_approvals_of_one_wave_do_not_approve_the_next(estate):
    estate.make(a={"env": "staging"}, b={"env": "prod"})
    estate.start(waves=[{"selector": f"env={each}", "approval": True} for each in ("staging", "prod")])
    assert estate.work()["code"] == "approval"
    assert estate.control("approve", signed_in("operator", name="eli")).status_code == 200
    late = signed_in("operator", name="kim")
    assert estate.control("approve", late).status_code == 409
    assert [wave["approved_by"] for wave in estate.shown()["waves"]] == ["eli", ""]
    assert estate.control("approve", late, wave=2).status_code == 200


def test_a_token_counts_as_its_maker_after_they_are_renamed(db):
    admin = signed_in("admin", name="dana")
    assert (
        admin.post(reverse("access-tokens"), {"name": "bot", "role": "operator", "scope": ""}).status_code
        == 200
    )
    User.objects.update(username="dana.lee")
    token = f"token:{Token.objects.get().pk}"
    assert same_person(token, f"user:{admin.user.pk}")
    assert not same_person(token, f"user:{signed_in('operator', name='dana').user.pk}")


def test_a_step_that_has_just_ended_waits_for_its_pool_to_settle():
    ended = StepFacts(
        number=1,
        stage=1,
        state=StepState.RUNNING,
        started_at=timezone.now(),
        report=StepChange(StepState.SUCCEEDED),
        objections=(Objection("settle", "unsettled", ""),),
    )
    steps = [ended, StepFacts(number=2, stage=1)]
    moves = next_moves(
        CampaignFacts(state=CampaignState.RUNNING, waves=[Wave("")], steps=steps), timezone.now()
    )
    assert (moves.start, moves.campaign_change.code) == ((), "unsettled")


def test_a_canary_that_was_rolled_back_halts_the_rest(estate):
    estate.make(a={}, b={})
    only_workers(estate, "a", "b")
    estate.start(waves=[WORKERS[0] | {"canary": 1, "soak_seconds": 600}])
    assert estate.play()["code"] == "soak"
    estate.change("MachineDeployment", "a-web", {"spec": {"template": {"spec": {"version": OLD}}}})
    Campaign.objects.update(soak_until=timezone.now())
    shown = estate.play()
    assert (shown["state"], shown["code"], estate.version_of("b-web")) == ("halted", "undone", OLD)
    assert estate.control("resume").status_code == 200
    assert estate.work()["code"] == "soak"

    # No worker looked for an hour, so that hour was no soak.
    now = timezone.now()
    Campaign.objects.update(looked_at=now - timedelta(hours=1), soak_until=now - timedelta(minutes=50))
    assert estate.work()["code"] == "soak"


def test_a_pool_that_broke_after_the_preview_is_held(estate):
    estate.make(shop={})
    only_workers(estate, "shop")
    estate.start(waves=WORKERS)
    raw = estate.server.get("Machine", estate.namespace, min(e for e in estate.machines() if "-web" in e))
    for condition in raw["status"]["conditions"]:
        if condition["type"] in ("NodeReady", "NodeHealthy", "Ready", "Available"):
            condition |= {"status": "False", "message": "The disk has gone", "lastTransitionTime": LONG_AGO}
    estate.mirror.put(raw)
    shown = estate.work()
    assert (states(shown), shown["to_acknowledge"], estate.proxy.attempts) == (["held"], ["unhealthy"], 0)
    assert estate.control("resume", acknowledge=["unhealthy"]).status_code == 200
    assert states(estate.work()) == ["running"]


def test_no_commit_is_asked_for_while_paused_or_frozen(estate):
    from_git(estate)
    estate.start({"rollout": True}, waves=WORKERS)
    assert states(estate.play()) == ["awaiting_commit"]
    estate.control("pause")
    assert due_changes(estate) == []
    estate.control("resume")
    estate.change("Cluster", "shop", {"metadata": {"annotations": {keys.FREEZE: "Sale"}}})
    assert (estate.work()["code"], due_changes(estate)) == ("frozen", [])
    estate.change("Cluster", "shop", {"metadata": {"annotations": {keys.FREEZE: None}}})
    assert estate.work()["code"] == "commit"

    (manifest,) = due_changes(estate)
    estate.change(manifest["kind"], manifest["metadata"]["name"], {"spec": manifest["spec"]})
    assert states(estate.work()) == ["running"]


def test_a_new_build_of_one_version_is_not_taken_for_committed(estate):
    from_git(estate, version=f"{OLD}+rke2r2")
    estate.change(
        "MachineDeployment", "shop-web", {"spec": {"template": {"spec": {"version": f"{OLD}+rke2r1"}}}}
    )
    estate.controllers.settle()
    estate.refresh().start({"versions": [f"{OLD}+rke2r2"]}, waves=WORKERS)
    assert states(estate.play()) == states(estate.work()) == ["awaiting_commit"]


def test_a_pool_that_goes_in_another_wave_keeps_its_approval(estate):
    estate.make(shop={})
    only_workers(estate, "shop")
    nights = {"opens": "0 22 * * *", "closes": "0 6 * * *", "time_zone": "UTC"}
    plan = preview(
        estate.operator, waves=[WORKERS[0] | {"approval": True, "window": nights}, {"selector": ""}]
    )
    assert [(wave["number"], wave["approval"]) for wave in plan["waves"]] == [(2, True)]
    assert plan["to_acknowledge"] == ["unknown-version", "not-checked", "other-wave"]


def test_a_campaign_that_skipped_its_work_says_so(estate):
    estate.make(shop={}).start()
    estate.control("skip", step=1)
    shown = estate.play()
    assert (shown["state"], shown["code"]) == ("succeeded", "some-skipped")


@pytest.mark.postgres
def test_of_two_confirmations_and_two_workers_at_once_one_wins(estate):
    estate.make(shop={})
    other = signed_in("operator", name="eli")
    first, second = preview(estate.operator), preview(other)
    replies = at_once(lambda: confirm(estate.operator, first), lambda: confirm(other, second))
    assert sorted(each.status_code for each in replies) == [200, 409]
    (winner,) = {str(each.campaign_id) for each in PoolHold.objects.all()}
    at_once(*[lambda: advance_campaign(winner)] * 3)
    assert (Action.objects.exclude(confirmed_at=None).count(), len(estate.proxy.landed)) == (1, 1)


@pytest.mark.parametrize(("verb", "moment"), [("pause", "confirm"), ("cancel", "create_preview")])
def test_a_step_that_is_being_started_yields_to_a_person(estate, monkeypatch, verb, moment):
    estate.make(shop={}).start()
    real = getattr(start_step, moment)

    def interrupted(*arguments, **options):
        assert estate.control(verb).status_code == 200
        return real(*arguments, **options)

    monkeypatch.setattr(start_step, moment, interrupted)
    estate.work()
    assert (estate.work()["state"][:5], estate.proxy.landed) == (verb[:5], [])
    assert NEW not in {each["spec"]["version"] for each in estate.server.list("Machine", estate.namespace)}


def end_a_step_unseen(estate, monkeypatch, *, by_commit=False):
    """The first of two steps ends after the mirror's last heartbeat, while the mirror still reads as live."""
    estate.make(a={}, b={})
    only_workers(estate, "a", "b")
    if by_commit:
        estate.change("MachineDeployment", "a-web", {"metadata": {"labels": FLUX}})
    estate.start(waves=WORKERS)
    estate.work()
    if by_commit:
        estate.change("MachineDeployment", "a-web", {"spec": {"template": {"spec": {"version": NEW}}}})
        estate.work_on_actions()
    monkeypatch.setattr(estate.mirror, "beat", lambda: None)
    monkeypatch.setattr(fleet_checks, "WORKER_SILENT_AFTER", 600)
    estate.controllers.settle()
    estate.work()
    advance(estate)


def advance(estate):
    Campaign.objects.update(due=timezone.now())
    advance_campaign(estate.id)
    return estate.shown()


@pytest.mark.parametrize("by_commit", [False, True])
def test_harm_that_a_live_mirror_has_not_seen_yet_stops_the_next_step(estate, monkeypatch, by_commit):
    end_a_step_unseen(estate, monkeypatch, by_commit=by_commit)
    assert states(estate.shown()) == ["running", "pending"]

    broken = next(each for each in estate.machines() if each.startswith("a-control-plane"))
    estate.server.patch("Machine", estate.namespace, broken, {"metadata": {"annotations": {DEAD_NODE: ""}}})
    estate.controllers.settle()
    shown = advance(estate.refresh())
    assert (shown["code"], states(shown)) == ("new-problem", ["succeeded", "pending"])


def test_a_slow_clock_in_redis_holds_a_step_only_until_an_old_mirror_would_be_stale(estate, monkeypatch):
    end_a_step_unseen(estate, monkeypatch)
    monkeypatch.setattr(fleet_checks, "WORKER_SILENT_AFTER", 0)
    assert states(advance(estate))[0] == "succeeded"

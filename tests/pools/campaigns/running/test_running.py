"""Campaigns on a real API server, with simulated controllers."""

from datetime import timedelta

import pytest
import yaml
from django.test import Client
from django.utils import timezone

from capi_dashboard.demo.keys import OUT_OF_QUOTA
from pools.access.tokens import create_token
from pools.actions.models import Action
from pools.campaigns.models import Campaign, CampaignStep, PoolHold
from pools.notifications.models import Delivery
from pools.worker import actions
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
from tests.support.people import grant, signed_in
from topology.records import keys


def test_the_steps_of_a_wide_wave_take_turns_to_be_verified(estate, monkeypatch):
    monkeypatch.setattr(actions, "_TURN_SECONDS", 300)
    monkeypatch.setattr(actions, "LONGEST_INTERVAL", 3600)
    estate.make(shop={}, bank={})
    estate.start(waves=[{"selector": "", "concurrency": 2}])
    assert states(estate.work()).count("running") == 2
    before = timezone.now()
    estate.work_on_actions()
    assert [each.due >= before + timedelta(seconds=600) for each in Action.objects.all()] == [True, True]

    ended, left = Action.objects.values_list("pk", flat=True)
    Action.objects.filter(pk=ended).update(state="succeeded", due=None)
    estate.work_on_actions()
    assert Action.objects.get(pk=left).due <= timezone.now() + timedelta(seconds=300)

    Action.objects.update(campaign="")
    estate.work_on_actions()
    assert Action.objects.get(pk=left).due < before + timedelta(seconds=300)


def test_waves_go_in_order_and_a_second_operator_approves(estate, settings):
    settings.REQUIRE_APPROVAL = "env=prod"
    estate.make(shop={"env": "staging"}, bank={"env": "prod", "topology": True})
    waves = [{"selector": "env=staging", "concurrency": 5}, {"selector": "env=prod"}]
    estate.start(waves=waves)
    assert estate.proxy.attempts == 0
    assert states(estate.work()) == ["running", "pending", "pending"]

    shown = estate.play()
    assert (shown["code"], states(shown)) == ("approval", ["succeeded", "succeeded", "pending"])
    own_token = create_token("mine", "operator", created_by="dana", may_approve=True)
    for client in (
        estate.operator,
        Client(headers={"Authorization": f"Bearer {own_token}"}),
        signed_in("on-call"),
    ):
        assert estate.control("approve", client).status_code == 403
    assert estate.control("approve", signed_in("operator")).status_code == 200

    assert estate.play()["state"] == "succeeded"
    assert {each["spec"]["version"] for each in estate.server.list("Machine", estate.namespace)} == {NEW}
    log = estate.operator.get("/api/v1/actions").json()["items"]
    assert [(each["campaign"], each["author"], each["state"]) for each in log] == [
        (estate.id, "dana (campaign “Patch”)", "succeeded")
    ] * 3
    assert not PoolHold.objects.exists()


def test_a_new_problem_in_the_soak_halts_and_notifies(estate, settings):
    settings.WEBHOOK_URL = "http://127.0.0.1:1/"
    estate.make(a={}, b={})
    only_workers(estate, "a", "b")
    estate.start(waves=[WORKERS[0] | {"canary": 1, "soak_seconds": 600}])
    assert estate.play()["code"] == "soak"

    estate.mirror.fail()
    Campaign.objects.update(soak_until=timezone.now())
    assert (estate.work()["code"], estate.version_of("b-web")) == ("not-live", OLD)

    machine = min(name for name in estate.machines() if name.startswith("a-web"))
    raw = estate.server.get("Machine", estate.namespace, machine)
    for condition in raw["status"]["conditions"]:
        if condition["type"] in ("NodeReady", "NodeHealthy", "Ready", "Available"):
            condition |= {"status": "False", "message": "The disk has gone", "lastTransitionTime": LONG_AGO}
    estate.mirror.put(raw)
    assert estate.work()["code"] == "new-finding"  # The mirror shows it before history has stored it.
    estate.mirror.store()
    shown = estate.work()
    assert (shown["state"], shown["code"], states(shown)) == (
        "halted",
        "new-problem",
        ["succeeded", "pending"],
    )
    assert "The disk has gone" in Delivery.objects.get(event="campaign.halted").body

    assert estate.refresh().work()["state"] == "halted"
    assert estate.control("resume").status_code == 200
    assert estate.work()["code"] == "soak"
    Campaign.objects.update(soak_until=timezone.now())
    assert states(estate.work()) == ["succeeded", "running"]


def test_targets_that_were_frozen_changed_or_recreated_are_not_written(estate):
    estate.make(a={}, b={}, c={})
    only_workers(estate, "a", "b", "c")
    estate.start(waves=WORKERS)
    estate.change("Cluster", "a", {"metadata": {"annotations": {keys.FREEZE: "Sale"}}})
    # The mirror has not seen these yet, so the fresh plans must.
    estate.server.patch(
        "MachineDeployment",
        estate.namespace,
        "c-web",
        {"spec": {"template": {"spec": {"version": "v1.33.5"}}}},
    )
    CampaignStep.objects.filter(cluster="b").update(uid="an-earlier-pool")

    shown = estate.work()
    assert [(step["state"], step["code"]) for step in shown["steps"]] == [
        ("pending", "frozen"),
        ("skipped", "recreated"),
        ("held", "changed"),
    ]
    assert (shown["state"], estate.proxy.landed) == ("halted", [])
    assert estate.control("skip").status_code == 200
    assert estate.work()["code"] == "frozen"
    estate.change("Cluster", "a", {"metadata": {"annotations": {keys.FREEZE: None}}})
    assert estate.play()["state"] == "succeeded"
    assert [estate.version_of(f"{name}-web") for name in "abc"] == [NEW, OLD, "v1.33.5"]


def test_a_gitops_step_gives_its_change_and_follows_the_rollout(estate):
    estate.make(shop={})
    estate.change("MachineDeployment", "shop-web", {"metadata": {"labels": FLUX | {"tier": "web"}}})
    estate.start(waves=WORKERS)
    assert states(estate.play()) == states(estate.work()) == ["awaiting_commit"]

    download = estate.operator.get(f"/api/v1/campaigns/{estate.id}/changes.yaml?due=true").text
    assert "# Flux Kustomization flux-system/shop" in download
    (manifest,) = yaml.safe_load_all(download)
    estate.change(manifest["kind"], manifest["metadata"]["name"], {"spec": manifest["spec"]})
    assert states(estate.work()) == ["running"]
    assert estate.play()["state"] == "succeeded"
    assert (estate.version_of("shop-web"), estate.proxy.attempts) == (NEW, 0)


def test_a_step_on_a_plain_helm_release_is_not_written(estate):
    release = {"labels": {"tier": "web"}, "annotations": {"meta.helm.sh/release-name": "shop"}}
    estate.make(shop={}).change("MachineDeployment", "shop-web", {"metadata": release})
    estate.start(waves=WORKERS)
    assert (states(estate.play()), estate.proxy.attempts) == (["awaiting_commit"], 0)


def test_on_call_replaces_chosen_machines_one_at_a_time(estate):
    before = estate.make(shop={}).machines()
    chosen = sorted(name for name in before if "-web" in name)
    estate.operator = signed_in("on-call")
    estate.start({"replace": chosen}, waves=[{"selector": "", "concurrency": 5}])
    assert states(estate.work()) == ["running", "pending"]
    assert estate.play()["state"] == "succeeded"
    assert (before - estate.machines(), len(estate.machines())) == (set(chosen), 3)


def test_a_pause_stops_the_workers_own_rollout_too(estate):
    before = estate.make(shop={"pool": {}}).machines()
    estate.change("MachinePool", "shop-web", {"metadata": {"labels": {"tier": "web"}}})
    estate.start({"rollout": True}, waves=WORKERS)
    estate.work()
    assert estate.control("pause", signed_in("viewer")).status_code == 403
    assert estate.control("pause", signed_in("on-call"), reason="").status_code == 200
    assert (estate.play()["state"], Action.objects.get().state, estate.machines()) == (
        "paused",
        "paused",
        before,
    )
    assert estate.control("resume").status_code == 200
    assert estate.play()["state"] == "succeeded"
    assert len(before - estate.machines()) == 2


@pytest.mark.postgres
def test_a_lost_role_halts_and_a_pool_is_held_until_the_end(estate):
    estate.make(shop={})
    rival = preview(estate.operator, {"rollout": True})
    estate.start()
    assert confirm(estate.operator, rival).json()["error"]["code"] == "busy"
    assert {each["code"] for each in preview(estate.operator)["skipped"]} == {"held"}

    estate.operator.user.grants.all().delete()
    grant(estate.operator.user, "on-call")
    shown = estate.work()
    assert (shown["state"], shown["code"], estate.proxy.attempts) == ("halted", "sponsor", 0)
    assert estate.control("resume").status_code == 403
    other = signed_in("operator", name="eli")
    assert estate.control("resume", other).json()["sponsor"] == "eli"
    assert states(estate.work()) == ["running", "pending"]
    assert states(estate.control("cancel", other).json()) == ["cancelled", "cancelled"]
    assert not PoolHold.objects.exists()


def test_a_failed_step_halts_and_its_pools_never_pass_the_control_plane(estate):
    estate.make(shop={}).start()
    estate.work()
    Action.objects.update(deadline=timezone.now() - timedelta(days=1))
    shown = estate.work()
    assert (shown["state"], shown["code"], states(shown)) == ("halted", "step-failed", ["failed", "pending"])
    estate.control("skip")
    assert states(estate.work()) == ["skipped", "skipped"]
    assert estate.version_of("shop-web") == OLD


def test_a_warning_that_was_not_accepted_holds_its_step(estate):
    estate.make(shop={})
    only_workers(estate, "shop")
    estate.start(waves=WORKERS)
    machine = min(name for name in estate.machines() if "-web" in name)
    estate.change("Machine", machine, {"metadata": {"annotations": {keys.MARK: "yes"}}})
    shown = estate.work()
    assert (states(shown), shown["to_acknowledge"]) == (["held"], ["sibling-marked"])
    assert estate.control("resume").status_code == 422
    assert estate.control("resume", acknowledge=["sibling-marked"]).status_code == 200
    assert states(estate.work()) == ["running"]


def test_an_unverified_pool_passes_only_if_that_is_accepted(estate):
    estate.make(shop={"provider": "aws", "pool": {"machines": False}})
    estate.change("MachinePool", "shop-web", {"metadata": {"labels": {"tier": "web"}}})
    assert "unverified" in estate.start(waves=WORKERS)["to_acknowledge"]
    CampaignStep.objects.update(accepted=[])  # As if its Nodes had still been visible at the preview.
    shown = estate.work()
    assert (states(shown), estate.proxy.attempts) == (["held"], 0)
    assert estate.control("resume", acknowledge=shown["to_acknowledge"]).status_code == 200
    assert states(estate.work()) == ["running"]


def test_a_stalled_rollout_halts(estate):
    estate.make(shop={})
    only_workers(estate, "shop")
    estate.start(waves=WORKERS)
    estate.work()
    estate.change("MachineDeployment", "shop-web", {"metadata": {"annotations": {OUT_OF_QUOTA: "No cores"}}})
    estate.controllers.settle()
    estate.refresh().mirror.commit(timezone.now() + timedelta(hours=3))
    CampaignStep.objects.update(started_at=timezone.now() - timedelta(hours=3))
    shown = estate.work()
    assert (shown["state"], shown["code"], shown["cause_step"]) == ("halted", "step-stalled", 1)
    assert "No cores" in shown["cause"]


def test_a_pool_waits_for_a_control_plane_upgrade_that_someone_else_started(estate):
    estate.make(shop={}).change("KubeadmControlPlane", "shop-control-plane", {"spec": {"version": NEW}})
    estate.controllers.step()
    estate.refresh().start()
    assert (estate.work()["code"], estate.proxy.attempts) == ("rollout-under-way", 0)
    assert estate.play()["state"] == "succeeded"

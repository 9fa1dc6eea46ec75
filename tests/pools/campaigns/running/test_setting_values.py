"""Campaigns of new values and bounds, from their first write to their way back."""

import re
from datetime import timedelta
from html import unescape
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml
from django.utils import timezone

from capi_dashboard.demo.keys import AUTOSCALER_MAX, OUT_OF_QUOTA
from pools.actions.models import Action
from pools.campaigns.models import Campaign, CampaignStep
from tests.support.campaigning import BOUNDS, FLUX, checked, give_image, in_hours, preview, states

A, B, C = "ami-0aaaaaaa1", "ami-0bbbbbbb2", "ami-0ccccccc3"
ON_A = {"provider": "aws", "image": A}
A_TO_B = {"set": {"image": {A: B}}}
IN_A_CLASS = {"topology": True, "image": "one"}
NEW_VARIABLE = {"set": {"variables": {"workerImage": {"one": "two"}}}}


@pytest.fixture(autouse=True)
def listed_variables(settings):
    settings.CLUSTER_VARIABLES = ["workerImage"]


def pools(estate, field="image"):
    found = estate.operator.get("/api/v1/pools").json()["items"]
    return {each["cluster"]: each[field] for each in found if "-web" in each["name"]}


def give_variable(estate, cluster, value):
    variables = [{"name": "workerImage", "value": value}]
    estate.change("Cluster", cluster, {"spec": {"topology": {"variables": variables}}})


def give_override(estate, cluster, value):
    workers = estate.server.get("Cluster", estate.namespace, cluster)["spec"]["topology"]["workers"]
    workers["machineDeployments"][0]["variables"] = {"overrides": [{"name": "workerImage", "value": value}]}
    estate.change("Cluster", cluster, {"spec": {"topology": {"workers": workers}}})


def annotate(estate, cluster, annotations):
    estate.change("MachineDeployment", f"{cluster}-web", {"metadata": {"annotations": annotations}})


def halt_on_its_deadline(estate):
    estate.work()
    Action.objects.update(deadline=timezone.now() - timedelta(days=1))
    assert estate.refresh().work()["code"] == "step-failed"


def press_roll_back(estate, via="cluster"):
    page = estate.operator.get(f"/campaigns/{estate.id}").text
    (url,) = re.findall(r'hx-get="([^"]+)"[^>]*>\s*Roll back', page)
    address = urlsplit(unescape(url))
    assert estate.operator.post(address.path, dict(parse_qsl(address.query))).status_code == 200
    action = Action.objects.latest("planned_at")
    answers = {
        "reason": "It is bad",
        "via": via,
        "confirm": action.plan.target_name,
        "acknowledge": [each.code for each in action.plan.warnings],
    }
    reply = estate.operator.post(f"/api/v1/actions/{action.pk}/confirm", answers, "application/json")
    assert reply.status_code == 200, reply.text


def test_a_swap_moves_each_pool_once(estate):
    estate.make(a=ON_A, b=ON_A | {"image": B}, c=ON_A | {"image": C})
    before = estate.machines()
    estate.start({"set": {"image": {A: B, B: A}}})
    shown = estate.play()
    assert (shown["state"], shown["code"], states(shown)) == ("succeeded", "", ["succeeded"] * 2)
    assert pools(estate) == {"a": B, "b": A, "c": C}
    assert (len(before - estate.machines()), Action.objects.count()) == (4, 2)


@pytest.mark.parametrize("mirrored_yet", [True, False])
def test_a_value_that_someone_has_changed_is_not_overwritten(estate, monkeypatch, mirrored_yet):
    estate.make(a=ON_A).start(A_TO_B)
    if not mirrored_yet:
        monkeypatch.setattr(estate, "refresh", lambda: estate)
    give_image(estate, "a", C)
    for _ in range(2):
        (step,) = estate.work()["steps"]
        assert (step["state"], step["code"]) == ("held", "changed" if mirrored_yet else "other-value")
        assert estate.control("resume", acknowledge=step["to_acknowledge"]).status_code == 200
    assert not Action.objects.exclude(written_at=None).exists()


def test_what_the_fleet_says_against_an_image_is_in_the_preview(estate):
    estate.make(a=ON_A, newer=ON_A | {"image": B, "version": "v1.34.1"})
    assert "image-kubelet" in estate.start(A_TO_B)["steps"][0]["warnings"]
    assert states(estate.work()) == ["running"]


def test_resuming_does_not_pass_a_stalled_step_and_roll_back_undoes_it(estate, monkeypatch):
    monkeypatch.setattr("pools.campaigns.running.next_moves.STALL_GRACE", timedelta())
    annotate(estate.make(a=ON_A, b=ON_A), "a", {OUT_OF_QUOTA: "No vCPUs left"})
    before = estate.machines()
    estate.start(A_TO_B)
    halt_on_its_deadline(estate)
    estate.controllers.settle()
    estate.refresh().control("resume")
    shown = estate.work()
    assert (shown["state"], states(shown)[1]) == ("halted", "pending")

    press_roll_back(estate)
    estate.controllers.settle()
    shown = estate.refresh().work()
    assert shown["steps"][0]["message"] == f"Its change was rolled back: its image is {A} again."
    assert (pools(estate), estate.machines()) == ({"a": A, "b": A}, before)

    annotate(estate, "a", {OUT_OF_QUOTA: None})
    assert estate.control("repeat", step=1).status_code == 200
    estate.play()
    assert (states(estate.play()), pools(estate)) == (["succeeded"] * 2, {"a": B, "b": B})


def test_an_image_that_a_topology_has_yet_to_pass_on_is_not_taken_for_a_rollback(estate):
    estate.make(a=IN_A_CLASS).start({"set": {"image": {"one": "two"}}})
    estate.work()
    assert (states(estate.refresh().work()), pools(estate)) == (["running"], {"a": "one"})
    assert (states(estate.play()), pools(estate)) == (["succeeded"], {"a": "two"})


@pytest.mark.parametrize("change", [NEW_VARIABLE, {"set": {"image": {"one": "two"}}}])
def test_a_resumed_step_is_done_only_once_its_values_have_had_an_effect(estate, change):
    estate.make(a=IN_A_CLASS, b=IN_A_CLASS).start(change)
    halt_on_its_deadline(estate)
    estate.control("resume")
    assert states(estate.work()) == ["running", "pending"]
    halt_on_its_deadline(estate)
    assert pools(estate) == {"a": "one", "b": "one"}

    estate.control("resume")
    assert (states(estate.play()), pools(estate)) == (["succeeded"] * 2, {"a": "two", "b": "two"})
    assert [each.state for each in Action.objects.all()] == ["succeeded"] * 2


def test_a_resumed_step_takes_another_template_that_has_its_new_image(estate):
    estate.make(a=ON_A).start(A_TO_B)
    halt_on_its_deadline(estate)
    give_image(estate, "a", B)
    estate.control("resume")
    assert states(estate.play()) == ["succeeded"]


def test_a_resumed_step_whose_pool_has_gone_is_skipped(estate):
    estate.make(a=ON_A).start(A_TO_B)
    halt_on_its_deadline(estate)
    estate.server.delete("MachineDeployment", estate.namespace, "a-web")
    estate.controllers.settle()
    estate.refresh().control("resume")
    assert [(each["state"], each["code"]) for each in estate.work()["steps"]] == [("skipped", "deleted")]


def test_a_variable_that_has_not_reached_the_pool_does_not_count_as_its_new_image(estate):
    estate.make(a=IN_A_CLASS).start({"set": {"image": {"one": "two"}}})
    give_variable(estate, "a", "two")
    assert states(estate.work()) == ["held"]
    estate.controllers.settle()
    estate.refresh().control("resume")
    assert (estate.play()["state"], pools(estate)) == ("succeeded", {"a": "two"})


def test_rolling_one_pool_back_from_its_clusters_step_halts_the_campaign(estate):
    estate.make(a=IN_A_CLASS, b=IN_A_CLASS)
    estate.start(NEW_VARIABLE, [{"selector": "", "canary": 1, "soak_seconds": 600}])
    assert estate.play()["code"] == "soak"
    give_override(estate, "a", "one")
    shown = estate.play()
    assert (shown["code"], states(shown)) == ("undone", ["rolled_back", "pending"])
    assert "Use Change on that pool first" in estate.control("repeat", step=1).text


def test_an_override_that_was_there_before_is_no_rollback(estate):
    give_override(estate.make(a=IN_A_CLASS), "a", "one")
    standard = estate.server.get("ClusterClass", estate.namespace, "standard")
    estate.server.load([standard | {"metadata": {"name": "next", "namespace": estate.namespace}}])
    estate.start({"set": NEW_VARIABLE["set"] | {"class": {"standard": "next"}}})
    assert (states(estate.play()), pools(estate)) == (["succeeded"] * 2, {"a": "two"})


def test_roll_back_takes_away_the_override_that_a_step_made(estate):
    estate.make(a=IN_A_CLASS)
    topology = estate.server.get("Cluster", estate.namespace, "a")["spec"]["topology"]
    estate.start({"set": {"image": {"one": "two"}}})
    halt_on_its_deadline(estate)
    estate.controllers.settle()
    press_roll_back(estate.refresh())
    assert states(estate.refresh().work()) == ["rolled_back"]
    assert estate.server.get("Cluster", estate.namespace, "a")["spec"]["topology"] == topology


def test_a_clusters_step_is_rolled_back_by_the_reverse_change(estate):
    estate.make(a=IN_A_CLASS, b=IN_A_CLASS).start(NEW_VARIABLE)
    halt_on_its_deadline(estate)
    press_roll_back(estate)
    assert states(estate.refresh().work()) == ["rolled_back", "pending"]
    estate.control("resume")
    shown = estate.play()
    assert (shown["code"], pools(estate)) == ("some-skipped", {"a": "one", "b": "two"})


def test_a_class_is_not_changed_while_a_later_step_of_its_cluster_would_be_held(estate):
    estate.make(a=IN_A_CLASS)
    standard = estate.server.get("ClusterClass", estate.namespace, "standard")
    estate.server.load([standard | {"metadata": {"name": "next", "namespace": estate.namespace}}])
    estate.start({"set": {"class": {"standard": "next"}, "image": {"one": "two"}}})
    give_variable(estate, "a", "three")
    estate.work()
    assert states(estate.work()) == ["pending", "held"]
    assert not Action.objects.exclude(written_at=None).exists()


def test_a_git_step_waits_for_the_new_image_whatever_its_template_is_called(estate):
    estate.make(a=ON_A).change("MachineDeployment", "a-web", {"metadata": {"labels": FLUX}})
    estate.start(A_TO_B)
    assert states(estate.play()) == ["awaiting_commit"]
    assert B in estate.operator.get(f"/api/v1/campaigns/{estate.id}/changes.yaml?due=true").text
    assert states(estate.play()) == ["awaiting_commit"]
    give_image(estate, "a", B)
    assert states(estate.work()) == ["running"]
    assert (states(estate.play()), estate.proxy.attempts) == (["succeeded"], 0)


@pytest.mark.parametrize(("value", "state"), [("two", "succeeded"), ("three", "held")])
def test_a_git_step_on_a_cluster_takes_only_its_own_value(estate, value, state):
    estate.make(a=IN_A_CLASS).change("Cluster", "a", {"metadata": {"labels": FLUX}})
    estate.start(NEW_VARIABLE)
    assert states(estate.play()) == ["awaiting_commit"]
    give_variable(estate, "a", value)
    assert states(estate.play()) == [state]


def test_a_read_only_dashboard_rolls_a_step_back_through_git_and_repeats_it(estate, settings):
    settings.READ_ONLY = True
    estate.make(a=ON_A).change("MachineDeployment", "a-web", {"metadata": {"labels": FLUX}})
    estate.start(A_TO_B)
    estate.work()
    give_image(estate, "a", B)
    halt_on_its_deadline(estate)
    press_roll_back(estate, via="git")
    (manifest,) = yaml.safe_load_all(estate.operator.get("/api/v1/changes.yaml?due=true").text)
    estate.change(manifest["kind"], "a-web", {"spec": manifest["spec"]})
    assert (states(estate.play()), pools(estate)) == (["rolled_back"], {"a": A})
    assert estate.control("repeat", step=1).status_code == 200
    assert (states(estate.play()), estate.proxy.attempts) == (["awaiting_commit"], 0)


def test_a_variable_that_is_no_longer_listed_holds_its_step(estate, settings):
    estate.make(a=IN_A_CLASS).start(NEW_VARIABLE)
    unchecked = preview(estate.operator, {"set": {"variables": {"workerImage": {"one": "three"}}}})
    settings.CLUSTER_VARIABLES = []
    assert states(estate.play()) == ["held"]
    assert not checked(estate.operator, unchecked)["allowed"]


def test_new_bounds_complete_the_campaign_and_a_second_one_can_extend_them(estate):
    annotate(estate.make(a={}, b={}), "a", BOUNDS)
    for hours in (1, 2):
        estate.start({"bounds": {"max": 9, "until": in_hours(hours)}})
        shown = estate.play()
        assert (shown["state"], shown["code"], states(shown)) == ("succeeded", "", ["succeeded"])
    assert pools(estate, "max") == {"a": 9, "b": None}


@pytest.mark.parametrize("for_a_time", [False, True])
def test_bounds_are_rolled_back_after_a_fault_has_halted_the_campaign(estate, for_a_time):
    annotate(estate.make(a={}), "a", BOUNDS)
    until = {"until": in_hours(2)} if for_a_time else {}
    if for_a_time:  # Bounds that were themselves set for a time must not stay for good.
        estate.start({"bounds": {"max": 7, "until": in_hours(1)}})
        estate.play()
    estate.start({"bounds": {"min": 2, "max": 9, **until}}, [{"selector": "", "soak_seconds": 600}])
    assert estate.play()["code"] == "soak"
    annotate(estate, "a", {OUT_OF_QUOTA: "No vCPUs left"})
    estate.change("MachineDeployment", "a-web", {"spec": {"replicas": 3}})
    assert estate.play()["code"] == "new-problem"
    press_roll_back(estate)
    assert states(estate.refresh().work()) == ["rolled_back"]
    assert (pools(estate, "min"), pools(estate, "max")) == ({"a": 1}, {"a": 5})


def test_a_bound_that_the_mirror_has_not_seen_change_is_not_overwritten(estate):
    annotate(estate.make(a={}), "a", BOUNDS)
    estate.start({"bounds": {"max": 9}})
    changed = {"metadata": {"annotations": {AUTOSCALER_MAX: "20"}}}
    estate.server.patch("MachineDeployment", estate.namespace, "a-web", changed)
    assert estate.work()["cause"].endswith("Someone changed its maximum from 5 to 20 after the preview.")


@pytest.mark.parametrize("lapsed", [True, False])
def test_old_bounds_are_a_rollback_only_before_their_time(estate, lapsed):
    estate.make(a={}, b={})
    for cluster in "ab":
        annotate(estate, cluster, BOUNDS)
    waves = [{"selector": "", "canary": 1, "soak_seconds": 600}]
    estate.start({"bounds": {"max": 9, "until": in_hours(1)}}, waves)
    assert estate.play()["code"] == "soak"
    if lapsed:
        CampaignStep.objects.update(params={"max": 9, "until": in_hours(-1)})
        Campaign.objects.update(soak_until=timezone.now())
    annotate(estate, "a", BOUNDS)
    shown = estate.work()
    assert states(shown) == (["succeeded", "skipped"] if lapsed else ["rolled_back", "pending"])

"""A step whose upgrade was undone says so, and is repeated only when a person chooses that."""

from datetime import timedelta

import pytest
from django.utils import timezone

from pools.actions.models import Action
from pools.campaigns.models import CampaignStep
from pools.notifications.models import Delivery
from tests.support.campaigning import FLUX, NEW, OLD, WORKERS, only_workers, states
from tests.support.pages import text_of


def at(version):
    return {"spec": {"template": {"spec": {"version": version}}}}


def first_step(estate, state):
    """Two pools, one at a time. The first has been written, and is in that state."""
    only_workers(estate.make(a={}, b={}), "a", "b")
    estate.start(waves=[WORKERS[0] | {"canary": 1, "soak_seconds": 600 * (state == "succeeded")}])
    estate.work()
    if state == "failed":
        Action.objects.update(deadline=timezone.now() - timedelta(days=1))
    shown = estate.play() if state == "succeeded" else estate.refresh().work()
    assert states(shown) == [state, "pending"]


@pytest.mark.parametrize("verb", ["resume", "skip"])
@pytest.mark.parametrize("state", ["running", "failed", "succeeded"])
def test_neither_resume_nor_skip_repeats_it_or_calls_it_a_success(estate, settings, state, verb):
    settings.WEBHOOK_URL = "http://127.0.0.1:1/"
    first_step(estate, state)
    estate.change("MachineDeployment", "a-web", at(OLD))
    shown = estate.work()
    assert (shown["state"], shown["code"], states(shown)) == ("halted", "undone", ["rolled_back", "pending"])
    assert Delivery.objects.filter(event="campaign.halted").count() == 1

    assert estate.control(verb).status_code == 200
    shown = estate.play()
    assert (states(shown)[0], estate.version_of("a-web")) == ("rolled_back", OLD)
    assert shown["steps"][0]["message"] == f"Its upgrade to {NEW} was rolled back: it is set to {OLD}."
    assert shown["code"] == ("soak" if state == "succeeded" else "some-skipped")
    assert "1 rolled back" in text_of(estate.operator.get(f"/campaigns/{estate.id}"))


@pytest.mark.parametrize("mirrored_yet", [True, False])
def test_resuming_before_the_worker_has_noticed_does_not_repeat_it(estate, mirrored_yet):
    first_step(estate, "failed")
    estate.server.patch("MachineDeployment", estate.namespace, "a-web", at(OLD))
    if mirrored_yet:
        estate.refresh()
    assert states(estate.control("resume").json())[0] == ("rolled_back" if mirrored_yet else "pending")
    estate.work()
    assert (states(estate.play())[0], estate.version_of("a-web")) == ("rolled_back", OLD)


def test_our_own_rollback_is_noticed(estate):
    first_step(estate, "succeeded")
    target = {"management": "local", "namespace": estate.namespace, "kind": "machinedeployment"}
    body = {"action": "rollback", "target": target | {"name": "a-web"}}
    plan = estate.operator.post("/api/v1/actions", body, "application/json").json()
    codes = [guard["code"] for guard in plan["guards"]]
    answers = {"reason": "Bad kernel", "confirm": plan["confirm"], "acknowledge": codes}
    reply = estate.operator.post(f"/api/v1/actions/{plan['id']}/confirm", answers, "application/json")
    assert reply.status_code == 200, reply.text
    assert states(estate.refresh().work()) == ["rolled_back", "pending"]


def test_a_mirror_that_is_behind_the_write_is_no_rollback(estate):
    only_workers(estate.make(a={}), "a")
    estate.start(waves=WORKERS)
    assert states(estate.work()) == states(estate.work()) == ["running"]
    assert CampaignStep.objects.get().arrived_at


def test_repeating_upgrades_it_again_from_wherever_it_was_put(estate):
    first_step(estate, "succeeded")
    assert estate.control("repeat", step=1).status_code == 409
    estate.change("MachineDeployment", "a-web", at("v1.33.2"))
    assert "repeat" in estate.work()["controls"]
    assert estate.control("repeat").status_code == 422
    assert estate.control("repeat", step=1).json()["state"] == "waiting"
    assert (estate.work()["code"], estate.version_of("a-web")) == ("still-rolling", "v1.33.2")
    shown = estate.play()
    assert (shown["code"], states(shown), estate.version_of("a-web")) == (
        "soak",
        ["succeeded", "pending"],
        NEW,
    )


def test_a_later_version_is_no_rollback(estate):
    first_step(estate, "succeeded")
    estate.change("MachineDeployment", "a-web", at("v1.33.10"))
    assert states(estate.play()) == ["succeeded", "pending"]


def test_a_revert_in_git_is_not_asked_for_again(estate):
    estate.make(shop={})
    estate.change("MachineDeployment", "shop-web", {"metadata": {"labels": FLUX | {"tier": "web"}}})
    estate.start(waves=WORKERS)
    assert states(estate.play()) == ["awaiting_commit"]
    estate.change("MachineDeployment", "shop-web", at(NEW))
    assert states(estate.work()) == ["running"]
    estate.change("MachineDeployment", "shop-web", at(OLD))
    assert states(estate.work()) == ["rolled_back"]
    estate.control("resume")
    assert NEW not in estate.operator.get(f"/api/v1/campaigns/{estate.id}/changes.yaml").text
    assert estate.play()["code"] == "some-skipped"


def test_a_topology_that_is_put_back_reads_rolled_back(estate):
    estate.make(shop={"topology": True}).start()
    estate.work()
    estate.change("Cluster", "shop", {"spec": {"topology": {"version": OLD}}})
    assert states(estate.work()) == ["rolled_back"]
    estate.control("resume")
    assert estate.play()["code"] == "some-skipped"
    assert estate.server.get("Cluster", estate.namespace, "shop")["spec"]["topology"]["version"] == OLD


def test_pools_do_not_pass_a_control_plane_that_was_rolled_back_until_it_is_repeated(estate):
    estate.make(shop={}).start(waves=[{"selector": "", "soak_seconds": 600}])
    estate.work()
    estate.change("KubeadmControlPlane", "shop-control-plane", {"spec": {"version": OLD}})
    estate.work()
    estate.control("resume")
    assert (states(estate.play()), estate.version_of("shop-web")) == (["rolled_back", "skipped"], OLD)
    estate.control("repeat", step=1)
    assert states(estate.play()) == ["succeeded", "succeeded"]


def test_a_template_that_is_put_back_counts_although_the_version_stays(estate):
    only_workers(estate.make(a={}), "a")
    pool = estate.server.get("MachineDeployment", estate.namespace, "a-web")
    ref = pool["spec"]["template"]["spec"]["infrastructureRef"]
    old = estate.server.get(ref["kind"], estate.namespace, ref["name"])
    estate.server.create(old | {"metadata": {"name": "newer", "namespace": estate.namespace}})
    estate.start({"versions": [NEW], "templates": {ref["name"]: "newer"}}, waves=WORKERS)
    assert states(estate.work()) == states(estate.refresh().work()) == ["running"]
    estate.change("MachineDeployment", "a-web", {"spec": {"template": {"spec": {"infrastructureRef": ref}}}})
    (step,) = estate.work()["steps"]
    assert (step["state"], f"template is {ref['name']} again" in step["message"]) == ("rolled_back", True)

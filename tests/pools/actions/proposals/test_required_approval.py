"""REQUIRE_APPROVAL, for single changes, on a real API server."""

import pytest

from tests.support.acting import code
from tests.support.people import bearer

PROD = {"metadata": {"labels": {"env": "prod"}}}
FLUX = {"kustomize.toolkit.fluxcd.io/name": "shop", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}


@pytest.fixture(autouse=True)
def rule(settings):
    settings.REQUIRE_APPROVAL = "env=prod"


def label_cluster(scene):
    scene.server.patch("Cluster", scene.namespace, "shop", PROD)


def test_an_admins_change_needs_a_second_person_and_scaling_up_does_not(scene, omar):
    label_cluster(scene.deployment())
    scene.change({"metadata": {"labels": {"env": "test"}}})
    admin = bearer("admin", may_approve=True)
    plan = scene.ask("scale", replicas=3, headers=admin).json()
    assert (plan["allowed"], plan["may_propose"], plan["guards"][0]["code"]) == (
        False,
        True,
        "approval-required",
    )
    assert code(scene.confirm(plan, admin)) == (403, "approval_required")
    assert scene.post(f"/{plan['id']}/propose", {"reason": "Idle"}, admin).status_code == 200
    assert code(scene.approve(plan, admin)) == (403, "own_proposal")
    assert scene.proxy.attempts == 0

    assert scene.approve(plan, omar).status_code == 200
    assert scene.finish(plan).state == "succeeded"
    scene.do("scale", replicas=5)


@pytest.mark.parametrize("label", [label_cluster, lambda scene: scene.change(PROD)])
def test_labels_that_came_after_the_preview_count(scene, label):
    plan = scene.deployment().plan("scale", replicas=3)
    label(scene)
    assert code(scene.confirm(plan)) == (403, "approval_required")
    assert scene.proxy.attempts == 0


def test_a_change_through_git_needs_it_too_and_keeps_its_way(scene, omar, settings):
    settings.READ_ONLY = True
    scene.deployment().change({"metadata": {"labels": FLUX}})
    plan = scene.plan("scale", replicas=3)
    label_cluster(scene)
    assert code(scene.confirm(plan, via="git")) == (403, "approval_required")
    assert code(scene.post(f"/{plan['id']}/propose", {"reason": "Idle"})) == (403, "read_only")
    assert scene.post(f"/{plan['id']}/propose", {"reason": "Idle", "via": "git"}).json()["via"] == "git"

    assert scene.approve(plan, omar, via="cluster").status_code == 422
    assert scene.approve(plan, omar, acknowledge=[]).json()["state"] == "awaiting_commit"
    assert (scene.work(plan).commit_hold, scene.proxy.methods) == ("", {"GET"})


def test_a_change_for_git_is_checked_again_under_its_approvers_role(scene, dana, omar):
    scene.deployment().change({"metadata": {"labels": FLUX}})
    plan = scene.propose("scale", replicas=5, via="git", headers=dana)
    assert plan["guards"] == []  # Nothing warns that Git would undo it.
    assert scene.approve(plan, omar).status_code == 200
    assert (scene.work(plan).state, scene.logged(plan).commit_hold) == ("awaiting_commit", "")


def test_on_call_is_told_why_a_ready_machine_needs_approval(scene):
    label_cluster(scene.deployment())
    guard = scene.ask("replace", scene.machines()[0], headers=bearer("on-call")).json()["guards"][0]
    assert (guard["code"], "one machine that is not ready" in guard["message"]) == ("approval-required", True)

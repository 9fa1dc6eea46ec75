"""Proof that each check on images and bounds can fail. Odd seeds play these acts among faults."""

from datetime import timedelta

import pytest
from django.utils import timezone
from msgspec.structs import replace

from capi_dashboard.demo.controllers import auto_scaling_group
from capi_dashboard.demo.objects import name, take
from pools.actions import returns
from pools.actions.models import ScheduledReturn
from pools.actions.planning import sending, template_copies
from pools.actions.planning.actions import change_hardware, restore_bounds, rollback_values
from pools.actions.planning.guards import capacity
from tests.simulation.acting.api_server import Crash
from tests.simulation.acting.change_checks import BAD_COPY, BAD_RETURN, BYSTANDER
from tests.simulation.acting.changers import Changers
from tests.simulation.acting.checks import FEWEST_READY, UNTRUE
from tests.simulation.acting.fleet import AMIS, CONTAINERS, GALLERY, RELEASES
from tests.simulation.clock import MINUTE, date_of

pytestmark = [pytest.mark.slow, pytest.mark.django_db]


@pytest.fixture
def of_changes():
    return True


def until(minutes):
    return date_of(minutes * MINUTE).isoformat()


@pytest.mark.parametrize(
    ("pool", "params"),
    [
        ("training-gpu", {"instance_type": "c7i.large"}),
        ("training-tiles", {"image": AMIS[1]}),
        ("shop-api", {"image": GALLERY[1]}),
        ("billing-nodes", {"image": RELEASES[1]}),
        ("blog-web", {"image": CONTAINERS[1]}),
        ("blog-web", {"whole_cluster": True, "variables": {"controlPlaneImage": CONTAINERS[1]}}),
    ],
)
def test_it_fails_if_a_change_succeeds_once_it_is_written(played, succeed_at_once, pool, params):
    succeed_at_once()

    (failure,) = played(lambda scene: scene.act(1, "change", **params), pool).failures

    assert (failure.check, " runs Hardware(" in failure.text) == (UNTRUE, True), failure.text


def test_it_fails_if_a_preview_expects_a_refresh_to_know_of_a_dead_node(only_failure):
    def script(scene):
        fleet = scene.stage.fleet
        last = auto_scaling_group.find(fleet.infra_pool(scene.pool)).running[-1]
        (machine,) = (m for m in fleet.machines(scene.pool) if m["spec"]["providerID"] == last.provider_id)
        scene.at(1, scene.faults._kill, scene.pool, name(machine))
        scene.act(3, "change", image=AMIS[1])

    failure = only_failure(script, "training-batch", capacity, "_unknown_to_refresh", lambda *_: 0)

    assert (failure.check, "said 1, and 0 are ready" in failure.text) == (FEWEST_READY, True)


def test_it_fails_if_the_shared_template_is_edited_in_place(played, monkeypatch):
    def script(scene):
        scene.act(1, "change", image=AMIS[1])

    def in_place(situation, version=""):
        edits = change_hardware._edits(situation)
        return (situation.patch(situation.records.infra, edits, "Set the image"),)

    assert not played(script, "training-gpu").failures
    monkeypatch.setattr(change_hardware, "writes_for", in_place)

    failures = played(script, "training-gpu").failures

    assert [each.pools for each in failures if each.check == BYSTANDER] == [("training-cpu",)]


def test_it_fails_if_the_copy_loses_a_field_that_is_never_shown(only_failure):
    def lossy(write, original, sound=template_copies.manifest_of):
        manifest = sound(write, original)
        take(manifest, "spec.template.spec.additionalTags.password")
        return manifest

    def script(scene):
        scene.act(1, "change", image=AMIS[1])

    failure = only_failure(script, "training-gpu", sending, "manifest_of", lossy)

    assert (failure.check, "additionalTags/password" in failure.text) == (BAD_COPY, True)


def test_it_fails_if_a_second_attempt_after_a_crash_makes_another_copy(only_failure):
    def script(scene):
        scene.stage.write_faults = [(Crash, True), *[(None, True)] * 5]
        scene.at(0.9, scene.faults._stop_worker, 10 * MINUTE)  # By then it is too late to carry on.
        scene.act(1, "change", image=AMIS[1])
        scene.act(15, "change", image=AMIS[1])

    def by_the_time(pool, template, values, sound=template_copies.ref_of_copy):
        ref = sound(pool, template, values)
        return replace(ref, name=f"{ref.name}-{timezone.now().minute // 15}")

    failure = only_failure(script, "training-gpu", template_copies, "ref_of_copy", by_the_time)

    assert (failure.check, "a second copy" in failure.text) == (BAD_COPY, True)


def test_it_fails_if_a_rollback_leads_to_other_hardware(played, monkeypatch):
    def script(scene):
        scene.act(1, "change", image=AMIS[1])
        scene.act(20, "rollback")

    def elsewhere(situation, previous, sound=rollback_values.restoring):
        return sound(
            situation,
            replace(previous, machine=previous.machine | {"spec.awsLaunchTemplate.ami.id": AMIS[2]}),
        )

    sound = played(script, "training-batch")
    assert ([each.state for each in sound.stage.deeds], sound.failures) == (["succeeded"] * 2, [])
    monkeypatch.setattr(rollback_values, "restoring", elsewhere)

    (failure,) = played(script, "training-batch").failures

    assert (failure.check, failure.text.startswith("The rollback")) == (UNTRUE, True)


def test_it_fails_if_a_campaign_succeeds_with_the_old_image_running(played, succeed_at_once):
    def script(scene):
        scene.at(1, scene.campaigners.start, {"set": {"image": {CONTAINERS[0]: CONTAINERS[1]}}})

    sound = played(script, "edge-cache")
    assert (sound.stage.runs[0].shown["state"], sound.failures) == ("succeeded", [])
    succeed_at_once()

    assert any(each.text.startswith("A campaign succeeded") for each in played(script, "edge-cache").failures)


@pytest.mark.parametrize(("shift", "text"), [(-5, "return early"), (60, "were due back")])
def test_it_fails_if_bounds_return_at_another_time(only_failure, shift, text):
    def script(scene):
        scene.act(1, "set-bounds", min=2, max=9, until=until(10))
        scene.at(3, scene.faults.restart)

    def shifted(action):
        if planned := action.plan.returns:
            ScheduledReturn.objects.create(
                action=action, at=planned.at, due=planned.at + timedelta(minutes=shift)
            )

    failure = only_failure(script, "edge-cache", returns, "schedule", shifted)

    assert (failure.check, text in failure.text) == (BAD_RETURN, True)


@pytest.mark.parametrize("pool", ["edge-cache", "blog-queue", "billing-nodes"])
def test_it_fails_if_bounds_return_over_a_newer_edit(only_failure, pool):
    def script(scene):
        scene.act(1, "set-bounds", min=2, max=9, until=until(10))
        scene.at(5, Changers(scene.stage, scene.faults, scene.operators).edit_bounds, scene.pool)

    failure = only_failure(script, pool, restore_bounds, "_overtaken", lambda *_: "")

    assert (failure.check, failure.text) == (BAD_RETURN, "The bounds return over a newer edit")

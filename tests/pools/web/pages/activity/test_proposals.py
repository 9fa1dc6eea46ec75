"""The dialogs and pages of a proposal, on a real API server."""

from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from pools.actions.models import Action
from tests.support.people import signed_in
from topology.records.keys import FREEZE

DIALOG = {"HX-Request": "true"}


@pytest.fixture
def dana(scene):
    return signed_in("requester", name="dana")


@pytest.fixture
def omar(scene):
    return signed_in("operator", name="omar")


def post(client, action, verb, **typed):
    return client.post(f"/actions/{action.id}/{verb}", typed, headers=DIALOG)


def preview(scene, client, replicas):
    where = {
        "management": "local",
        "namespace": scene.namespace,
        "kind": scene.kind.lower(),
        "name": scene.name,
    }
    return client.post(
        "/actions/new", {"action": "scale", "param-replicas": replicas, **where}, headers=DIALOG
    )


def proposed(scene, client, replicas, reason="For the sale"):
    action = preview(scene, client, replicas).context["action"]
    for _ in range(2):  # A second click is shown the outcome, not an error.
        assert post(client, action, "propose", reason=reason)["X-Dialog-Step"] == "outcome"
    return action


def test_the_dialog_proposes_and_says_why(scene, dana):
    shown = preview(scene.deployment(), dana, 2).text
    assert "Propose scale" in shown
    assert "This needs the operator role" in shown
    assert "Lower replicas from 4 to 2" in shown
    assert 'name="confirm" value="" data-expects' not in shown


def test_a_confirmation_that_has_come_to_need_approval_offers_to_propose(scene, omar, settings):
    action = preview(scene.deployment(), omar, 3).context["action"]
    settings.REQUIRE_APPROVAL = "!absent"
    again = post(omar, action, "confirm", reason="Idle", confirm=scene.name)
    assert "Propose scale" in again.text
    assert 'value="Idle"' in again.text
    assert scene.proxy.attempts == 0


def test_each_reader_gets_only_their_own_controls(scene, dana, omar):
    action = proposed(scene.deployment(), omar, 5, "<b>Soon</b>")
    readers = (omar, signed_in("operator"), signed_in("on-call"), dana, signed_in("viewer"))
    pages = [each.get(action.get_absolute_url()).text for each in readers]
    assert [">Withdraw<" in each for each in pages] == [True, False, False, False, False]
    assert ["Review and approve" in each for each in pages] == [False, True, True, False, False]
    assert "&lt;b&gt;Soon" in dana.get("/activity").text.partition('id="log"')[0]
    assert 'id="waiting"' not in signed_in("admin", "local/elsewhere").get("/activity").text
    assert 'id="waiting"' not in dana.get("/activity?selector=absent").text


def test_an_old_tab_is_shown_the_new_plan_first(scene, dana, omar):
    action = proposed(scene.deployment(3), dana, 5)
    old = post(omar, action, "review").context["digest"]
    scene.change({"spec": {"replicas": 8}})
    scene.controllers.settle()
    assert "This differs from what dana asked for" in post(omar, action, "review").text

    for _ in range(2):
        again = post(omar, action, "approve", seen=old, confirm=scene.name, reason="Fine")
        assert (again.status_code, again["X-Dialog-Step"], scene.replicas) == (409, "review", 8)
    assert "It would now delete machines" in again.text
    assert 'value="Fine"' in again.text
    answers = {"seen": again.context["digest"], "acknowledge": again.context["codes"]}
    assert post(omar, action, "approve", confirm="typo", **answers).context["at_fault"] == "confirm"
    for _ in range(2):
        assert post(omar, action, "approve", confirm=scene.name, **answers)["X-Dialog-Step"] == "outcome"
    assert (scene.replicas, scene.proxy.attempts) == (5, 1)


def test_a_blocked_review_says_why_to_both(scene, dana, omar):
    action = proposed(scene.deployment(), dana, 3)
    scene.annotate(FREEZE, "Audit week")
    shown = post(omar, action, "review").text
    assert "Audit week" in shown
    assert "Approve scale" not in shown
    assert "Audit week" in dana.get(action.get_absolute_url()).text


def test_rejecting_twice_is_once_and_the_loser_of_a_race_is_told(scene, dana, omar):
    action = proposed(scene.deployment(), dana, 5)
    seen = post(omar, action, "review").context["digest"]
    for _ in range(2):
        assert omar.post(f"/actions/{action.id}/reject", {"reason": "No quota"}).status_code == 302
    late = dana.post(f"/actions/{action.id}/withdraw")
    assert (late.status_code, "Rejected by omar: No quota" in late.text) == (409, True)
    assert "Rejected by omar" in post(omar, action, "approve", seen=seen).text
    assert (action.timeline.filter(code="rejected").count(), scene.replicas) == (1, 4)


def test_an_overdue_proposal_reads_as_expired_with_no_worker(scene, dana, omar):
    action = proposed(scene.deployment(), dana, 5)
    Action.objects.update(proposed_until=timezone.now() - timedelta(seconds=1))
    page = omar.get(action.get_absolute_url()).text
    assert "Nobody approved it in time" in page
    assert "Review and approve" not in page
    assert 'id="waiting"' not in omar.get("/activity").text


def test_other_pages_show_an_approver_that_something_waits(scene, dana, omar, mirrored):
    def marked(reader, page="rollouts"):
        return "1 waiting for approval" in reader.get(reverse(page)).text

    action = proposed(scene.deployment(), dana, 5)
    elsewhere = signed_in("admin", "local/elsewhere")
    assert [marked(each) for each in (omar, dana, elsewhere)] == [True, False, False]
    assert not marked(omar, "activity")
    omar.post(f"/actions/{action.id}/reject", {"reason": "No quota"})
    assert not marked(omar)

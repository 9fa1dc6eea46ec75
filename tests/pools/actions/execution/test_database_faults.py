"""The database fails at each statement of a confirmation. No reply or log denies a write that was made."""

import re
from datetime import timedelta
from itertools import takewhile

import pytest
from django.test import Client
from django.utils import timezone

from pools.actions.models import Action, Step
from tests.support.database_faults import failing_database
from tests.support.pages import text_of
from tests.support.people import signed_in

pytestmark = pytest.mark.postgres

DENIAL = re.compile(r"nothing was written|not started|no (new )?action", re.IGNORECASE)


@pytest.fixture(autouse=True)
def _redis(settings, redis_url):
    settings.REDIS_URL = redis_url


def answers_to(plan):
    return {"reason": "Load", "acknowledge": [guard["code"] for guard in plan["guards"]]}


def by_api(scene, replicas):
    plan = scene.plan("scale", replicas=replicas)
    script, answers = Client(headers=scene.headers, raise_request_exception=False), answers_to(plan)
    return plan, lambda: script.post(f"/api/v1/actions/{plan['id']}/confirm", answers, "application/json")


def by_dialog(scene, replicas):
    person = signed_in("operator", raise_request_exception=False)
    target = {"kind": scene.kind, "name": scene.name}
    target |= {"management": "local", "namespace": scene.namespace}
    asked = {"action": "scale", "target": target, "params": {"replicas": replicas}}
    plan = person.post("/api/v1/actions", asked, "application/json").json()
    answers = answers_to(plan)
    return plan, lambda: person.post(
        f"/actions/{plan['id']}/confirm", answers, headers={"HX-Request": "true"}
    )


@pytest.mark.parametrize("lost", [False, True], ids=["read-only", "lost"])
@pytest.mark.parametrize("way", [by_api, by_dialog])
def test_wherever_it_fails_the_replies_and_the_log_are_true(scene, way, lost):
    scene.deployment(1)
    seen, statement = set(), 0
    while True:
        wanted = scene.replicas + 1
        plan, confirm = way(scene, wanted)
        with failing_database(lambda number, first=statement: number >= first, lost=lost) as met:
            first = confirm()
            if not met:
                break
            second = confirm()
        written = scene.replicas == wanted
        seen.add(written)
        for reply in (first, second):
            assert reply.status_code in (200, 202, 409, 503), (statement, reply.text)
            assert not (written and DENIAL.search(reply.text)), (statement, reply.text)
            assert not (written and reply.status_code == 503) or "may have been made" in reply.text

        action = scene.work(plan)
        assert (scene.replicas == wanted) == written, statement
        assert scene.timeline(plan).count("wrote") == written, statement
        assert action.state in (("verifying",) if written else ("planned", "failed")), statement
        assert not action.lock
        Action.objects.all().delete()
        # Turning read-only at a read is the same as at the next write.
        statement += 1 if lost else 1 + len(list(takewhile(lambda sql: sql.startswith("SELECT"), met)))
    assert seen == {False, True}


def fail_after_first_write(scene, plan):
    with failing_database(lambda _: scene.proxy.landed):
        return scene.confirm(plan)


def test_an_action_that_cannot_be_logged_is_not_started(scene):
    plan = scene.deployment().plan("scale", replicas=5)
    with failing_database():
        refused = scene.confirm(plan)
    assert (refused.status_code, refused.json()["error"]["code"]) == (503, "unavailable")
    assert "read-only" in refused.text and "was not started" in refused.text
    assert scene.replicas == 4
    assert scene.confirm(plan).status_code == 200


def test_a_write_that_cannot_be_recorded_is_held_up_and_then_logged_with_its_own_time(scene):
    plan = scene.deployment().plan("scale", replicas=5)
    reply = fail_after_first_write(scene, plan)
    assert (reply.status_code, reply.json()["held_up"], scene.replicas) == (202, True, 5)
    page = text_of(Client(headers=scene.headers).get(f"/actions/{plan['id']}"))
    assert "Held up" in page and "may have been made" in page and not DENIAL.search(page)

    sent = timezone.now() - timedelta(hours=2)
    Step.objects.update(at=sent)
    scene.age(plan, "at")
    action = scene.finish(plan)
    assert (action.state, action.written_at, len(scene.proxy.landed)) == ("succeeded", sent, 1)
    assert "recorded later" in action.timeline.get(code="wrote").message


def test_a_removal_that_was_cut_short_is_finished(scene):
    before = scene.deployment().machines()
    plan = scene.plan("remove", before[-1])
    assert fail_after_first_write(scene, plan).status_code == 202
    assert (scene.replicas, scene.marked()) == (4, before[-1:])
    assert scene.finish(plan).state == "succeeded"
    assert scene.machines() == before[:-1]


def test_a_write_whose_object_went_meanwhile_is_not_denied(scene):
    machine = scene.deployment().machines()[-1]
    plan = scene.plan("mark", machine)
    fail_after_first_write(scene, plan)
    scene.change({"spec": {"replicas": 3}})
    scene.controllers.settle()
    assert machine not in scene.machines()

    action = scene.finish(plan)
    assert action.state == "diverged"
    assert "may have been written" in action.outcome and not DENIAL.search(action.outcome)

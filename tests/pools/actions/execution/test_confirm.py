import contextlib

import pytest
from django.db import DatabaseError, connection

from capi_dashboard.demo import keys
from pools.access.models import Token
from pools.actions.models import Action, Entry
from tests.support.acting import at_once, code
from tests.support.people import bearer
from tests.support.waiting import wait_for

pytestmark = pytest.mark.postgres


def test_each_mistake_is_refused_and_logged_and_leaves_the_plan_usable(scene):
    scene.deployment().annotate(keys.AUTOSCALER_MIN, "1")
    scene.annotate(keys.AUTOSCALER_MAX, "9")
    victim, sibling, *_ = scene.machines()
    plan = scene.plan("remove", victim)
    slips = [
        ({"reason": " "}, "reason_required"),
        ({"reason": "x" * 1001}, "reason_required"),
        ({"reason": "a\0b"}, "reason_required"),
        ({"confirm": ""}, "name_mismatch"),
        ({"confirm": sibling}, "name_mismatch"),
        ({"acknowledge": ["something-else"]}, "unacknowledged"),
    ]
    for answers, expected in slips:
        assert code(scene.confirm(plan, **answers)) == (422, expected)
    assert scene.proxy.attempts == 0
    assert [action.state for action in Action.objects.logged()] == ["refused"]
    assert scene.timeline(plan) == ["refused"] * len(slips)

    assert scene.confirm(plan).json()["state"] == "verifying"


def test_only_the_author_can_confirm(scene):
    plan = scene.deployment().plan("scale", replicas=5)
    assert code(scene.confirm(plan, bearer("admin", name="other"))) == (403, "not_author")
    assert Entry.objects.get().by == "other (token)"
    assert scene.confirm(plan, bearer("admin", "local/elsewhere")).status_code == 404
    assert scene.replicas == 4


def test_a_plan_expires(scene):
    plan = scene.deployment().plan("scale", replicas=5)
    scene.age(plan, "planned_at")
    assert code(scene.confirm(plan)) == (409, "expired")
    assert scene.replicas == 4


def test_the_role_is_checked_at_planning_and_again_at_confirming(scene):
    scene.deployment()
    assert scene.ask("scale", replicas=5, headers=bearer("viewer")).status_code == 403
    on_call = bearer("on-call")
    assert scene.ask("scale", replicas=5, headers=on_call).json()["allowed"]
    down = scene.ask("scale", replicas=3, headers=on_call).json()
    assert (down["allowed"], down["guards"][0]["code"], down["may_propose"]) == (False, "role", True)
    assert code(scene.confirm(down, on_call)) == (403, "forbidden")

    plan = scene.plan("scale", replicas=3)
    Token.objects.filter(name="deploys").update(role="on-call")
    assert code(scene.confirm(plan)) == (403, "forbidden")
    assert scene.proxy.attempts == 0


def test_read_only_blocks_new_plans_and_those_made_before(scene, settings):
    plan = scene.deployment().plan("scale", replicas=5)
    settings.READ_ONLY = True
    assert not scene.ask("scale", replicas=5).json()["allowed"]
    assert code(scene.confirm(plan)) == (403, "read_only")
    assert scene.proxy.attempts == 0


def test_a_double_click_and_a_replay_write_once(scene):
    plan = scene.deployment().plan("remove", scene.machines()[1])
    responses = at_once(*[lambda: scene.confirm(plan)] * 4)
    assert sorted(response.status_code for response in responses) == [200, 409, 409, 409]
    assert scene.finish(plan).state == "succeeded"

    assert code(scene.confirm(plan)) == (409, "already_confirmed")
    assert (scene.replicas, len(scene.proxy.landed)) == (3, 2)
    assert scene.logged(plan).state == "succeeded"
    assert scene.timeline(plan).count("refused") == 4


def test_of_two_people_removing_at_once_one_succeeds(scene):
    before, other = scene.deployment().machines(), bearer("operator")
    plans = [scene.plan("remove", before[1]), scene.plan("remove", before[2], headers=other)]
    responses = at_once(lambda: scene.confirm(plans[0]), lambda: scene.confirm(plans[1], other))
    statuses = [response.status_code for response in responses]
    assert sorted(statuses) == [200, 409]
    winner = plans[statuses.index(200)]
    assert scene.finish(winner).state == "succeeded"
    assert (scene.replicas, scene.marked()) == (3, [])
    assert set(before) - set(scene.machines()) == set(winner["removes"])


def test_the_pool_is_locked_while_writing_but_not_while_verifying(scene):
    first, second, *_ = scene.deployment().machines()
    remove, replace = scene.plan("remove", first), scene.plan("replace", second)
    meanwhile = []
    scene.proxy.before(2, lambda: meanwhile.extend(at_once(lambda: scene.confirm(replace))))
    assert scene.confirm(remove).json()["state"] == "verifying"
    assert code(meanwhile[0]) == (409, "busy")
    assert scene.deleting() == []

    scene.do("replace", second)
    assert scene.deleting() == [second]


def test_scaling_up_is_not_held_back_by_the_lock(scene):
    remove, up = scene.deployment().plan("remove", scene.machines()[0]), scene.plan("scale", replicas=6)
    meanwhile = []
    scene.proxy.before(1, lambda: meanwhile.extend(at_once(lambda: scene.confirm(up))))
    assert code(scene.confirm(remove)) == (409, "write_failed")
    assert meanwhile[0].status_code == 200
    assert (scene.replicas, scene.marked()) == (6, [])


@pytest.mark.parametrize("table", ["actions_step", "actions_entry"])
def test_nothing_is_written_if_the_log_cannot_be(scene, table):
    plan = scene.deployment().plan("remove", scene.machines()[0])
    with connection.cursor() as cursor:
        cursor.execute(f"ALTER TABLE {table} RENAME TO out_of_reach")
    try:
        # One database's error is answered with 503, and the other's is raised by the test client.
        with contextlib.suppress(DatabaseError):
            assert scene.confirm(plan).status_code == 503
    finally:
        with connection.cursor() as cursor:
            cursor.execute(f"ALTER TABLE out_of_reach RENAME TO {table}")
    assert scene.proxy.attempts == 0
    assert (scene.logged(plan).state, scene.logged(plan).lock) == ("planned", None)
    assert scene.confirm(plan).status_code == 200


def test_writes_go_out_as_the_person_when_impersonating(scene, settings):
    settings.IMPERSONATE = True
    scene.deployment()
    refused = scene.ask("scale", replicas=5).json()
    assert not refused["allowed"]
    assert "capi-dashboard:token:deploys" in refused["guards"][0]["message"]

    rules = [
        {"apiGroups": ["cluster.x-k8s.io"], "resources": ["machinedeployments"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
    ]
    scene.server.user("capi-dashboard:token:deploys", rules, scene.namespace)
    wait_for(lambda: scene.ask("scale", replicas=5).json()["allowed"])
    plan = scene.do("scale", replicas=5)
    assert scene.replicas == 5
    assert scene.logged(plan).acts_as == ["capi-dashboard:token:deploys"]
    assert not scene.ask("replace", scene.machines()[0]).json()["allowed"]

"""Whatever goes wrong, the cluster ends as a preview described it, or as it was."""

import pytest
from django.db import connection

from capi_dashboard.demo import keys
from pools.notifications.models import Delivery
from tests.support.proxy import THROTTLED, denying_webhook
from topology.records.keys import ACTION

pytestmark = pytest.mark.postgres


@pytest.fixture
def removal(scene):
    """A plan to remove the machine that a plain scale-down would take last."""
    scene.deployment()
    scene.before = scene.machines()
    scene.victim = scene.before[-1]
    return scene.plan("remove", scene.victim)


def assert_removed(scene, plan):
    assert scene.finish(plan).state == "succeeded"
    assert (scene.replicas, scene.machines()) == (3, scene.before[:-1])


def assert_untouched(scene, plan, state="failed"):
    action = scene.finish(plan)
    assert (action.state, action.lock) == (state, None)
    assert (scene.replicas, scene.machines(), scene.marked()) == (4, scene.before, [])


def lose_the_reply(send):
    send()


def lose_the_request(send):
    pass


def test_a_removal_leaves_its_id_our_field_manager_and_an_event_per_write(scene, removal):
    assert scene.confirm(removal).status_code == 200
    assert all("resourceVersion" in body["metadata"] for _, _, body in scene.proxy.landed)
    assert scene.pool["metadata"]["annotations"][ACTION] == removal["id"]
    assert all("fieldManager=capi-dashboard" in path for _, path, _ in scene.proxy.landed)
    events = scene.server.list("Event", scene.namespace)
    assert {event["involvedObject"]["name"] for event in events} == {scene.victim, scene.name}
    assert all(event["message"].endswith("By deploys (token): Disk errors") for event in events)
    assert_removed(scene, removal)
    assert scene.timeline(removal) == ["confirmed", "wrote", "wrote", "verifying", "succeeded"]


def test_the_autoscaler_changing_replicas_after_the_preview_is_a_conflict(scene, removal):
    scene.change({"spec": {"replicas": 5}})
    response = scene.confirm(removal)
    assert (response.status_code, response.json()["error"]["code"]) == (409, "plan_changed")
    assert (scene.proxy.attempts, scene.logged(removal).state) == (0, "refused")

    scene.change({"spec": {"replicas": 4}})
    assert scene.confirm(removal).json()["error"]["code"] == "already_confirmed"


def test_the_autoscalers_decrement_between_the_writes_is_not_taken_for_ours(scene, removal):
    scene.proxy.faults[2] = lambda send: scene.change({"spec": {"replicas": 3}})
    assert scene.confirm(removal).status_code == 409
    assert (scene.replicas, scene.marked(), scene.logged(removal).state) == (3, [], "failed")


@pytest.mark.parametrize("moment", ["after the preview", "after the last read"])
def test_a_namesake_is_not_deleted(scene, moment):
    name = scene.deployment().machines()[0]
    plan = scene.plan("replace", name)

    def recreate():
        machine = scene.server.get("Machine", scene.namespace, name)
        scene.server.patch("Machine", scene.namespace, name, {"metadata": {"finalizers": None}})
        scene.server.delete("Machine", scene.namespace, name)
        del machine["metadata"]["resourceVersion"]
        machine["metadata"]["uid"] = "00000000-0000-4000-8000-000000000000"
        scene.server.load([machine])

    if moment == "after the preview":
        recreate()
    else:
        scene.proxy.before(1, recreate)
    assert scene.confirm(plan).json()["error"]["code"] == "plan_changed"
    assert name in scene.machines()
    assert scene.deleting() == []


@pytest.mark.parametrize("moment", ["after the preview", "after the last read"])
def test_a_reordered_topology_still_has_the_right_entry_scaled(scene, moment):
    plan = scene.topology(jobs=2, cache=1).plan("scale", replicas=3)

    def entries():
        return scene.server.get("Cluster", scene.namespace, "shop")["spec"]["topology"]["workers"][
            "machineDeployments"
        ]

    def reorder():
        topology = {"workers": {"machineDeployments": entries()[::-1]}}
        scene.server.patch("Cluster", scene.namespace, "shop", {"spec": {"topology": topology}})

    if moment == "after the preview":
        reorder()
    else:
        scene.proxy.before(1, reorder)
    assert scene.confirm(plan).status_code == 200
    assert [(entry["name"], entry["replicas"]) for entry in entries()] == [("cache", 1), ("jobs", 3)]


def test_conflicts_and_throttling_are_retried(scene, removal):
    scene.proxy.before(1, lambda: scene.annotate("example.com/churn", "1", scene.victim))
    scene.proxy.faults[3] = lambda send: THROTTLED
    scene.proxy.before(4, lambda: scene.annotate("example.com/churn", "1"))
    assert scene.confirm(removal).status_code == 200
    assert (scene.proxy.attempts, len(scene.proxy.landed)) == (5, 2)
    assert_removed(scene, removal)


@pytest.mark.parametrize("fault", ["conflict", "throttling"])
def test_the_mark_is_undone_after_five_retries(scene, removal, fault):
    for number in range(2, 8):
        if fault == "conflict":
            scene.proxy.before(number, lambda: scene.annotate("example.com/churn", str(scene.proxy.attempts)))
        else:
            scene.proxy.faults[number] = lambda send: THROTTLED
    assert "Gave up after 6 tries" in scene.confirm(removal).json()["error"]["message"]
    assert_untouched(scene, removal)


@pytest.mark.parametrize("number", [1, 2])
def test_a_write_that_rbac_forbids_leaves_nothing_behind(scene, removal, number, settings):
    settings.WEBHOOK_URL = "http://127.0.0.1:1/never-delivered"
    scene.proxy.faults[number] = lambda send: send(user="nobody")
    assert "forbidden" in scene.confirm(removal).json()["error"]["message"]
    assert_untouched(scene, removal)
    assert Delivery.objects.get().event == "action.failed"


def test_a_webhooks_denial_is_quoted_and_the_mark_undone(scene, removal):
    with denying_webhook(scene.server, scene.pool, "No scaling during the sale"):
        response = scene.confirm(removal)
        assert (response.status_code, scene.replicas, scene.marked()) == (409, 4, [])
    assert "No scaling during the sale" in response.json()["error"]["message"]
    assert scene.timeline(removal) == ["confirmed", "wrote", "stopped", "undone", "failed"]


@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize("fault", [lose_the_reply, lose_the_request])
def test_silence_is_settled_by_reading(scene, removal, number, fault):
    scene.proxy.faults[number] = fault
    assert scene.confirm(removal).status_code == 200
    assert len(scene.proxy.landed) == 2
    assert_removed(scene, removal)


def test_a_deletion_whose_reply_is_lost_is_not_sent_again(scene):
    name = scene.deployment().machines()[0]
    scene.proxy.faults[1] = lose_the_reply
    plan = scene.do("replace", name)
    assert (scene.proxy.attempts, scene.deleting()) == (1, [name])
    assert scene.finish(plan).state == "succeeded"


def test_a_decrement_that_arrives_after_its_mark_was_undone_does_nothing(scene, removal):
    delayed = []

    def delay(send):
        delayed.append(send)
        scene.annotate(keys.MARK, "", scene.before[0])  # So that the recheck gives up.

    scene.proxy.faults[2] = delay
    assert scene.confirm(removal).status_code == 409
    scene.annotate(keys.MARK, None, scene.before[0])
    assert delayed[0]()[0] == 409
    assert_untouched(scene, removal)


def test_an_unconfirmed_write_keeps_the_lock_until_the_worker_has_resolved_it(scene, removal):
    scene.proxy.faults[2] = lambda send: (send(), setattr(scene.proxy, "down", True))[1]
    assert scene.confirm(removal).status_code == 202
    waiting = scene.work(removal)
    assert (waiting.state, bool(waiting.lock)) == ("executing", True)

    scene.proxy.down = False
    assert_removed(scene, removal)
    assert len(scene.proxy.landed) == 2


def test_an_outage_past_the_deadline_says_what_to_check(scene, removal):
    scene.proxy.after(1, lambda: setattr(scene.proxy, "down", True))
    assert scene.confirm(removal).status_code == 409
    scene.age(removal, "deadline")
    action = scene.work(removal)
    assert (action.state, action.lock, scene.replicas) == ("diverged", None, 4)
    assert "Check by hand" in action.outcome and scene.victim in action.outcome


def test_an_unconfirmed_write_is_recognised_after_another_action_wrote_to_its_object(scene):
    scene.topology(jobs=2, cache=1)
    removal = scene.plan("remove", scene.machines()[-1])
    scene.proxy.faults[2] = lambda send: (send(), setattr(scene.proxy, "down", True))[1]
    assert scene.confirm(removal).status_code == 202
    scene.proxy.down = False
    scene.do("scale", pool=scene.generated("cache"), replicas=2)

    assert scene.finish(removal).state == "succeeded"
    assert removal["removes"][0] not in scene.machines()
    assert len(scene.machines()) == 1


@pytest.mark.parametrize("provider", ["docker", "azure"])
def test_an_unconfirmed_decrement_is_not_repeated_after_a_scale_up(scene, provider):
    plan = scene.machine_pool(3, provider).plan("remove", scene.machines()[-1])

    def lose_the_reply_and_scale_up(send):
        send()
        scene.do("scale", replicas=3)
        connection.close()

    scene.proxy.faults[2] = lose_the_reply_and_scale_up
    assert scene.confirm(plan).status_code == 200
    assert (scene.replicas, scene.proxy.attempts) == (3, 3)


def test_replicas_stay_if_the_marked_machine_disappears_first(scene, removal):
    def vanish():
        scene.server.patch("Machine", scene.namespace, scene.victim, {"metadata": {"finalizers": None}})
        scene.server.delete("Machine", scene.namespace, scene.victim)

    scene.proxy.after(1, vanish)
    assert scene.confirm(removal).status_code == 409
    scene.finish(removal)
    assert scene.replicas == 4
    assert set(scene.before[:-1]) < set(scene.machines())


def test_a_sibling_that_starts_deleting_between_the_writes_stops_the_removal(scene, removal):
    scene.proxy.after(1, lambda: scene.server.delete("Machine", scene.namespace, scene.before[0]))
    assert scene.before[0] in scene.confirm(removal).json()["error"]["message"]
    assert (scene.replicas, scene.marked()) == (4, [])


def test_a_mark_that_cannot_be_undone_ends_as_diverged(scene, settings):
    settings.WEBHOOK_URL = "http://127.0.0.1:1/never-delivered"
    plan = scene.machine_pool(provider="azure").plan("remove", scene.machines()[1])
    scene.proxy.faults[2] = lambda send: send(user="nobody")
    assert "replaced instead of removed" in scene.confirm(plan).json()["error"]["message"]
    assert (scene.logged(plan).state, scene.replicas) == ("diverged", 3)
    assert Delivery.objects.get().event == "action.diverged"


def test_several_machines_are_removed_as_one_plan(scene):
    before = scene.deployment().machines()
    plan = scene.do("remove", *before[2:])
    assert scene.finish(plan).state == "succeeded"
    assert (scene.replicas, scene.machines()) == (2, before[:2])

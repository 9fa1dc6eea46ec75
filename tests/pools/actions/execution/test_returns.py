"""Bounds that were set until a time, and their return, on a real API server."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
import redis
from django.db import connection
from django.test import Client
from django.utils import timezone

from capi_dashboard.demo import keys
from pools.access.models import Grant, Token
from pools.access.principal import principal_of_user
from pools.actions.execution import return_pass
from pools.actions.execution.confirm import confirm
from pools.actions.execution.execute import Execution
from pools.actions.models import Action, ScheduledReturn
from pools.actions.planning.request import parse_request
from pools.actions.previews import create_preview
from pools.fleet.view import FleetView
from pools.history.rollouts.previous_recipe import recipe_history
from pools.notifications.models import Delivery
from pools.worker.actions import advance_return
from tests.support.acting import succeed
from tests.support.objects import Fleet
from tests.support.people import account, bearer, signed_on, through_a_group
from tests.support.waiting import wait_for
from topology.records.keys import FREEZE

MIN, MAX = keys.AUTOSCALER_MIN, keys.AUTOSCALER_MAX


@pytest.fixture(autouse=True)
def route(settings):
    settings.WEBHOOK_URL = "http://127.0.0.1:1/never-delivered"


@pytest.fixture
def web(scene):
    # A loaded object has no field managers, and the API server tracks none until it has one.
    manager = {"manager": "kubectl", "operation": "Update", "fieldsType": "FieldsV1"}
    manager |= {
        "apiVersion": scene.deployment(3).pool["apiVersion"],
        "fieldsV1": {"f:spec": {"f:replicas": {}}},
    }
    scene.change({"metadata": {"annotations": {MIN: "2", MAX: "5"}, "managedFields": [manager]}})
    return scene


def later(hours=3):
    return (timezone.now() + timedelta(hours=hours)).isoformat()


def bounds(scene):
    return tuple(scene.pool["metadata"].get("annotations", {}).get(key) for key in (MIN, MAX))


def raised(scene, **params):
    plan = scene.do("set-bounds", **{"max": 9, "until": later()} | params)
    assert scene.finish(plan).state == "succeeded"
    return plan


def fall_due(plan, minutes_ago=0):
    at = timezone.now() - timedelta(minutes=minutes_ago)
    ScheduledReturn.objects.filter(pk=plan["id"], ended_at=None).update(at=at, due=at)


def come_due(plan, minutes_ago=0):
    fall_due(plan, minutes_ago)
    advance_return(plan["id"])
    return ScheduledReturn.objects.get(pk=plan["id"])


def shown(scene, plan):
    return Client(headers=bearer("viewer")).get(f"/api/v1/actions/{plan['id']}").json()["returns"]


def told():
    return list(Delivery.objects.order_by("pk").values_list("event", flat=True))


def restores():
    return Action.objects.filter(action="restore-bounds")


def test_the_old_bounds_return_at_their_time_as_an_action_of_their_own(web):
    plan = raised(web, min=3)
    advance_return(plan["id"])
    assert (bounds(web), shown(web, plan)["state"]) == (("3", "9"), "waiting")

    scheduled = come_due(plan)

    restore = web.finish({"id": scheduled.attempt_id})
    assert (bounds(web), restore.state, scheduled.due) == (("2", "5"), "succeeded", None)
    assert (restore.author, restore.reason.split(": ")[-1]) == ("deploys (token) (scheduled)", "Disk errors")
    assert (shown(web, plan)["ended_by"], told()) == (str(restore.pk), [])


def test_a_second_change_keeps_the_original_bounds_and_can_move_only_the_time(web):
    first, second = raised(web), raised(web, min=3, max=12, until=later(5))
    third = raised(web, min=3, max=12, until=later(8))
    assert third["returns"]["summary"] == "The bounds return to between 2 and 5"
    assert [come_due(each).state(timezone.now()) for each in (first, second)] == ["ended"] * 2
    assert bounds(web) == ("3", "12")
    come_due(third)
    assert (bounds(web), restores().count(), told()) == (("2", "5"), 1, [])


def test_a_change_without_a_time_warns_and_cancels_the_return(web):
    plan = raised(web)
    assert [each["code"] for each in web.plan("set-bounds", max=9)["guards"]] == ["return-pending"]
    succeed(web, "set-bounds", max=9)
    assert "took the place" in come_due(plan).outcome
    assert (bounds(web), told()) == (("2", "9"), [])


def test_of_two_previews_the_second_is_refused_since_it_would_lose_the_original_bounds(web):
    other = web.plan("set-bounds", min=3, until=later())
    plan = raised(web)
    assert (web.confirm(other).status_code, shown(web, other)["state"]) == (409, "planned")
    assert come_due(other).outcome == "Nothing was written, so nothing returns."
    assert bounds(web) == ("2", "9")
    come_due(plan)
    assert bounds(web) == ("2", "5")


@pytest.mark.parametrize("edits", [[(MAX, "7")], [(MIN, "3")], [(MAX, None)], [(MAX, "7"), (MAX, "9")]])
def test_nothing_returns_over_a_newer_edit(web, edits):
    plan = raised(web)
    for key, value in edits:
        web.annotate(key, value)
    edited = bounds(web)
    assert come_due(plan).dropped
    assert (bounds(web), told(), restores().count()) == (edited, ["action.return_dropped"], 0)


@pytest.mark.parametrize(("applied", "left"), [("9", "9"), ("5", "5")])
def test_a_manifest_that_adopts_the_temporary_bounds_is_a_newer_edit(web, applied, left):
    plan = raised(web)
    # `kubectl apply` patches only what differs, so it takes no field over.
    manifest = {"metadata": {"annotations": {MIN: "2", MAX: applied}}}
    web.annotate("kubectl.kubernetes.io/last-applied-configuration", json.dumps(manifest))
    assert (come_due(plan).dropped, bounds(web)) == (applied == "9", ("2", left))


def test_a_return_that_an_edit_overtook_is_told_even_if_another_takes_its_place(web):
    first = raised(web)
    web.annotate(MIN, "3")
    second = raised(web, max=12)
    assert (shown(web, first)["state"], told()) == ("dropped", ["action.return_dropped"])
    come_due(second)
    assert bounds(web) == ("3", "9")


def test_an_edit_just_before_the_write_is_not_overwritten_either(web):
    plan = raised(web)
    web.proxy.before(web.proxy.attempts + 1, lambda: web.annotate(MAX, "7"))
    assert come_due(plan).attempt.state == "refused"
    assert come_due(plan).dropped
    assert bounds(web) == ("2", "7")


@pytest.mark.parametrize("made_again", [False, True])
def test_nothing_returns_to_a_pool_that_was_deleted(web, made_again):
    plan, pool = raised(web), web.pool
    web.change({"metadata": {"finalizers": None}})
    web.server.delete(web.kind, web.namespace, web.name)
    if made_again:
        kept = {key: pool["metadata"][key] for key in ("name", "namespace", "labels", "annotations")}
        web.server.create(pool | {"metadata": kept})
    scheduled = come_due(plan)
    assert (scheduled.due, told(), restores().count()) == (None, ["action.return_dropped"], 0)
    assert "was deleted" in scheduled.outcome


def test_an_entry_that_keeps_the_bounds_of_a_pool_that_is_being_deleted_is_told(scene):
    scene.topology(web=1)
    workers = {"machineDeployments": [{"class": "general", "name": "web"}]}
    scene.server.patch("Cluster", scene.namespace, "shop", {"spec": {"topology": {"workers": workers}}})
    plan = raised(scene, min=1)
    scene.change({"metadata": {"finalizers": ["example.com/slow"]}})
    scene.server.delete(scene.kind, scene.namespace, scene.name)
    assert (come_due(plan).dropped, told()) == (True, ["action.return_dropped"])


def test_a_fault_of_the_dashboards_own_is_told_and_tried_again(web, monkeypatch):
    plan = raised(web)
    with monkeypatch.context() as patch:
        patch.setattr(return_pass, "create_preview", lambda *_: 1 / 0)
        assert "Its log has the cause" in come_due(plan).outcome
    come_due(plan)
    assert (bounds(web), told()) == (("2", "5"), ["action.return_late"])


def test_bounds_return_while_redis_is_down(web, monkeypatch):
    def refuse(*arguments, **options):
        raise redis.ConnectionError

    plan = raised(web)
    monkeypatch.setattr(redis.ConnectionPool, "get_connection", refuse)
    come_due(plan, minutes_ago=2)
    assert (bounds(web), told()) == (("2", "5"), ["action.return_late"])


def test_a_freeze_and_a_read_only_dashboard_hold_the_return_and_it_is_told_once(web, settings):
    plan = raised(web)
    web.annotate(FREEZE, "The sale")
    assert "The sale" in come_due(plan).outcome
    web.annotate(FREEZE, None)
    settings.READ_ONLY = True
    assert "read-only" in come_due(plan).outcome
    assert (bounds(web), shown(web, plan)["state"], restores().count()) == (("2", "9"), "late", 0)
    settings.READ_ONLY = False
    come_due(plan)
    assert (bounds(web), told()) == (("2", "5"), ["action.return_late"])


def test_a_lock_and_an_outage_are_waited_for_and_told_only_once_it_is_late(web):
    plan, other = raised(web), web.plan("pause")
    Action.objects.filter(pk=other["id"]).update(lock=f"local/{web.logged(plan).plan.lock}")
    assert come_due(plan).outcome == "Another action is writing to the pool."
    Action.objects.update(lock=None)
    web.proxy.down = True
    assert (bool(come_due(plan).due), told()) == (True, [])
    assert "could not be read" in come_due(plan, minutes_ago=2).outcome
    web.proxy.down = False
    come_due(plan, minutes_ago=3)
    assert (bounds(web), told()) == (("2", "5"), ["action.return_late"])


def test_a_worker_that_comes_days_late_returns_them_and_says_so(web):
    come_due(raised(web), minutes_ago=3000)
    assert (bounds(web), told()) == (("2", "5"), ["action.return_late"])


def test_nothing_is_written_for_a_token_that_has_gone_but_any_operator_can_restore(web):
    plan = raised(web)
    Token.objects.all().delete()
    assert "no longer works" in come_due(plan).outcome
    assert (bounds(web), told()) == (("2", "9"), ["action.return_late"])
    web.headers = bearer("operator")
    succeed(web, "restore-bounds")
    assert (bounds(web), shown(web, plan)["state"]) == (("2", "5"), "ended")
    assert [each["code"] for each in web.ask("restore-bounds").json()["guards"]] == ["no-previous"]


def test_a_return_needs_its_authors_role_and_a_sign_on_in_the_last_month(web):
    user = account("operator")
    through_a_group(user)
    author = principal_of_user(user)
    params = {"max": 9, "until": later(100)}
    request = parse_request("set-bounds", "local", web.namespace, web.kind, [web.name], params)
    action = create_preview(FleetView(author), request, recipe_history)
    confirm(author, action, "The weekend", "", [each.code for each in action.plan.warnings], recipe_history)
    signed_on(hours_ago=100)
    Grant.objects.update(role="viewer")
    assert "needs the operator role" in come_due({"id": action.pk}).outcome
    Grant.objects.update(role="operator")
    signed_on(hours_ago=32 * 24)
    assert (come_due({"id": action.pk}).ended_at, bounds(web)) == (None, ("2", "9"))
    signed_on(hours_ago=30 * 24)
    come_due({"id": action.pk})
    assert bounds(web) == ("2", "5")


@pytest.mark.postgres
def test_two_workers_return_them_once(web):
    plan = raised(web)
    fall_due(plan)

    def work(_):
        with closing(connection):
            advance_return(plan["id"])

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(work, range(2)))
    assert (bounds(web), restores().count()) == (("2", "5"), 1)


@pytest.mark.parametrize("step", ["_recheck", "_record_write", "_hand_over"])
def test_a_return_that_dies_in_the_middle_is_written_once(web, monkeypatch, step):
    plan, landed = raised(web), len(web.proxy.landed)

    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Execution, step, die)
        come_due(plan)
    interrupted = come_due(plan).attempt
    assert interrupted.state == "executing"
    web.finish({"id": interrupted.pk})
    assert (come_due(plan).due, bounds(web), len(web.proxy.landed)) == (None, ("2", "5"), landed + 1)


@pytest.mark.parametrize(("step", "returned"), [("_recheck", 0), ("_record_write", 1), ("_hand_over", 1)])
def test_a_change_that_dies_in_the_middle_returns_only_if_it_was_written(web, monkeypatch, step, returned):
    first, second = raised(web), web.plan("set-bounds", max=12, until=later(1))

    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Execution, step, die)
        web.confirm(second)
    assert "has not finished writing" in come_due(second).outcome
    web.finish(second)
    assert (come_due(second).due, restores().count()) == (None, returned)
    come_due(first)
    assert (bounds(web), restores().count()) == (("2", "5"), 1)


def test_a_return_is_written_as_its_author_when_impersonating(web, settings):
    plan, name = raised(web), "capi-dashboard:token:deploys"
    settings.IMPERSONATE = True
    assert name in come_due(plan).outcome
    assert (bounds(web), told()) == (("2", "9"), ["action.return_late"])
    rules = [{"apiGroups": ["cluster.x-k8s.io"], "resources": ["machinedeployments"], "verbs": ["patch"]}]
    web.server.user(name, rules, web.namespace)
    wait_for(lambda: come_due(plan).ended_at)
    assert (bounds(web), restores().get().acts_as) == (("2", "5"), [name])


def test_a_write_that_is_refused_is_told_and_tried_again(web):
    plan = raised(web)
    web.proxy.faults[web.proxy.attempts + 1] = lambda send: send(user="nobody")
    scheduled = come_due(plan)
    assert (scheduled.attempt.state, shown(web, plan)["state"]) == ("failed", "late")
    assert told() == ["action.failed", "action.return_late"]
    come_due(plan)
    assert bounds(web) == ("2", "5")


def test_a_group_that_was_widened_narrows_again_once_its_replicas_fit(scene):
    scene.machine_pool(2, "aws").change({"metadata": {"annotations": {MIN: "1", MAX: "5"}}})

    def most():
        return scene.server.get("AWSMachinePool", scene.namespace, scene.name)["spec"]["maxSize"]

    plan = raised(scene, max=12)
    scene.change({"spec": {"replicas": 11}})
    assert "Scale the pool to 10 first" in come_due(plan).outcome
    assert (bounds(scene), most()) == (("1", "12"), 12)
    scene.change({"spec": {"replicas": 2}})
    come_due(plan)
    assert (bounds(scene), most()) == (("1", "5"), 10)


def test_an_entry_gets_bounds_and_loses_them_again(any_scene):
    scene = any_scene.topology(web=1, api=1)

    def entries():
        topology = scene.server.get("Cluster", scene.namespace, "shop")["spec"]["topology"]
        return topology["workers"]["machineDeployments"]

    before = [{key: value for key, value in each.items() if key != "replicas"} for each in entries()]
    workers = {"workers": {"machineDeployments": before}}
    scene.server.patch("Cluster", scene.namespace, "shop", {"spec": {"topology": workers}})
    plan = raised(scene, min=1)
    assert bounds(scene) == ("1", "9")

    restore = {"id": come_due(plan).attempt_id}

    assert (entries(), scene.work(restore).state) == (before, "verifying")
    scene.change({"metadata": {"annotations": {MIN: None, MAX: None}}})
    assert scene.work(restore).outcome == f"{scene.name} has no bounds."


AGENT_POOL = {
    "kind": "ManagedClustersAgentPool",
    "spec": {"enableAutoScaling": True, "minCount": 1, "maxCount": 5},
}
GROUPS = {
    "AWSMachinePool": {"minSize": 1, "maxSize": 5, "awsLaunchTemplate": {}},
    "AWSManagedMachinePool": {"scaling": {"minSize": 1, "maxSize": 5}},
    "ROSAMachinePool": {
        "nodePoolName": "workers",
        "instanceType": "m5.large",
        "autoscaling": {"minReplicas": 1, "maxReplicas": 5},
    },
    "AzureManagedMachinePool": {"mode": "User", "sku": "D2", "scaling": {"minSize": 1, "maxSize": 5}},
    "AzureASOManagedMachinePool": {"resources": [{"kind": "Other", "spec": {}}, AGENT_POOL]},
    "GCPManagedMachinePool": {"scaling": {"minCount": 1, "maxCount": 5}},
}


@pytest.mark.parametrize("any_api_server", ["upstream-v1beta2"], indirect=True)
@pytest.mark.parametrize("kind", GROUPS)
def test_each_clouds_own_schema_takes_bounds_and_their_return(any_scene, kind):
    scene, fleet = any_scene, Fleet(namespace=any_scene.namespace)
    fleet.machine_pool(kind=kind, spec=dict(GROUPS[kind]))
    fleet.find(kind, "workers")["apiVersion"] = "/".join(scene.server.path(kind, None).split("/")[2:4])
    scene.server.load(fleet.objects)
    scene.kind, scene.name = "MachinePool", "workers"

    def spec():
        return scene.server.get(kind, scene.namespace, "workers")["spec"]

    before = spec()
    plan = scene.do("set-bounds", min=2, max=9, until=later())
    assert scene.work(plan).outcome.startswith("The bounds of workers are between 2 and 9.")
    come_due(plan)
    assert spec() == before

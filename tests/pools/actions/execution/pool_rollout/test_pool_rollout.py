import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.utils import timezone

from capi_dashboard.demo import keys
from pools.access.models import Token
from pools.actions.models import PoolRollout
from pools.actions.planning.fresh_reads import read_pool
from pools.fleet.connections import client_for, profiles
from pools.status.state.target import REPLACE_BEFORE
from tests.support.acting import LONG_AGO
from tests.support.people import account, bearer, bearer_made_by, signed_in, signed_on, through_a_group
from tests.support.status import progress
from topology.records import PoolKey

pytestmark = pytest.mark.postgres


def deletions(scene):
    return [path.rpartition("/")[2] for method, path, _ in scene.proxy.landed if method == "DELETE"]


def shown(scene):
    """The rollout as the fleet page would show it."""
    records = read_pool(client_for("local"), PoolKey(scene.namespace, "machinepool", scene.name), profiles())
    found = progress(records, timezone.now())
    return found.state, found.updated


def run_out_the_clock():
    PoolRollout.objects.update(waiting_since=timezone.now() - LONG_AGO)


@pytest.mark.parametrize("provider", ["docker", "azure", "aws"])
def test_every_machine_is_replaced_one_at_a_time(scene, provider):
    before = scene.machine_pool(2, provider).machines()
    plan = scene.do("rollout")
    for done in range(2):
        scene.work(plan)
        scene.work(plan)
        assert len(deletions(scene)) == done + 1
        assert shown(scene) == ("rolling", done)
        assert PoolRollout.objects.get().replaced == done
        scene.controllers.settle()
    assert scene.finish(plan).state == "succeeded"
    assert sorted(deletions(scene)) == before
    assert len(set(scene.machines()) - set(before)) == scene.replicas == 2
    assert REPLACE_BEFORE not in scene.pool["metadata"]["annotations"]
    assert len(scene.server.list("Event", scene.namespace)) == 3


def test_unhealthy_machines_go_first_and_count_towards_the_limit(scene):
    before = scene.machine_pool(4).machines()
    scene.annotate(keys.DEAD_NODE, "", before[2])
    scene.controllers.settle()
    plan = scene.do("rollout", max_unavailable=2)
    scene.work(plan)
    assert deletions(scene)[0] == before[2]
    assert len(scene.deleting()) == 2
    assert scene.finish(plan).state == "succeeded"


def test_a_rollout_that_a_scale_down_ends_is_no_success(scene):
    plan = scene.machine_pool(2).do("rollout")
    scene.work(plan)
    scene.controllers.settle()
    scene.annotate(keys.OUT_OF_QUOTA, "No cores left")
    scene.work(plan)
    scene.controllers.settle()
    assert "No cores left" in scene.work(plan).outcome
    scene.change({"spec": {"replicas": 1}})
    ended = scene.finish(plan)
    assert ended.state == "diverged"
    assert "scaled from 2 to 1" in ended.outcome and "No cores left" in ended.outcome


def test_a_second_rollout_is_blocked_while_one_is_open(scene):
    scene.machine_pool()
    first, second = scene.plan("rollout"), scene.plan("rollout")
    assert [scene.confirm(plan).status_code for plan in (first, second)] == [200, 409]
    assert not scene.ask("rollout").json()["allowed"]


def test_it_can_be_paused_resumed_and_cancelled(scene):
    plan, on_call = scene.machine_pool().do("rollout"), bearer("on-call")
    scene.work(plan)
    assert scene.post(f"/{plan['id']}/pause", headers=bearer("viewer")).status_code == 403
    assert (
        scene.post(f"/{plan['id']}/pause", {"reason": "Errors rising"}, on_call).json()["state"] == "paused"
    )
    assert "Errors rising" in scene.finish(plan).outcome
    assert (len(deletions(scene)), shown(scene)) == (1, ("paused", 1))

    assert scene.post(f"/{plan['id']}/resume", headers=on_call).status_code == 403
    assert scene.post(f"/{plan['id']}/resume").json()["rollout"]["total"] == 3
    scene.work(plan)
    assert (len(deletions(scene)), shown(scene)) == (2, ("rolling", 1))

    assert scene.post(f"/{plan['id']}/cancel").status_code == 200
    assert scene.finish(plan).state == "cancelled"
    assert (len(deletions(scene)), shown(scene)[0]) == (2, "idle")
    assert scene.post(f"/{plan['id']}/resume").status_code == 409
    assert scene.ask("rollout").json()["allowed"]


def test_a_pause_during_a_batch_stops_the_rest_of_it(scene):
    plan = scene.machine_pool().do("rollout", max_unavailable=2)
    scene.proxy.after(2, lambda: (scene.post(f"/{plan['id']}/pause"), connection.close()))
    assert scene.work(plan).state == "paused"
    assert len(deletions(scene)) == 1


def test_it_waits_for_the_autoscaler_and_leaves_its_machines_alone(scene):
    before = scene.machine_pool(2).machines()
    plan = scene.do("rollout")
    scene.change({"spec": {"replicas": 3}})
    run_out_the_clock()
    assert (scene.work(plan).state, deletions(scene)) == ("rolling", [])

    scene.controllers.settle()
    scene.change({"spec": {"replicas": 2}})
    assert "shrink" in scene.work(plan).outcome
    assert scene.finish(plan).state == "succeeded"
    assert set(deletions(scene)) <= set(before)
    assert not set(before) & set(scene.machines())


@pytest.mark.parametrize("cause", ["outage", "paused cluster", "freeze"])
def test_it_holds_without_halting(scene, cause):
    plan = scene.machine_pool().do("rollout")
    scene.work(plan)
    scene.controllers.settle()

    def hold(on):
        if cause == "outage":
            scene.proxy.down = on
        elif cause == "freeze":
            scene.annotate("capi-dashboard.io/freeze", "sale" if on else None)
        else:
            scene.server.patch("Cluster", scene.namespace, "shop", {"spec": {"paused": on}})

    hold(True)
    run_out_the_clock()
    assert (scene.work(plan).state, len(deletions(scene))) == ("rolling", 1)
    hold(False)
    scene.work(plan)
    assert len(deletions(scene)) == 2


@pytest.mark.parametrize("late", ["drain", "replacement"])
def test_it_halts_at_the_deadline_and_can_be_resumed(scene, late):
    plan = scene.machine_pool(2, "azure").do("rollout")
    scene.work(plan)
    fault = (keys.BLOCKED_DRAIN, deletions(scene)[0]) if late == "drain" else (keys.OUT_OF_QUOTA, None)
    scene.annotate(fault[0], "shop/db-0/db", fault[1])
    scene.controllers.settle()
    assert scene.work(plan).state == "rolling"
    run_out_the_clock()
    assert scene.work(plan).state == "halted"

    scene.annotate(fault[0], None, fault[1])
    assert (scene.finish(plan).state, len(deletions(scene))) == ("halted", 1)
    scene.post(f"/{plan['id']}/resume")
    assert scene.finish(plan).state == "succeeded"


def test_it_halts_when_its_author_loses_the_role_and_runs_on_under_whoever_resumes(scene):
    plan = scene.machine_pool(2).do("rollout")
    scene.work(plan)
    Token.objects.filter(name="deploys").update(role="viewer")
    action = scene.finish(plan)
    assert (action.state, len(deletions(scene))) == ("halted", 1)
    assert "needs the operator role" in action.outcome

    scene.post(f"/{plan['id']}/resume", headers=bearer("operator"))
    assert scene.finish(plan).state == "succeeded"


def test_it_halts_when_the_maker_of_its_token_is_disabled(scene):
    plan = scene.machine_pool(2).do("rollout", headers=bearer_made_by(account("admin"), "operator"))
    scene.work(plan)
    User.objects.update(is_active=False)
    assert (scene.finish(plan).state, len(deletions(scene))) == ("halted", 1)


def test_it_halts_when_its_sponsors_groups_expire(scene):
    plan, sponsor = scene.machine_pool(2).do("rollout"), signed_in(None)
    through_a_group(sponsor.user)
    scene.work(plan)
    for verb in ("pause", "resume"):
        assert sponsor.post(f"/api/v1/actions/{plan['id']}/{verb}", {}, "application/json").status_code == 200
    assert "signs in again before then" in sponsor.get(scene.logged(plan).get_absolute_url()).text
    signed_on(hours_ago=13)
    action = scene.finish(plan)
    assert (action.state, len(deletions(scene))) == ("halted", 1)
    assert "sign in again and resume" in action.outcome


def test_it_halts_when_a_deletion_is_forbidden(scene):
    plan = scene.machine_pool().do("rollout")
    scene.proxy.faults[2] = lambda send: send(user="nobody")
    action = scene.work(plan)
    assert (action.state, action.lock, scene.deleting()) == ("halted", None, [])


def test_a_deletion_that_arrives_after_a_cancel_does_nothing(scene):
    plan, delayed = scene.machine_pool().do("rollout"), []
    scene.proxy.faults[2] = delayed.append
    scene.work(plan)
    scene.post(f"/{plan['id']}/cancel")
    assert delayed[0]()[0] == 409
    assert scene.deleting() == []

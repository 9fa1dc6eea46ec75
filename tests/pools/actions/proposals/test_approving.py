"""Proposals through the API, on a real API server."""

import csv
import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from capi_dashboard.demo import keys
from pools.access.models import Token
from pools.actions.models import Action, PoolRollout, ScheduledReturn
from pools.actions.proposals import approving, asking
from pools.actions.proposals.waiting import expire_overdue
from pools.history.actions_and_rollouts import copy_actions
from pools.history.models import HistoryEntry
from pools.notifications.models import Delivery
from pools.worker.actions import advance_actions, advance_return
from pools.worker.periodic import PERIODIC
from tests.support.acting import at_once, code
from tests.support.people import account, bearer, bearer_made_by
from tests.support.waiting import wait_for
from topology.records.keys import FREEZE

pytestmark = pytest.mark.postgres

BOTH = "dana (token), approved by omar (token)"
BOUNDS = {"metadata": {"annotations": {keys.AUTOSCALER_MIN: "1", keys.AUTOSCALER_MAX: "9"}}}


def told():
    return list(Delivery.objects.order_by("pk").values_list("event", flat=True))


def resize(scene, replicas):
    scene.change({"spec": {"replicas": replicas}})
    scene.controllers.settle()


def run_out(plan):
    Action.objects.filter(pk=plan["id"]).update(proposed_until=timezone.now() - timedelta(seconds=1))


def test_a_proposal_is_one_action_with_both_names_everywhere(scene, dana, omar):
    preview = scene.deployment(3).ask("scale", replicas=5, headers=dana).json()
    assert (preview["allowed"], preview["may_propose"], len(preview["writes"])) == (False, True, 1)
    assert code(scene.confirm(preview, dana)) == (403, "forbidden")
    assert code(scene.post(f"/{preview['id']}/propose", {}, dana)) == (422, "reason_required")
    assert code(scene.post(f"/{preview['id']}/propose", {"reason": "Mine"}, omar)) == (403, "not_author")

    plan = scene.post(f"/{preview['id']}/propose", {"reason": "For the sale"}, dana).json()
    assert (plan["state"], plan["guards"], scene.proxy.attempts) == ("proposed", [], 0)
    assert scene.approve(plan, omar, reason="Agreed").json()["approver"] == "omar (token)"

    action = scene.finish(plan)
    assert (action.state, action.reason, scene.replicas) == ("succeeded", "For the sale", 5)
    assert (Action.objects.count(), told()) == (1, ["action.proposed", "action.approved"])
    assert json.loads(Delivery.objects.earliest("pk").body)["data"]["id"] == plan["id"]
    events = scene.server.request("GET", f"/api/v1/namespaces/{scene.namespace}/events")["items"]
    assert [each["message"] for each in events] == [f"Raise replicas from 3 to 5. By {BOTH}: For the sale"]
    copy_actions()
    assert HistoryEntry.objects.get(kind="action-confirmed").by == BOTH
    reader = Client(headers=bearer("viewer"))
    for word in ("dana", "omar", "agreed"):
        (row,) = csv.DictReader(reader.get("/activity.csv", {"q": word}).text.splitlines())
        assert (row["author"], row["approver"]) == ("dana (token)", "omar (token)")


def test_who_may_approve_reject_and_withdraw(scene, dana, omar):
    scene.deployment(3)
    assert scene.ask("scale", replicas=5, headers=bearer("viewer")).status_code == 403
    maker = account("operator")
    assistant, second = (bearer_made_by(maker, "operator", may_approve=True) for _ in range(2))
    down = scene.propose("scale", replicas=2, headers=assistant)
    on_call = bearer("on-call", may_approve=True)
    refusals = [
        (assistant, "own_proposal"),
        (second, "own_proposal"),
        (scene.headers, "token_may_not_approve"),
        (on_call, "forbidden"),
        (bearer("requester", may_approve=True), "forbidden"),
    ]
    for caller, why in refusals:
        assert code(scene.approve(down, caller)) == (403, why)
        assert code(scene.post(f"/{down['id']}/reject", {"reason": "No"}, caller)) == (403, why)
    assert scene.approve(down, bearer("admin", "local/elsewhere", may_approve=True)).status_code == 404
    assert code(scene.confirm(down, assistant)) == (409, "already_proposed")
    assert code(scene.post(f"/{down['id']}/withdraw", {}, omar)) == (403, "not_author")
    assert (scene.logged(down).state, scene.proxy.attempts) == ("proposed", 0)

    assert scene.post(f"/{down['id']}/withdraw", {}, second).json()["state"] == "withdrawn"
    assert code(scene.confirm(down, assistant)) == (409, "already_proposed")
    assert code(scene.approve(down, omar)) == (409, "withdrawn")
    assert scene.logged(down).state == "withdrawn"
    assert scene.approve(scene.propose("scale", replicas=5, headers=dana), on_call).status_code == 200


def test_a_rejection_needs_a_reason_and_is_final(scene, dana, omar):
    plan = scene.deployment().propose("scale", replicas=5, headers=dana)
    assert code(scene.post(f"/{plan['id']}/reject", {}, omar)) == (422, "reason_required")
    rejected = scene.post(f"/{plan['id']}/reject", {"reason": "No quota"}, omar).json()
    assert (rejected["state"], rejected["outcome"]) == ("rejected", "Rejected by omar (token): No quota")
    assert code(scene.approve(plan, omar)) == (409, "rejected")
    assert (told(), scene.replicas) == (["action.proposed", "action.rejected"], 4)


def test_each_approver_must_have_seen_the_plan_that_runs(scene, dana, omar):
    asked = scene.deployment(3).propose("scale", replicas=5, headers=dana)
    resize(scene, 8)
    other = bearer("operator", may_approve=True)

    refusal = scene.approve(asked, omar)
    assert code(refusal) == (409, "plan_changed")
    assert "would now delete machines" in refusal.text
    assert code(scene.approve(asked, omar)) == (409, "plan_changed")  # A blind retry has seen nothing.
    fresh = scene.read(asked, omar)
    assert (fresh["state"], fresh["destructive"]) == ("proposed", True)
    assert fresh["proposal"]["asked"].startswith(f"Scale {scene.name} from 3 to 5")
    assert "It is now: Lower replicas from 8 to 5." in fresh["proposal"]["differences"]

    assert code(scene.approve(fresh, other)) == (409, "plan_changed")
    assert code(scene.approve(fresh, omar, seen=asked["proposal"]["digest"])) == (409, "plan_changed")
    assert code(scene.approve(fresh, bearer("on-call", may_approve=True))) == (403, "forbidden")
    assert code(scene.approve(fresh, omar, confirm="")) == (422, "name_mismatch")
    assert (scene.logged(asked).state, scene.proxy.attempts) == ("proposed", 0)

    assert scene.approve(fresh, omar).status_code == 200
    assert scene.finish(asked).state == "succeeded"
    assert scene.replicas == 5


def test_a_new_warning_must_be_seen_and_acknowledged(scene, dana, omar):
    asked = scene.deployment().propose("scale", replicas=5, headers=dana)
    scene.change(BOUNDS)
    assert code(scene.approve(asked, omar, acknowledge=["autoscaler"])) == (409, "plan_changed")
    seen = scene.read(asked)["proposal"]["digest"]
    assert code(scene.approve(asked, omar, seen=seen)) == (422, "unacknowledged")
    assert scene.approve(asked, omar, seen=seen, acknowledge=["autoscaler"]).status_code == 200


def test_a_blocked_plan_leaves_it_waiting_with_the_reason(scene, dana, omar):
    plan = scene.deployment().propose("scale", replicas=3, headers=dana)
    scene.annotate(FREEZE, "Audit week")
    assert code(scene.approve(plan, omar)) == (409, "blocked")
    held = scene.read(plan)
    assert (held["state"], "Audit week" in held["outcome"], len(held["writes"])) == ("proposed", True, 1)
    scene.annotate(FREEZE, None)
    assert scene.approve(plan, omar).status_code == 200


def test_a_target_that_has_gone_blocks_it(scene, dana, omar):
    victim = scene.deployment().machines()[0]
    plan = scene.propose("replace", victim, headers=dana)
    scene.server.delete("Machine", scene.namespace, victim)
    scene.controllers.settle()
    assert code(scene.approve(plan, omar)) == (409, "blocked")
    assert (scene.logged(plan).state, scene.proxy.attempts) == ("proposed", 0)


def test_a_successor_of_the_same_name_cannot_be_approved_in_its_place(scene, dana, omar):
    victim = scene.deployment().machines()[0]
    plan = scene.propose("replace", victim, headers=dana)
    old = scene.server.get("Machine", scene.namespace, victim)
    scene.server.patch("Machine", scene.namespace, victim, {"metadata": {"finalizers": None}})
    scene.server.delete("Machine", scene.namespace, victim)
    kept = ("name", "namespace", "labels", "ownerReferences")
    scene.server.create(old | {"metadata": {name: old["metadata"][name] for name in kept}})

    for _ in range(2):  # A script reads it again, and retries.
        refusal = scene.approve(scene.read(plan, omar), omar)
        assert code(refusal) == (409, "blocked")
    assert "another of the same name" in refusal.text
    assert (scene.logged(plan).plan.uids[1], scene.proxy.attempts) == (old["metadata"]["uid"], 0)


def test_bounds_cannot_be_made_to_return_sooner_without_approval(scene, settings):
    def until(hours):
        return (timezone.now() + timedelta(hours=hours)).isoformat()

    settings.REQUIRE_APPROVAL = "!absent"
    scene.deployment().change(BOUNDS)
    scene.finish(scene.do("set-bounds", max=12, until=until(48)))
    sooner = scene.ask("set-bounds", max=12, until=until(1)).json()
    assert code(scene.confirm(sooner)) == (403, "approval_required")
    scene.do("set-bounds", max=12, until=until(72))


def test_its_proposer_must_still_be_able_to_propose(scene, omar):
    maker = account("requester")
    plan = scene.deployment().propose("scale", replicas=5, headers=bearer_made_by(maker, "requester"))
    User.objects.filter(pk=maker.pk).update(is_active=False)
    assert code(scene.approve(plan, omar)) == (409, "proposer_gone")
    User.objects.filter(pk=maker.pk).update(is_active=True)
    Token.objects.filter(name="script").update(management="local", namespace="elsewhere")
    assert code(scene.approve(plan, omar)) == (409, "proposer_gone")
    assert scene.post(f"/{plan['id']}/reject", {"reason": "They left"}, omar).status_code == 200


def test_a_cluster_that_has_left_its_proposers_selector_is_not_changed(scene, dana, omar):
    plan = scene.deployment().propose("scale", replicas=5, headers=dana)
    Token.objects.filter(name="dana").update(selector="team=ml")
    scene.change({"metadata": {"labels": {"team": "ml"}}})
    assert code(scene.approve(plan, omar)) == (409, "proposer_gone")
    scene.server.patch("Cluster", scene.namespace, "shop", {"metadata": {"labels": {"team": "ml"}}})
    assert scene.approve(plan, omar).status_code == 200


def test_of_several_approvals_and_a_withdrawal_one_wins(scene, dana, omar):
    plan = scene.deployment().propose("remove", scene.machines()[0], headers=dana)
    other = bearer("operator", may_approve=True)
    responses = at_once(*(lambda caller=each: scene.approve(plan, caller) for each in (omar, omar, other)))
    assert sorted(each.status_code for each in responses) == [200, 409, 409]
    assert code(scene.post(f"/{plan['id']}/withdraw", {}, dana)) == (409, "already_confirmed")
    assert (scene.finish(plan).state, scene.replicas, len(scene.proxy.landed)) == ("succeeded", 3, 2)
    assert told() == ["action.proposed", "action.approved"]


@pytest.mark.parametrize("end", ["withdrawn", "expired"])
def test_it_ends_between_the_approvers_checks_and_their_consent(scene, dana, omar, monkeypatch, end):
    plan = scene.deployment().propose("scale", replicas=5, headers=dana)
    carry_out = approving.carry_out

    def late(*arguments):
        scene.post(f"/{plan['id']}/withdraw", {}, dana) if end == "withdrawn" else run_out(plan)
        carry_out(*arguments)

    monkeypatch.setattr(approving, "carry_out", late)
    assert code(scene.approve(plan, omar)) == (409, end)
    ended = scene.read(plan)
    assert (ended["state"], ended["approver"], scene.proxy.attempts) == (end, "", 0)
    assert told() == ["action.proposed", f"action.{end}"]


def test_a_busy_pool_leaves_it_waiting(scene, dana, omar):
    plan = scene.deployment().propose("scale", replicas=3, headers=dana)
    holder = scene.plan("scale", replicas=2)
    Action.objects.filter(pk=holder["id"]).update(lock=f"local/{scene.logged(plan).plan.lock}")
    assert code(scene.approve(plan, omar)) == (409, "busy")
    assert (scene.logged(plan).state, scene.logged(plan).approver, told()) == (
        "proposed",
        "",
        ["action.proposed"],
    )


def test_it_expires_once_by_a_worker_or_by_a_reader(scene, dana, settings):
    settings.PROPOSAL_HOURS = 2
    first, second = (scene.deployment().propose("pause", headers=dana), scene.propose("pause", headers=dana))
    action = scene.logged(first)
    assert action.expires_at - action.proposed_at == timedelta(hours=2)
    assert not PERIODIC[0].has_work()

    run_out(first)
    assert PERIODIC[0].has_work()
    advance_actions()
    assert scene.logged(first).state == "expired"
    run_out(second)
    assert Client(headers=dana).get("/api/v1/actions?state=proposed").json()["count"] == 0
    expire_overdue()
    assert told() == ["action.proposed"] * 2 + ["action.expired"] * 2


def test_one_person_and_their_tokens_can_have_only_so_many_waiting(scene, dana, monkeypatch):
    monkeypatch.setattr(asking, "MOST_WAITING", 1)
    maker = account("requester")
    one, two = (bearer_made_by(maker, "requester") for _ in range(2))
    first = scene.deployment().propose("pause", headers=one)
    scene.propose("pause", headers=dana)
    second = scene.ask("pause", headers=two).json()
    assert code(scene.post(f"/{second['id']}/propose", {"reason": "Again"}, two)) == (
        409,
        "too_many_proposals",
    )
    scene.post(f"/{first['id']}/withdraw", {}, one)
    assert scene.post(f"/{second['id']}/propose", {"reason": "Again"}, two).status_code == 200
    assert code(scene.post(f"/{second['id']}/propose", {"reason": "Again"}, two)) == (409, "already_proposed")


def test_a_proposal_holds_nothing_up(scene, dana):
    scene.machine_pool().propose("rollout", headers=dana)
    assert Client(headers=dana).get("/api/v1/actions?state=open").json()["count"] == 0
    scene.do("rollout")


def test_a_pool_rollout_runs_under_its_approvers_role(scene, dana, omar):
    plan = scene.machine_pool(2).propose("rollout", headers=dana)
    assert scene.approve(plan, omar).status_code == 200
    assert PoolRollout.objects.get().sponsor_id == scene.logged(plan).approver_id
    Token.objects.filter(name="dana").delete()
    assert scene.finish(plan).state == "succeeded"


def test_a_return_runs_under_its_approvers_role_and_is_not_asked_again(scene, dana, omar, settings):
    settings.REQUIRE_APPROVAL = "!absent"
    scene.deployment().change(BOUNDS)
    until = (timezone.now() + timedelta(hours=3)).isoformat()
    plan = scene.propose("set-bounds", max=12, until=until, headers=dana)
    assert scene.approve(plan, omar).status_code == 200
    assert scene.finish(plan).state == "succeeded"

    ScheduledReturn.objects.update(at=timezone.now(), due=timezone.now())
    advance_return(plan["id"])
    assert scene.pool["metadata"]["annotations"][keys.AUTOSCALER_MAX] == "9"
    assert ScheduledReturn.objects.get().attempt.author == "omar (token) (scheduled)"


def test_with_impersonation_only_the_approver_needs_the_permission(scene, dana, omar, settings):
    settings.IMPERSONATE = True
    plan = scene.deployment().propose("replace", scene.machines()[0], headers=dana)
    assert plan["checks"][0]["result"] == "not-checked"
    assert code(scene.approve(plan, omar)) == (409, "blocked")

    rules = [{"apiGroups": ["cluster.x-k8s.io"], "resources": ["machines"], "verbs": ["delete"]}]
    scene.server.user("capi-dashboard:token:omar", rules, scene.namespace)
    wait_for(lambda: scene.approve(plan, omar).status_code == 200)
    assert (scene.logged(plan).acts_as, len(scene.deleting())) == (["capi-dashboard:token:omar"], 1)

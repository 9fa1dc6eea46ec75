"""A preview's checks, against a real management cluster and a real workload cluster."""

import pytest
from django.utils import timezone

from pools.campaigns.models import PREVIEW_LIFETIME, Campaign, CampaignStep
from pools.campaigns.planning import checking
from pools.campaigns.running.fleet_checks import FleetChecks
from pools.campaigns.running.next_moves import Objection
from pools.worker.campaigns import advance_campaign
from tests.support.campaigning import FLUX, NEW, OLD, checked, confirm, preview, states
from tests.support.pages import text_of
from tests.support.people import signed_in
from tests.support.workload import add_budget, add_node, add_pod, put_secret, reader_access


def results(plan):
    return {
        each["cluster"]: {one["name"]: one["result"] for one in each["checks"]} for each in plan["checks"]
    }


def skipped(plan):
    return {step["name"]: step["code"] for step in plan["skipped"]}


@pytest.fixture
def read(estate, workload, settings):
    """`read(cluster)` turns reading on for it, and gives a function that blocks one worker's drain."""
    settings.WORKLOAD_SECRETS = True

    def read(cluster):
        put_secret(estate.server, estate.namespace, cluster, reader_access(workload))
        for machine in estate.server.list("Machine", estate.namespace):
            if machine["spec"]["clusterName"] == cluster:
                # Tests share the workload cluster, so each Node needs a name of its own.
                name = machine["metadata"]["name"]
                moved = {"status": {"nodeRef": {"name": f"{estate.namespace}-{name}"}}}
                estate.server.patch("Machine", estate.namespace, name, moved, status=True)
                add_node(workload, f"{estate.namespace}-{name}")
                if "-web" in name:
                    node = f"{estate.namespace}-{name}"
        estate.refresh()

        def block_a_drain():
            pods = workload.new_namespace()
            add_budget(workload, pods, "ledger-budget", {}, healthy=1, needed=1)
            add_pod(workload, pods, "ledger-0", node)

        return block_a_drain

    return read


def control_plane_version(estate, cluster):
    plane = estate.server.get("KubeadmControlPlane", estate.namespace, f"{cluster}-control-plane")
    return plane["spec"]["version"]


def test_each_cluster_passes_fails_or_is_not_checked(estate, read):
    estate.make(blocked={}, fine={}, unread={}, whole={"topology": True})
    read("blocked")(), read("fine"), read("whole")()
    first = preview(estate.operator)
    assert {result for each in results(first).values() for result in each.values()} == {"not-checked"}
    assert (first["checking"], first["to_acknowledge"]) == (True, ["unknown-version", "not-checked"])

    plan = checked(estate.operator, first)
    drains = {"blocked": "failed", "whole": "failed", "unread": "not-checked", "fine": "passed"}
    assert results(plan) == {
        name: {"writes": "passed", "new-machines": "passed", "drain": drain} for name, drain in drains.items()
    }
    assert list(results(plan)) == list(drains)
    budget = next(each for each in plan["guards"] if each["code"] == "budget-blocks-drain")
    assert [name.rpartition("/")[2] for name in budget["reasons"][0]["targets"]] == ["blocked-web", "whole"]
    assert set(plan["to_acknowledge"]) == {"unknown-version", "budget-blocks-drain", "drain-unchecked"}
    assert (estate.proxy.landed, Campaign.objects.get().due) == ([], None)

    page = text_of(signed_in("viewer").get(plan["url"]))
    assert ("2 failed 1 not checked 1 passed" in page, "ledger" in page) == (True, False)


def test_a_budget_that_came_after_the_preview_stops_it_before_the_control_plane(estate, read):
    estate.make(a={})
    block_a_drain = read("a")
    estate.start()
    block_a_drain()

    shown = estate.work()
    assert (shown["code"], states(shown)) == ("step-held", ["pending", "held"])
    assert (shown["to_acknowledge"], control_plane_version(estate, "a")) == (["budget-blocks-drain"], OLD)

    assert estate.control("resume", acknowledge=shown["to_acknowledge"]).status_code == 200
    estate.work()
    assert control_plane_version(estate, "a") == NEW


@pytest.mark.parametrize("finished_meanwhile", [False, True])
def test_confirming_early_accepts_nothing_that_the_checks_find(estate, read, finished_meanwhile):
    estate.make(a={})
    read("a")()
    early = preview(estate.operator)
    if finished_meanwhile:
        checked(estate.operator, early)
    else:
        assert confirm(estate.operator, early, acknowledge=["unknown-version"]).status_code == 422
    answer = [*early["to_acknowledge"], "budget-blocks-drain"]
    assert confirm(estate.operator, early, acknowledge=answer).status_code == 200

    estate.id = early["id"]
    assert (states(estate.work()), control_plane_version(estate, "a")) == (["pending", "held"], OLD)


def test_a_control_plane_that_cannot_roll_is_skipped(estate):
    estate.make(a={"version": f"{OLD}+rke2r1"})
    plan = checked(estate.operator, preview(estate.operator, {"rollout": True}))
    assert (skipped(plan), results(plan)["a"]["writes"]) == ({"a-control-plane": "unsupported"}, "failed")
    assert ([step["name"] for step in plan["steps"]], plan["machines"]) == (["a-web"], 2)


def test_a_blocked_canary_takes_its_pools_along_and_another_takes_its_place(estate):
    estate.make(a={}, b={}, c={"env": "prod"})
    change = {"versions": [NEW], "templates": {"a-control-plane": "typo"}}
    waves = [{"selector": "!env", "canary": 1}, {"selector": ""}]
    plan = checked(estate.operator, preview(estate.operator, change, waves))
    assert skipped(plan) == {"a-control-plane": "unsupported", "a-web": "control-plane-skipped"}
    assert {step["cluster"] for step in plan["steps"] if step["canary"]} == {"b"}

    change["templates"]["b-control-plane"] = "typo"
    early = preview(estate.operator, change, waves)
    assert "empty-wave" in checked(estate.operator, early)["to_acknowledge"]
    answer = [*early["to_acknowledge"], "empty-wave"]
    assert confirm(estate.operator, early, acknowledge=answer).status_code == 409

    change["templates"]["c-control-plane"] = "typo"
    assert not checked(estate.operator, preview(estate.operator, change, waves))["allowed"]


def test_a_write_that_is_not_permitted_fails_unless_git_makes_it(estate, settings):
    estate.make(direct={}, git={})
    for kind, name in (("KubeadmControlPlane", "git-control-plane"), ("MachineDeployment", "git-web")):
        estate.change(kind, name, {"metadata": {"labels": FLUX}})
    settings.IMPERSONATE = True
    plan = checked(estate.operator, preview(estate.operator))
    assert skipped(plan) == {"direct-control-plane": "no-permission", "direct-web": "control-plane-skipped"}
    assert {name: each["writes"] for name, each in results(plan).items()} == {
        "direct": "failed",
        "git": "not-checked",
    }


def test_the_checks_settle_who_applies_a_steps_field(estate):
    estate.make(a={}).change("MachineDeployment", "a-web", {"metadata": {"labels": FLUX}})
    early = preview(estate.operator)
    assert early["steps"][1]["warnings"] == ["gitops"]
    pool = estate.server.get("MachineDeployment", estate.namespace, "a-web")
    applied = {key: pool[key] for key in ("apiVersion", "kind")} | {"spec": pool["spec"]}
    path = estate.server.path("MachineDeployment", estate.namespace, "a-web")
    estate.server.request("PATCH", f"{path}?fieldManager=Terraform", applied, "application/apply-patch+yaml")
    estate.change("MachineDeployment", "a-web", {"metadata": {"labels": dict.fromkeys(FLUX)}})
    step = checked(estate.operator, early)["steps"][1]
    assert (step["warnings"], step["gitops"]) == (["generated"], None)


def test_a_frozen_pool_is_still_checked(estate):
    estate.make(a={})
    estate.change("Cluster", "a", {"metadata": {"annotations": {"capi-dashboard.io/freeze": "Sale"}}})
    plan = checked(
        estate.operator, preview(estate.operator, {"versions": [NEW], "templates": {"a-web": "typo"}})
    )
    assert (skipped(plan), plan["steps"][0]["warnings"]) == ({"a-web": "unsupported"}, ["frozen"])


def test_an_unreachable_management_cluster_is_not_checked_and_keeps_its_steps(estate):
    estate.make(a={})
    estate.proxy.down = True
    plan = checked(estate.operator, preview(estate.operator, {"rollout": True}))
    assert set(results(plan)["a"].values()) == {"not-checked"}
    assert (len(plan["steps"]), plan["to_acknowledge"]) == (2, ["no-fresh-read"])


def test_a_fault_in_one_cluster_leaves_the_others_checked(estate, monkeypatch):
    estate.make(a={}, b={})
    real = checking.own_plans

    def faulty(steps, *rest):
        if steps[0].cluster == "a":
            raise ZeroDivisionError
        return real(steps, *rest)

    monkeypatch.setattr(checking, "own_plans", faulty)
    plan = checked(estate.operator, preview(estate.operator, {"rollout": True}))
    assert {name: each["writes"] for name, each in results(plan).items()} == {
        "a": "not-checked",
        "b": "passed",
    }


def test_an_expired_preview_is_not_checked(estate):
    estate.make(a={})
    plan = preview(estate.operator)
    Campaign.objects.update(planned_at=timezone.now() - PREVIEW_LIFETIME)
    advance_campaign(plan["id"])
    assert (Campaign.objects.get().due, Campaign.objects.get().checked_at) == (None, None)


def test_an_early_answer_is_refused_once_the_checks_have_left_a_step_out(estate):
    estate.make(a={})
    early = preview(estate.operator, {"versions": [NEW], "templates": {"a-web": "typo"}})
    plan = checked(estate.operator, early)
    assert (len(early["steps"]), skipped(plan)) == (2, {"a-web": "unsupported"})
    reply = confirm(estate.operator, early)
    assert (reply.status_code, reply.json()["error"]["code"]) == (409, "changed")
    assert confirm(estate.operator, plan).status_code == 200


def test_a_control_plane_whose_write_failed_has_its_cluster_checked_again(estate, read):
    estate.make(a={})
    block_a_drain = read("a")
    estate.start()
    CampaignStep.objects.filter(number=1).update(started_at=timezone.now(), state="failed")
    assert estate.work()["code"] == "step-failed"
    block_a_drain()
    estate.control("resume")
    assert (states(estate.work()), control_plane_version(estate, "a")) == (["pending", "held"], OLD)


def test_a_control_plane_waits_for_a_pool_that_git_no_longer_applies(estate):
    estate.make(a={}).change("MachineDeployment", "a-web", {"metadata": {"labels": FLUX}})
    estate.start()
    estate.change("MachineDeployment", "a-web", {"metadata": {"labels": dict.fromkeys(FLUX)}})
    assert (states(estate.work()), control_plane_version(estate, "a")) == (["pending", "held"], OLD)
    estate.control("resume")
    assert estate.play()["state"] == "succeeded"


def test_a_control_plane_waits_while_the_health_of_a_later_pool_is_unknown(estate, monkeypatch):
    estate.make(a={}).start()
    doubt = Objection("doubt", "unknown", "The health of a-web is unknown.")
    with monkeypatch.context() as patched:
        patched.setattr(FleetChecks, "_doubts", lambda _, step, pools: [doubt] * (not step.leads))
        shown = estate.work()
    assert (shown["state"], control_plane_version(estate, "a")) == ("waiting", OLD)
    assert "Step 2, a-web in a, cannot be checked" in shown["cause"]
    assert estate.play()["state"] == "succeeded"


def test_a_step_that_writes_what_git_does_not_hold_awaits_no_commit(estate, monkeypatch):
    """The simulated fleet has no K3s, so its kubeadm control plane is told that its entry would jam."""
    monkeypatch.setattr(
        "pools.actions.planning.actions.rollout._entry_would_jam",
        lambda situation: bool(situation.pool.control),
    )
    estate.make(a={"topology": True})
    estate.change("Cluster", "a", {"metadata": {"labels": FLUX}})
    plan = checked(estate.operator, preview(estate.operator, {"rollout": True}))
    assert [bool(step["gitops"]) for step in plan["steps"]] == [False, True]

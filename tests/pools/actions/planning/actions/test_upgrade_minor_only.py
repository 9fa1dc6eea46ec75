"""Upgrades where the provider acts only on the minor version, and the cloud picks the patch."""

import pytest

from pools.status.clock import Clock
from pools.status.summary import summarise_cluster
from tests.support.eks import arrive_at, eks, in_topology, report_kubelets
from tests.support.health import summary_of
from tests.support.objects import NOW, VERSION, put
from tests.support.planning import guard, levels, plan_for, verdict_on, write_to

PATCH, MINOR = "v1.33.9", "v1.34.9"


def group_of(fleet):
    return fleet.find("MachinePool", "group")


@pytest.mark.parametrize("asked", ["v1.33", "v1.33.1", VERSION, PATCH, "v1.33.12"])
def test_a_patch_is_blocked_whatever_patch_is_set(asked):
    fleet, plane = eks(asked)
    plans = [plan_for(fleet, "upgrade", each, version=PATCH) for each in (plane, group_of(fleet))]
    assert list(map(levels, plans)) == [{"provider-ignores": "block"}] * 2
    assert "by itself" in plans[0].blocks[0].instead
    assert "spec.amiVersion" in plans[1].blocks[0].instead


def test_a_self_managed_pool_takes_the_patch():
    fleet, _ = eks()
    assert levels(plan_for(fleet, "upgrade", fleet.deployment(), version=PATCH)) == {}


def test_a_pinned_node_group_takes_a_patch_only_with_a_new_image_and_new_instances():
    fleet, _ = eks(awsLaunchTemplate={"ami": {"id": "ami-old"}})
    group = group_of(fleet)
    report_kubelets(group, VERSION)
    assert levels(plan_for(fleet, "upgrade", group, version=PATCH)) == {"pinned-image": "block"}
    assert levels(plan_for(fleet, "upgrade", group, version=PATCH, image="ami-old")) == {
        "provider-ignores": "block"
    }
    plan = plan_for(fleet, "upgrade", group, version=PATCH, image="ami-new")
    write_to(fleet, *plan.writes)
    assert verdict_on(fleet, plan).state == "verifying"
    group["spec"]["providerIDList"] = [f"{each}-new" for each in group["spec"]["providerIDList"]]
    report_kubelets(group, PATCH)
    assert verdict_on(fleet, plan).message == f"The pool runs {PATCH}."


def test_the_echoed_patch_is_not_what_a_control_plane_runs():
    fleet, plane = eks()
    plan = plan_for(fleet, "upgrade", plane, version=MINOR)
    assert "acts only on v1.34," in plan.notes[-1]
    arrive_at(plane, MINOR)
    outcome = verdict_on(fleet, plan)
    assert outcome.state == "succeeded"
    assert (
        outcome.message.startswith("The pool runs v1.34. ") and f"{MINOR} is not confirmed" in outcome.message
    )
    summary, (cluster, _) = summary_of(fleet, plane), summarise_cluster(fleet.cluster_records(), Clock(NOW))
    assert {summary.service_version, summary.effective_version, cluster.version} == {"v1.34"}


@pytest.mark.parametrize(("kubelet", "runs"), [("v1.34.2", "v1.34"), (MINOR, MINOR), ("v1.34.11", "v1.34")])
def test_a_node_group_has_arrived_on_whichever_patch_the_cloud_picked(kubelet, runs):
    fleet, plane = eks()
    arrive_at(plane, MINOR)
    group = group_of(fleet)
    report_kubelets(group, VERSION)
    plan = plan_for(fleet, "upgrade", group, version=MINOR)
    write_to(fleet, *plan.writes)
    assert verdict_on(fleet, plan).state == "verifying"
    report_kubelets(group, kubelet)
    assert verdict_on(fleet, plan).message.split(". ")[0].rstrip(".") == f"The pool runs {runs}"
    assert not summary_of(fleet, group).progress.under_way


def test_a_topology_in_which_nothing_would_take_a_patch_is_blocked():
    fleet, plane = eks()
    in_topology(fleet, plane, group_of(fleet))
    report_kubelets(group_of(fleet), "v1.33.2")
    plan = plan_for(fleet, "upgrade", fleet.cluster, version=PATCH)
    assert levels(plan) == {"provider-ignores": "block"}
    assert "spec.amiVersion" in plan.blocks[0].instead
    assert plan_for(fleet, "upgrade", fleet.cluster, version=MINOR).allowed


def test_a_topology_says_which_pools_take_a_patch():
    fleet, plane = eks()
    group, web = group_of(fleet), fleet.deployment(replicas=0)
    in_topology(fleet, plane, group, web)
    plan = plan_for(fleet, "upgrade", fleet.cluster, version=PATCH)
    assert levels(plan) == {"provider-ignores": "warn"}
    assert "eks and group" in guard(plan, "provider-ignores").message
    assert plan.notes == ("Then these follow: web.",)
    write_to(fleet, *plan.writes)
    arrive_at(plane, PATCH)
    assert not summary_of(fleet, group).progress.under_way
    assert verdict_on(fleet, plan).state == "verifying"
    put(web, "spec.template.spec.version", PATCH)
    outcome = verdict_on(fleet, plan)
    assert outcome.state == "succeeded"
    assert f"runs v1.33. web is on {PATCH}. No patch is named for eks and group" in outcome.message

"""A new image, instance type or template, for pools that no topology owns."""

import copy
from datetime import timedelta

import msgspec
import pytest

from pools.actions.execution.recheck import recheck
from pools.actions.planning.build_plan import decide
from pools.actions.planning.buttons import form, offers
from pools.actions.planning.plan import BadRequest, PlanChanged
from pools.actions.planning.template_copies import manifest_of
from tests.support.eks import arrive_at, eks
from tests.support.objects import INFRA, NOW, VERSION, Fleet, ago, annotate, put, set_condition
from tests.support.planning import (
    changes,
    guard,
    levels,
    plan_for,
    request_for,
    situation_of,
    verdict_on,
    write_to,
)
from tests.support.rollbacks import Watched
from topology.records import keys

REFERENCE = "spec.template.spec.infrastructureRef.name"
LATER = NOW + timedelta(minutes=1)


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.plane = fleet.control_plane()
    return fleet


@pytest.fixture
def web(fleet):
    pool = fleet.deployment(machine_kind="AWSMachine")
    spec = {
        "ami": {"id": "ami-old"},
        "instanceType": "m5.large",
        "cloudInit": {"secretPrefix": "hidden-text"},
    }
    put(fleet.infra(pool), "spec.template.spec", spec)
    # Its MachineSet must not share the reference.
    pool["spec"] = copy.deepcopy(pool["spec"])
    return pool


def test_a_deployment_gets_a_copy_of_its_template_and_then_the_reference(fleet, web):
    plan = plan_for(fleet, "change", web, image="ami-new", instance_type="m5.large")
    create, patch = plan.writes
    assert (create.verb, patch.verb, plan.guards, plan.destructive) == ("create", "patch", (), True)
    assert changes(plan) == {
        ("AWSMachineTemplate", "spec.template.spec.ami.id"): "ami-new",
        ("MachineDeployment", REFERENCE): create.ref.name,
    }
    assert plan.sentence.startswith("On web, change the image from ami-old to ami-new.")
    assert b"hidden-text" not in msgspec.json.encode(plan)


def test_the_copy_differs_only_in_the_field_and_no_tool_takes_it_for_its_own(fleet, web):
    original = fleet.infra(web)
    original["metadata"]["labels"] |= {"team": "shop", "kustomize.toolkit.fluxcd.io/name": "fleet"}
    for key in ("argocd.argoproj.io/tracking-id", "kubectl.kubernetes.io/last-applied-configuration", "note"):
        annotate(original, key, "hidden-text")
    plan = plan_for(fleet, "change", web, image="ami-new")
    made, expected = manifest_of(plan.writes[0], original), copy.deepcopy(original["spec"])
    put(expected, "template.spec.ami.id", "ami-new")
    assert made["spec"] == expected
    assert made["metadata"]["labels"] == {keys.CLUSTER_LABEL: "shop", "team": "shop"}
    assert [key for key in made["metadata"]["annotations"] if keys.OUR_PREFIX not in key] == ["note"]
    assert [each["uid"] for each in made["metadata"]["ownerReferences"]] == [fleet.cluster["metadata"]["uid"]]
    assert b"hidden-text" not in msgspec.json.encode(plan)


def test_a_second_attempt_uses_the_copy_that_the_first_one_left(fleet, web):
    first = plan_for(fleet, "change", web, image="ami-new")
    write_to(fleet, first.writes[0])
    second = plan_for(fleet, "change", web, image="ami-new")
    assert [each.intent for each in second.writes] == [first.writes[1].intent]
    assert "spec.template.spec.ami.id: ami-old → ami-new" in second.notes
    assert plan_for(fleet, "change", web, image="ami-other").writes[0].verb == "create"


def test_a_copy_that_someone_has_edited_or_is_deleting_is_not_used(fleet, web):
    create = plan_for(fleet, "change", web, image="ami-new").writes[0]
    write_to(fleet, create)
    made = fleet.find(create.ref.kind, create.ref.name)
    put(made, "spec.template.spec.instanceType", "t3.nano")
    made["metadata"]["generation"] = 2
    assert levels(plan_for(fleet, "change", web, image="ami-new")) == {"template-changed": "block"}
    made["metadata"]["deletionTimestamp"] = "2026-06-01T11:00:00Z"
    assert levels(plan_for(fleet, "change", web, image="ami-new")) == {"template-gone": "block"}


def test_it_has_succeeded_only_once_every_machine_is_of_the_new_template(fleet, web):
    plan = plan_for(fleet, "change", web, instance_type="m6i.large", image="ami-old")
    write_to(fleet, *plan.writes)
    assert verdict_on(fleet, plan).message.startswith("Waiting for 3 old machines to be replaced.")
    assert verdict_on(fleet, plan, overdue=True).state == "no_effect"
    old = fleet.machines(web)
    fleet.machine_set(web, "web-b", 3, revision=2)
    for machine in old[1:]:
        fleet.objects.remove(machine)
    assert verdict_on(fleet, plan).state == "verifying"
    fleet.objects.remove(old[0])
    assert verdict_on(fleet, plan).message == "web has the new instance type. 3 machines replaced."
    put(web, REFERENCE, "web")
    assert verdict_on(fleet, plan).state == "diverged"


def test_a_control_planes_machines_are_not_taken_for_new_while_they_still_say_that_they_are_up_to_date(fleet):
    plan = plan_for(fleet, "change", fleet.plane, image="kindest/node:new")
    assert ("KubeadmControlPlane", "spec.machineTemplate.spec.infrastructureRef.name") in changes(plan)
    write_to(fleet, *plan.writes)
    assert verdict_on(fleet, plan).message.startswith("Waiting for 3 old machines")


def test_it_meets_the_guards_of_a_rollout(fleet, web):
    put(web, "spec.rollout.strategy.type", "OnDelete")
    put(web, "spec.template.spec.version", "v1.31.0")
    put(
        web,
        "spec.template.spec.bootstrap.configRef",
        {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfigTemplate", "name": "web"},
    )
    found = levels(plan_for(fleet, "change", web, image="ami-new"))
    assert (found["on-delete"], found["no-replacement"]) == ("warn", "warn")
    annotate(web, keys.FREEZE)
    put(web, "spec.paused", True)
    found = levels(plan_for(fleet, "change", web, image="ami-new"))
    assert (found["frozen"], found["paused"]) == ("block", "block")


def test_a_slip_of_the_keys_rolls_nothing(fleet, web):
    assert levels(plan_for(fleet, "change", web, instance_type="M5.large")) == {"no-change": "block"}
    assert levels(plan_for(fleet, "change", web, image='ami-new"')) == {"unsupported": "block"}


def test_a_value_that_someone_else_has_changed_is_not_overwritten(fleet, web):
    def asking(image, expected):
        return levels(plan_for(fleet, "change", web, image=image, **{"from": {"image": expected}}))

    assert asking("ami-new", "ami-old") == {}
    assert asking("ami-new", "ami-older") == {"other-value": "block"}
    assert asking("ami-old", "ami-older") == {"no-change": "block"}


def test_git_is_told_to_copy_the_template(fleet, web):
    web["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = "fleet"
    snippet = guard(plan_for(fleet, "change", web, image="ami-new"), "gitops").snippet
    assert snippet.startswith("# Copy web under this name, and set:\n")
    assert "id: ami-new" in snippet and "kind: MachineDeployment" in snippet


def test_another_template_must_exist_and_shows_how_it_differs(fleet, web):
    assert levels(plan_for(fleet, "change", web, template="web-2")) == {"unsupported": "block"}
    fleet.add(INFRA, "AWSMachineTemplate", "web-2", {"template": {"spec": {"ami": {"id": "ami-new"}}}})
    plan = plan_for(fleet, "change", web, template="web-2")
    assert changes(plan) == {("MachineDeployment", REFERENCE): "web-2"}
    assert "spec.template.spec.instanceType: m5.large → not set" in plan.notes
    assert plan.hardware[0].image == "ami-new"
    assert not plan_for(fleet, "change", web, template="web-2", image="ami-3").allowed


@pytest.mark.parametrize(
    ("kind", "spec", "reason"),
    [
        ("Metal3Machine", {"image": {"url": "http://images/old"}}, "Its checksum must change with it."),
        ("ExampleMachine", {"image": "old"}, "does not know what else must change"),
        ("ExampleMachine", {}, "knows of no field that sets the image"),
        ("OpenStackMachine", {"image": {"filter": {"tags": ["a", "b"]}}}, "several values"),
        ("AzureMachine", {"image": {"computeGallery": {"version": "1.0.0"}}}, "not an image in a form"),
    ],
)
def test_a_template_that_cannot_be_written_is_refused_with_the_reason(fleet, kind, spec, reason):
    pool = fleet.deployment(machine_kind=kind)
    put(fleet.infra(pool), "spec.template.spec", spec)
    assert reason in guard(plan_for(fleet, "change", pool, image="new"), "unsupported").message


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("AWSManagedMachinePool", {"instanceType": "m5.large"}),
        ("AzureManagedMachinePool", {"sku": "Standard_D4s_v5"}),
        ("GCPManagedMachinePool", {"machineType": "e2-medium"}),
        ("ROSAMachinePool", {"instanceType": "m5.large"}),
    ],
)
def test_a_type_that_the_provider_does_not_change_is_blocked(fleet, kind, spec):
    pool = fleet.machine_pool(kind=kind, spec=spec)
    assert (
        "cannot be changed"
        in guard(plan_for(fleet, "change", pool, instance_type="big"), "unsupported").message
    )
    assert "instance_type" not in [each.name for each in form("change", fleet.records(pool))]


def test_a_pool_with_nothing_to_change_has_a_button_that_says_why(fleet):
    pool = fleet.machine_pool(
        kind="AzureManagedMachinePool", spec={"sku": "Standard_D4s_v5", "osType": "Linux"}
    )
    (offer,) = (each for each in offers(fleet.records(pool), NOW) if each.action == "change")
    assert "webhook refuses it" in offer.blocked.message


def test_a_node_group_takes_a_release_and_waits_for_new_instances():
    fleet, _ = eks(amiType="AL2023_x86_64_STANDARD")
    group = fleet.find("MachinePool", "group")
    assert not plan_for(fleet, "change", group, image="ami-123").allowed
    plan = plan_for(fleet, "change", group, image="1.33.4-20260501")
    assert changes(plan) == {("AWSManagedMachinePool", "spec.amiVersion"): "1.33.4-20260501"}
    write_to(fleet, *plan.writes)
    assert verdict_on(fleet, plan).state == "verifying"
    group["spec"]["providerIDList"] = [f"{each}-new" for each in group["spec"]["providerIDList"]]
    assert verdict_on(fleet, plan).state == "succeeded"


def test_a_node_group_takes_no_second_change_while_the_first_is_moving():
    fleet, _ = eks(amiVersion="1.33.4-20260501")
    group = fleet.find("MachinePool", "group")
    group["metadata"]["managedFields"] = [{"manager": "manager", "time": ago(minutes=2)}]
    request = request_for("change", group, image="1.33.4-20260601")

    def levels_at(now, *old_ids):
        return levels(decide(request, situation_of(fleet.objects, request, now, old_ids=frozenset(old_ids))))

    left = group["spec"]["providerIDList"][0]
    assert levels_at(NOW, left, "gone") == {"rollout-under-way": "block"}
    assert levels_at(NOW, "gone") == levels_at(NOW + timedelta(hours=1), left) == {}


def test_an_instance_that_comes_after_the_preview_is_not_taken_for_a_changed_one(fleet):
    pool = fleet.machine_pool(kind="AWSMachinePool", spec={"awsLaunchTemplate": {"ami": {"id": "ami-old"}}})
    plan = plan_for(fleet, "change", pool, image="ami-new")
    assert recheck(plan, 0, situation_of(fleet.objects, plan.request))
    pool["spec"]["providerIDList"][0] += "-successor"
    with pytest.raises(PlanChanged, match="instances that the preview did not know of"):
        recheck(plan, 0, situation_of(fleet.objects, plan.request))


def test_a_new_type_mentions_the_autoscalers_capacity_annotations(fleet, web):
    annotate(web, f"{keys.AUTOSCALER_CAPACITY}/cpu", "2")
    assert "describe the old type" in " ".join(plan_for(fleet, "change", web, instance_type="big").notes)
    assert "describe the old type" not in " ".join(plan_for(fleet, "change", web, image="ami-new").notes)


def test_a_change_that_rolls_nothing_says_so_before_and_after(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool", spec={"template": {"vmSize": "D4"}})
    plan = plan_for(fleet, "change", pool, instance_type="D8")
    assert (levels(plan), plan.destructive) == ({"only-new-machines": "warn"}, True)
    assert plan.sentence.endswith("replaces 1 of its instances, and leaves the rest.")
    group = fleet.machine_pool("group", "GCPMachinePool", spec={"instanceType": "n2"})
    untouched = plan_for(fleet, "change", group, instance_type="n4")
    assert untouched.sentence.endswith("No instance is replaced.") and not untouched.destructive
    write_to(fleet, *plan.writes)
    assert verdict_on(fleet, plan).state == "verifying"
    fleet.now = LATER
    assert "Only new machines get it" in verdict_on(fleet, plan).message
    set_condition(fleet.infra(pool), "ScaleSetRunning", "False", "Failed", "SkuNotAvailable: D8")
    outcome = verdict_on(fleet, plan, overdue=True)
    assert outcome.state == "failed" and "SkuNotAvailable" in outcome.message


def test_an_upgrade_of_a_pinned_deployment_takes_the_image_and_makes_the_copy(fleet, web):
    assert [(each.name, each.required) for each in form("upgrade", fleet.records(web))] == [
        ("version", True),
        ("image", True),
    ]
    plan = plan_for(fleet, "upgrade", web, version="v1.33.9", image="ami-new")
    assert list(changes(plan).values()) == ["ami-new", "v1.33.9", plan.writes[0].ref.name]
    assert plan.hardware[0].kubelet == "v1.33.9"
    same = plan_for(fleet, "upgrade", web, version=VERSION, image="ami-new")
    assert same.sentence == f"Move web to ami-new. It stays on {VERSION}."


@pytest.mark.parametrize(
    "typed", [" ami-new\n", '"ami-new"', "`ami-new`", '"ami-new",', "ami-new,", "\u200bami-new\xa0"]
)
def test_an_image_is_taken_as_people_paste_it(fleet, web, typed):
    assert plan_for(fleet, "change", web, image=typed).request.params == {"image": "ami-new"}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"image": " "}, "at least one new value"),
        ({"from": {"image": "ami-old"}}, "at least one new value"),
        ({"image": "ami-new", "from": {"size": "a"}}, "'size' is not a parameter"),
        ({"image": "https://me:secret@images/a"}, "no credentials"),
        ({"image": ["ami-new"]}, "must be a name or an ID"),
        ({"variables": {"key": "secret"}}, "'key' is not a variable that may be changed"),
    ],
)
def test_a_bad_request_is_told_why(fleet, web, params, message):
    with pytest.raises(BadRequest, match=message) as raised:
        plan_for(fleet, "change", web, **params)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("replicas", [0, 1])
def test_an_image_that_the_provider_refuses_is_no_success_though_no_old_instance_is_left(fleet, replicas):
    spec = {"awsLaunchTemplate": {"ami": {"id": "ami-old"}}}
    pool = fleet.machine_pool(kind="AWSMachinePool", replicas=replicas, spec=spec)
    plan = plan_for(fleet, "change", pool, image="ami-typo")
    write_to(fleet, *plan.writes)
    assert verdict_on(fleet, plan).state == "verifying"
    fleet.now = LATER
    # The cloud has replaced a reclaimed instance, from the launch template that it has.
    pool["spec"]["providerIDList"] = [f"{each}-new" for each in pool["spec"]["providerIDList"]]
    set_condition(fleet.infra(pool), "LaunchTemplateReady", "False", "Failed", "InvalidAMIID.NotFound")
    outcome = verdict_on(fleet, plan, overdue=True)
    assert outcome.state == "failed" and "InvalidAMIID" in outcome.message
    set_condition(fleet.infra(pool), "LaunchTemplateReady", "True")
    assert verdict_on(fleet, plan).state == "succeeded"


def test_the_silence_of_a_paused_provider_is_no_success(fleet):
    pool = fleet.machine_pool(kind="GCPMachinePool", spec={"instanceType": "n2"})
    plan = plan_for(fleet, "change", pool, instance_type="n4")
    write_to(fleet, *plan.writes)
    fleet.now = LATER
    annotate(fleet.infra(pool), keys.PAUSED)
    outcome = verdict_on(fleet, plan)
    assert outcome.state == "verifying" and "paused" in outcome.message


@pytest.mark.parametrize("present", ["projects/p/global/images/a", "projects/p/global/images/family/a"])
def test_a_family_goes_where_the_image_is_if_that_is_set(fleet, present):
    pool = fleet.machine_pool(kind="GCPMachinePool", spec={"image": present})
    family = "projects/p/global/images/family/b"
    plan = plan_for(fleet, "upgrade", pool, version="v1.33.9", image=family)
    assert changes(plan)["GCPMachinePool", "spec.image"] == family


def test_an_upgrade_of_a_node_group_that_was_given_a_release_asks_for_another():
    fleet, plane = eks(amiVersion="1.33.4-20260501")
    arrive_at(plane, "v1.34.0")
    group = fleet.find("MachinePool", "group")
    assert [each.name for each in form("upgrade", fleet.records(group))] == ["version", "image"]
    warning = guard(plan_for(fleet, "upgrade", group, version="v1.34.0"), "pinned-image")
    assert warning.level == "warn" and "spec.amiVersion" in warning.message
    assert levels(plan_for(fleet, "upgrade", group, version="v1.34.0", image="1.34.1-20260601")) == {}


def test_a_rollback_does_not_take_out_an_image_type_that_the_cloud_would_keep(fleet):
    pool = fleet.machine_pool(kind="GCPManagedMachinePool")
    watched = Watched(fleet, pool)
    plan = plan_for(fleet, "change", pool, image="UBUNTU_CONTAINERD")
    assert "Roll back cannot undo this" in " ".join(plan.notes)
    write_to(fleet, *plan.writes)
    assert levels(watched.plan())["provider-ignores"] == "block"


def test_a_rollback_puts_back_the_one_type_of_a_mixed_policy(fleet):
    policy = {"mixedInstancesPolicy": {"overrides": [{"instanceType": "m5.large"}]}}
    pool = fleet.machine_pool(kind="AWSMachinePool", spec=policy)
    watched = Watched(fleet, pool)
    # History must not share the list.
    fleet.infra(pool)["spec"] = copy.deepcopy(policy)
    write_to(fleet, *plan_for(fleet, "change", pool, instance_type="m6i.large").writes)
    assert list(changes(watched.plan()).values()) == [[{"instanceType": "m5.large"}]]


def test_going_back_to_a_template_during_a_rollout_is_not_said_to_replace_every_machine(fleet, web):
    write_to(fleet, *plan_for(fleet, "change", web, image="ami-new").writes)
    fleet.machine_set(web, "web-b", 1, revision=2)
    assert (
        "Every machine that differs is replaced." in plan_for(fleet, "change", web, template="web").sentence
    )

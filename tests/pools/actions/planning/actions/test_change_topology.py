"""Changes that go through a topology: an entry's overrides, and a Cluster's variables and class."""

from datetime import timedelta

import msgspec
import pytest

from pools.actions.planning.buttons import form
from pools.actions.planning.request import as_form
from tests.support.objects import CORE, NOW, Fleet, ago, annotate, put, set_condition
from tests.support.planning import (
    add_class,
    add_topology,
    changes,
    guard,
    levels,
    plan_for,
    request_for,
    verdict_on,
    write_to,
)
from tests.support.rollbacks import Watched, new_template
from topology.records import keys

OVERRIDES = "spec.topology.workers.machineDeployments[web].variables.overrides"
TYPES = {"ami": "string", "disk": "integer", "tags": "object", "key": "string"}


@pytest.fixture
def fleet(settings):
    settings.CLUSTER_VARIABLES = ["ami", "disk", "tags"]
    fleet = Fleet()
    fleet.control_plane()
    fleet.web, fleet.jobs = (fleet.deployment(name, machine_kind="AWSMachine") for name in ("web", "jobs"))
    put(fleet.infra(fleet.web), "spec.template.spec.ami.id", "ami-old")
    add_topology(fleet, fleet.web)
    add_topology(fleet, fleet.jobs, variables={"overrides": [{"name": "ami", "value": "ami-own"}]})
    fleet.variables = [{"name": "ami", "value": "ami-old"}, {"name": "key", "value": "hidden-text"}]
    fleet.cluster["spec"]["topology"]["variables"] = fleet.variables
    schemas = [{"name": name, "schema": {"openAPIV3Schema": {"type": type}}} for name, type in TYPES.items()]
    add_class(fleet, variables=schemas)
    reconciled(fleet)
    return fleet


def reconciled(fleet):
    set_condition(fleet.cluster, "TopologyReconciled", "True")
    fleet.cluster["status"]["conditions"][-1]["observedGeneration"] = fleet.cluster["metadata"]["generation"]


def written(fleet, plan):
    write_to(fleet, *plan.writes)
    fleet.cluster["metadata"]["generation"] += 1
    fleet.now = NOW + timedelta(minutes=1)
    return plan


def rolled(fleet, pool):
    for machine in fleet.machines(pool):
        fleet.objects.remove(machine)
    fleet.machine_set(pool, "web-b", 3, revision=2)


def test_an_image_overrides_the_one_listed_variable_that_holds_it(fleet, settings):
    plan = plan_for(fleet, "change", fleet.web, image="ami-new")
    assert changes(plan) == {("Cluster", f"{OVERRIDES}[ami].value"): "ami-new"}
    assert b"hidden-text" not in msgspec.json.encode(plan)
    settings.CLUSTER_VARIABLES = []
    assert levels(plan_for(fleet, "change", fleet.web, image="ami-new")) == {"topology-owned": "block"}


def test_an_image_that_two_variables_hold_overrides_both_for_this_pool_alone(fleet, settings):
    settings.CLUSTER_VARIABLES = ["ami", "key"]
    fleet.variables[1]["value"] = "ami-old"
    plan = plan_for(fleet, "change", fleet.web, image="ami-new")
    assert changes(plan) == {("Cluster", f"{OVERRIDES}[{name}].value"): "ami-new" for name in ("ami", "key")}
    assert plan_for(fleet, "change", fleet.cluster, variables={"key": "ami-new"}).hardware == ()


def test_the_form_has_the_listed_variables_that_the_class_defines(fleet):
    fields = form("change", fleet.records(fleet.jobs))
    assert [each.name for each in fields] == ["variables.ami", "variables.disk", "variables.tags"]
    assert fields[0].help == "It is now ami-own."
    assert form("change", fleet.cluster_records())[-1].name == "class"


def test_a_forms_text_takes_the_type_of_the_variable(fleet):
    typed = {"variables.ami": "", "variables.disk": " 80 ", "variables.tags": '{"a": "b"}'}
    plan = plan_for(fleet, "change", fleet.web, **typed)
    assert list(changes(plan).values()) == [80, {"a": "b"}]
    assert request_for("change", fleet.web, **as_form(plan.request.params)) == plan.request
    quoted = plan_for(fleet, "change", fleet.web, **{"variables.ami": '"ami-new"'})
    assert list(changes(quoted).values()) == ["ami-new"]
    wrong = plan_for(fleet, "change", fleet.web, variables={"disk": "80 GB"})
    assert guard(wrong, "unsupported").message == "disk is of type integer."


def test_a_value_that_is_hidden_is_not_overwritten(fleet):
    fleet.variables[0]["value"] = "https://me:hidden-text@images/a"
    plan = plan_for(fleet, "change", fleet.cluster, variables={"ami": "ami-new"})
    assert not plan.allowed and b"hidden-text" not in msgspec.json.encode(plan)


def test_an_override_has_succeeded_only_once_the_topology_has_passed_it_on_and_the_pool_has_rolled(fleet):
    plan = written(fleet, plan_for(fleet, "change", fleet.web, image="ami-new"))
    assert verdict_on(fleet, plan).message == "Waiting for the topology to apply it."
    new_template(fleet, fleet.web, "web-2", ami={"id": "ami-new"})
    assert verdict_on(fleet, plan).message.startswith("Waiting for 3 old machines")
    rolled(fleet, fleet.web)
    assert verdict_on(fleet, plan).state == "succeeded"


def test_an_override_that_no_patch_uses_has_no_effect(fleet):
    plan = written(fleet, plan_for(fleet, "change", fleet.web, variables={"disk": 80}))
    reconciled(fleet)
    assert verdict_on(fleet, plan).state == "no_effect"


def test_a_variable_that_leads_to_another_image_is_no_success(fleet):
    plan = written(fleet, plan_for(fleet, "change", fleet.web, image="ami-new"))
    new_template(fleet, fleet.web, "web-2", ami={"id": "ami-old"}, sshKeyName="ami-new")
    reconciled(fleet)
    rolled(fleet, fleet.web)
    assert verdict_on(fleet, plan).state == "diverged"


def test_a_clusters_variable_reaches_the_pools_that_do_not_override_it(fleet):
    annotate(fleet.jobs, keys.FREEZE)
    plan = plan_for(fleet, "change", fleet.cluster, variables={"ami": "ami-new"})
    assert changes(plan) == {("Cluster", "spec.topology.variables[ami].value"): "ami-new"}
    assert ([each.name for each in plan.awaits], plan.hardware[0].image) == (["web"], "ami-new")
    assert levels(plan_for(fleet, "change", fleet.cluster, variables={"disk": 1})) == {"frozen": "block"}

    written(fleet, plan)
    assert verdict_on(fleet, plan).state == "verifying"
    new_template(fleet, fleet.web, "web-2", ami={"id": "ami-new"})
    reconciled(fleet)
    assert verdict_on(fleet, plan).message.startswith("web: Waiting for 3 old machines")
    rolled(fleet, fleet.web)
    assert verdict_on(fleet, plan).state == "succeeded"
    fleet.variables[0]["value"] = "ami-third"
    assert verdict_on(fleet, plan).state == "diverged"


def test_a_topology_that_fails_or_does_not_say_what_it_has_seen_is_no_success(fleet):
    plan = written(fleet, plan_for(fleet, "change", fleet.cluster, variables={"disk": 80}))
    set_condition(fleet.cluster, "TopologyReconciled", "True")
    assert verdict_on(fleet, plan, overdue=True).state == "no_effect"
    set_condition(fleet.cluster, "TopologyReconciled", "False", "ReconcileFailed", "patch disk: no such path")
    outcome = verdict_on(fleet, plan, overdue=True)
    assert outcome.state == "failed" and "no such path" in outcome.message
    reconciled(fleet)
    assert verdict_on(fleet, plan).message == "The topology has applied it. No pool's templates changed."


def test_a_class_must_exist_and_have_the_clusters_worker_classes(fleet):
    def moving():
        return plan_for(fleet, "change", fleet.cluster, **{"class": "next"})

    assert "finds no ClusterClass" in moving().blocks[0].message
    other = fleet.add(CORE, "ClusterClass", "next", {"workers": {"machineDeployments": [{"class": "big"}]}})
    assert "no worker class general" in moving().blocks[0].message
    other["spec"]["workers"]["machineDeployments"].append({"class": "general"})
    assert changes(moving()) == {("Cluster", "spec.topology.classRef.name"): "next"}
    assert len(moving().awaits) == 2
    fleet.cluster["spec"]["topology"]["version"] = "v1.34.0"
    assert levels(moving())["upgrade-pending"] == "block"


def test_a_rollback_takes_out_the_override_whatever_else_has_changed_for_the_cluster(fleet):
    watched = Watched(fleet, fleet.web)
    fleet.variables[1]["value"] = "another-hidden-text"
    watched.look()
    written(fleet, plan_for(fleet, "change", fleet.web, image="ami-new"))
    new_template(fleet, fleet.web, "web-2", ami={"id": "ami-new"})
    plan = watched.plan()
    assert changes(plan) == {("Cluster", f"{OVERRIDES}[ami]"): None}
    assert b"hidden-text" not in msgspec.json.encode([plan, watched.history])


def test_a_rollback_after_a_change_of_the_whole_cluster_takes_only_its_own_pool_back(fleet):
    watched = Watched(fleet, fleet.web)
    written(fleet, plan_for(fleet, "change", fleet.cluster, variables={"ami": "ami-new"}))
    new_template(fleet, fleet.web, "web-2", ami={"id": "ami-new"})
    plan = watched.plan()
    assert changes(plan) == {("Cluster", f"{OVERRIDES}[ami].value"): "ami-old"}
    assert "This pool overrides it" in " ".join(plan.notes)


def test_a_clusters_change_is_no_success_once_a_pool_has_been_rolled_back(fleet):
    watched = Watched(fleet, fleet.web)
    plan = written(fleet, plan_for(fleet, "change", fleet.cluster, variables={"ami": "ami-new"}))
    new_template(fleet, fleet.web, "web-2", ami={"id": "ami-new"})
    written(fleet, watched.plan())
    new_template(fleet, fleet.web, "web-3", ami={"id": "ami-old"})
    reconciled(fleet)
    rolled(fleet, fleet.web)
    outcome = verdict_on(fleet, plan)
    assert (outcome.state, outcome.message) == ("diverged", "web now overrides ami with another value.")


def test_an_override_is_not_judged_by_the_rollout_of_an_earlier_one(fleet):
    written(fleet, plan_for(fleet, "change", fleet.web, variables={"tags": {"a": "b"}}))
    disk = written(fleet, plan_for(fleet, "change", fleet.web, variables={"disk": 80}))
    image = written(fleet, plan_for(fleet, "change", fleet.web, image="ami-new"))
    new_template(fleet, fleet.web, "web-2", ami={"id": "ami-old"}, additionalTags={"a": "b"})
    rolled(fleet, fleet.web)
    assert [verdict_on(fleet, each).state for each in (disk, image)] == ["verifying", "verifying"]
    set_condition(fleet.cluster, "TopologyReconciled", "False", "ReconcileFailed", "patch disk: no such path")
    outcome = verdict_on(fleet, disk, overdue=True)
    assert outcome.state == "failed" and "no such path" in outcome.message


def test_a_pool_that_shows_the_new_image_does_not_wait_for_a_topology_that_fails_elsewhere(fleet):
    plan = written(fleet, plan_for(fleet, "change", fleet.web, image="ami-new"))
    new_template(fleet, fleet.web, "web-2", ami={"id": "ami-new"})
    rolled(fleet, fleet.web)
    set_condition(fleet.cluster, "TopologyReconciled", "False", "ReconcileFailed", "jobs: refused")
    assert verdict_on(fleet, plan).state == "succeeded"


def test_a_control_plane_whose_bootstrap_settings_change_is_not_taken_for_updated_in_place(fleet):
    plane = fleet.find("KubeadmControlPlane", "control")
    add_topology(fleet, plane)
    for machine in fleet.machines(plane):
        annotate(fleet.infra(machine), keys.CLONED_FROM, "control")
    plan = written(fleet, plan_for(fleet, "change", plane, variables={"disk": 80}))
    put(plane, "spec.kubeadmConfigSpec.preKubeadmCommands", ["resize 80"])
    reconciled(fleet)
    assert verdict_on(fleet, plan).message.startswith("Waiting for 3 old machines")
    for machine in fleet.machines(plane):
        set_condition(machine, "UpToDate", "True", since=ago(seconds=-30))
    assert verdict_on(fleet, plan).state == "succeeded"


@pytest.mark.parametrize("whole_cluster", [False, True])
def test_a_variable_that_holds_a_type_which_the_provider_does_not_change_is_blocked(
    fleet, settings, whole_cluster
):
    settings.CLUSTER_VARIABLES = ["key"]
    fleet.variables[1]["value"] = "Standard_D4s_v5"
    pool = fleet.machine_pool(kind="AzureManagedMachinePool", spec={"sku": "Standard_D4s_v5"})
    add_topology(fleet, pool)
    target = fleet.cluster if whole_cluster else pool
    plan = plan_for(fleet, "change", target, **{"variables.key": "Standard_D8s_v5"})
    assert not plan.allowed and "webhook refuses it" in guard(plan, "unsupported").message


def test_the_preview_of_dropping_an_override_names_the_clusters_value(fleet):
    put(fleet.infra(fleet.jobs), "spec.template.spec.ami.id", "ami-own")
    plan = plan_for(fleet, "change", fleet.jobs, variables={"ami": None})
    assert plan.sentence.startswith("On jobs, change the variable ami from ami-own to ami-old.")
    assert plan.hardware[0].image == "ami-old"
    fleet.variables[0]["value"] = "ami-own"
    plan = plan_for(fleet, "change", fleet.jobs, variables={"ami": None})
    assert "Every machine is replaced" not in plan.sentence and not plan.hardware


def test_defaults_that_cluster_api_fills_into_a_list_are_not_someone_elses_edit(fleet):
    plan = written(
        fleet, plan_for(fleet, "change", fleet.cluster, variables={"tags": {"disks": [{"gb": 1}]}})
    )
    fleet.variables[-1]["value"] = {"disks": [{"gb": 1, "type": "ssd"}]}
    assert verdict_on(fleet, plan).state == "verifying"
    fleet.variables[-1]["value"] = {"disks": [{"gb": 1}, {"gb": 2}]}
    assert verdict_on(fleet, plan).state == "diverged"


def test_a_variable_that_the_topology_rejects_is_not_quoted(fleet):
    plan = written(fleet, plan_for(fleet, "change", fleet.cluster, variables={"disk": 80}))
    words = r'spec.topology.variables[key]: Invalid value: "\"hidden-text\"": variable is not defined'
    set_condition(fleet.cluster, "TopologyReconciled", "False", "ReconcileFailed", words)
    message = verdict_on(fleet, plan).message
    assert "variables[key]" in message and "variable is not defined" in message
    assert "hidden-text" not in message


def test_a_machine_pools_bootstrap_config_is_not_said_to_be_unchanged(fleet):
    pool = fleet.machine_pool(kind="AWSMachinePool")
    add_topology(fleet, pool)
    plans = [plan_for(fleet, "change", each, variables={"disk": 80}) for each in (pool, fleet.cluster)]
    for plan in plans:
        written(fleet, plan)
        reconciled(fleet)
    own, whole = (verdict_on(fleet, plan).message for plan in plans)
    assert "bootstrap config" in own and "bootstrap config" in whole and "No patch" not in own


def test_a_clusters_change_is_no_success_while_a_pool_cannot_be_read(fleet):
    pool = fleet.machine_pool(kind="GCPMachinePool")
    add_topology(fleet, pool)
    plan = written(fleet, plan_for(fleet, "change", fleet.cluster, variables={"disk": 80}))
    reconciled(fleet)
    fleet.objects.remove(fleet.infra(pool))
    assert verdict_on(fleet, plan).message.startswith("Waiting for workers to be read.")


def test_a_provider_gets_time_to_object_to_what_the_topology_passed_on_late(fleet):
    pool = fleet.machine_pool(kind="GCPMachinePool", spec={"image": "ami-old"})
    add_topology(fleet, pool)
    plan = written(fleet, plan_for(fleet, "change", pool, image="ami-new"))
    reconciled(fleet)
    fleet.infra(pool)["spec"]["image"] = "ami-new"
    entry = {"manager": "capi-topology", "time": ago(seconds=-55), "fieldsV1": {"f:spec": {"f:image": {}}}}
    fleet.infra(pool)["metadata"]["managedFields"] = [entry]
    assert verdict_on(fleet, plan).state == "verifying"
    fleet.now += timedelta(minutes=1)
    assert verdict_on(fleet, plan).state == "succeeded"


def test_a_rollback_that_replaces_nothing_waits_for_the_topology(fleet):
    pool = fleet.machine_pool(kind="GCPMachinePool", spec={"image": "ami-old"})
    add_topology(fleet, pool)
    watched = Watched(fleet, pool)
    written(fleet, plan_for(fleet, "change", pool, image="ami-new"))
    fleet.infra(pool)["spec"]["image"] = "ami-new"
    plan = written(fleet, watched.plan())
    assert verdict_on(fleet, plan).message == "Waiting for the topology to apply it."
    fleet.infra(pool)["spec"]["image"] = "ami-old"
    reconciled(fleet)
    assert verdict_on(fleet, plan).state == "succeeded"

from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from pools.history.batch import HistoryBatch
from pools.history.rollouts.detector import RolloutDetector
from pools.history.rollouts.previous_recipe import recipe_history
from pools.history.rollouts.store import save
from pools.status.state.recipe import Recipe
from tests.support.objects import NOW, VERSION, Fleet, put, set_condition
from tests.support.planning import (
    add_topology,
    changes,
    guard,
    levels,
    verdict_on,
    write_to,
)
from tests.support.rollbacks import Watched, new_template
from tests.support.status import observed

NEWER = VERSION.rpartition(".")[0] + ".99"
TEMPLATE = "spec.template.spec.infrastructureRef.name"


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.plane = fleet.control_plane()
    return fleet


def test_a_deployment_goes_back_to_the_template_and_version_of_its_old_machine_set(fleet):
    web = fleet.deployment()
    new_template(fleet, web, "web-2")
    put(web, "spec.template.spec.version", NEWER)
    fleet.machine_set(web, "web-b", 1, revision=2)
    web["spec"]["paused"] = True

    plan = Watched(fleet, web).plan()

    assert changes(plan) == {
        ("MachineDeployment", TEMPLATE): "web",
        ("MachineDeployment", "spec.template.spec.version"): VERSION,
        ("MachineDeployment", "spec.paused"): None,
    }
    assert levels(plan) == {"downgrade": "warn"}


def test_it_is_blocked_where_nothing_shows_an_earlier_state(fleet):
    assert levels(Watched(fleet, fleet.deployment()).plan()) == {"no-previous": "block"}


def test_it_is_blocked_where_the_template_has_gone(fleet):
    web = fleet.deployment()
    watched, old = Watched(fleet, web), fleet.infra(web)
    new_template(fleet, web, "web-2")
    fleet.objects.remove(old)
    assert guard(watched.plan(), "template-gone").level == "block"


def test_a_second_rollback_warns_that_it_applies_the_change_again(fleet):
    web = fleet.deployment()
    watched = Watched(fleet, web)
    new_template(fleet, web, "web-2")
    assert "redoes-change" not in levels(watched.plan())
    put(web, TEMPLATE, "web")
    assert levels(watched.plan())["redoes-change"] == "warn"


@pytest.mark.parametrize(("later", "level"), [(NEWER, "warn"), ("v1.99.0", "block")])
def test_a_control_plane_goes_back_a_patch_but_not_a_minor(fleet, later, level):
    watched = Watched(fleet, fleet.plane)
    fleet.plane["spec"]["version"] = later
    assert levels(watched.plan())["downgrade"] == level


def test_a_control_plane_is_not_back_while_its_machines_only_look_up_to_date(fleet):
    put(fleet.plane, "spec.kubeadmConfigSpec.format", "cloud-config")
    watched = Watched(fleet, fleet.plane)
    put(fleet.plane, "spec.kubeadmConfigSpec.format", "ignition")
    plan = watched.plan()
    assert changes(plan) == {("KubeadmControlPlane", "spec.kubeadmConfigSpec.format"): "cloud-config"}
    put(fleet.plane, "spec.kubeadmConfigSpec.format", "cloud-config")
    assert verdict_on(fleet, plan).state == "verifying"


def test_a_machine_pool_gets_its_fields_back_and_loses_a_section_that_was_added(fleet):
    launch = {"instanceType": "m5.large", "ami": {"id": "ami-1"}}
    pool = fleet.machine_pool(kind="AWSMachinePool", spec={"awsLaunchTemplate": launch, "maxSize": 5})
    watched = Watched(fleet, pool)
    launch |= {"ami": {"id": "ami-2"}, "rootVolume": {"size": 80}}
    fleet.infra(pool)["spec"]["maxSize"] = 9
    assert changes(watched.plan()) == {
        ("AWSMachinePool", "spec.awsLaunchTemplate.ami.id"): "ami-1",
        ("AWSMachinePool", "spec.awsLaunchTemplate.rootVolume"): None,
    }


def test_a_redacted_field_is_named_and_not_guessed(fleet):
    put(fleet.plane, "spec.kubeadmConfigSpec.preKubeadmCommands", ["login hunter2"])
    watched = Watched(fleet, fleet.plane)
    put(fleet.plane, "spec.kubeadmConfigSpec.preKubeadmCommands", ["login hunter3"])
    plan = watched.plan()
    assert "preKubeadmCommands" in guard(plan, "no-previous").message
    assert b"hunter" not in msgspec.json.encode([plan, watched.history])


def test_a_managed_pool_and_a_topology_keep_their_version(fleet):
    managed, generated = fleet.machine_pool(kind="AWSManagedMachinePool"), fleet.deployment()
    add_topology(fleet, generated)
    for pool in (managed, generated):
        watched = Watched(fleet, pool)
        put(pool, "spec.template.spec.version", NEWER)
        put(fleet.cluster, "spec.topology.version", NEWER)
        assert levels(watched.plan())["downgrade"] == "block"


@pytest.mark.parametrize(("before", "after"), [("m5.large", "m6i.large"), ("hunter2", "hunter3")])
def test_a_topology_gets_an_override_back_only_if_the_template_showed_its_value(fleet, before, after):
    web = fleet.deployment(machine_kind="AWSMachine")
    override = {"name": "size", "value": before}
    add_topology(fleet, web, variables={"overrides": [override]})
    put(fleet.infra(web), "spec.template.spec.instanceType", "m5.large")
    watched = Watched(fleet, web)
    override["value"] = after
    watched.look()
    new_template(fleet, web, "web-2", instanceType="m6i.large")

    plan = watched.plan()

    path = "spec.topology.workers.machineDeployments[web].variables.overrides[size].value"
    assert changes(plan) == ({("Cluster", path): before} if before == "m5.large" else {})
    assert b"hunter" not in msgspec.json.encode([plan, watched.history])


def test_a_rollout_that_was_stored_without_recipes_still_gives_the_earlier_settings(fleet, db):
    web = fleet.deployment()
    detector = RolloutDetector.meet("test", fleet.records(web))
    observed(detector, fleet.records(web), NOW)
    new_template(fleet, web, "web-2")
    observed(detector, fleet.records(web), NOW + timedelta(minutes=1))
    known, record = replace(detector.known, recipes=None), replace(detector.record, before=None, diff=None)
    save("test", HistoryBatch(known={record.key: (NOW, known)}, rollouts={record.id: (record, None)}))
    fleet.objects.remove(fleet.find("MachineSet", "web-a"))

    assert recipe_history("test", fleet.records(web)).previous == Recipe(VERSION, "web")
    web["metadata"]["uid"] = "another pool of the same name"
    assert recipe_history("test", fleet.records(web)).previous is None


def launch_template(fleet):
    launch = {"instanceType": "m5.large", "rootVolume": {"size": 20}}
    pool = fleet.machine_pool(
        kind="AWSMachinePool", machine_kind="AWSMachine", spec={"awsLaunchTemplate": launch}
    )
    for machine in fleet.machines(pool):
        fleet.infra(machine)["spec"]["instanceType"] = "m5.large"
    return pool, launch, Watched(fleet, pool)


def test_an_auto_scaling_group_replaces_even_the_instances_that_match(fleet):
    _, launch, watched = launch_template(fleet)
    launch["instanceType"] = "m5.xlarge"
    plan = watched.plan()
    assert "replaces every instance" in " ".join(plan.notes)

    launch["instanceType"] = "m5.large"
    assert verdict_on(fleet, plan).message.startswith("Waiting for 3 old machines to be replaced.")


@pytest.mark.parametrize("change", ["a version with no image", "a root volume"])
def test_undoing_what_started_no_refresh_replaces_nothing(fleet, change):
    pool, launch, watched = launch_template(fleet)
    if change == "a root volume":
        launch["rootVolume"] = {"size": 80}
    else:
        put(pool, "spec.template.spec.version", NEWER)
        set_condition(
            fleet.infra(pool), "LaunchTemplateReady", "False", "LaunchTemplateCreateFailed", "no AMI"
        )
    plan = watched.plan()
    assert "replaces every instance" not in " ".join(plan.notes)

    write_to(fleet, *plan.writes)
    assert verdict_on(fleet, plan).state == "succeeded"

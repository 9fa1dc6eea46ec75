from datetime import timedelta

import pytest

from pools.status.state.target import REPLACE_BEFORE, REPLACE_PAUSED
from tests.support.objects import NOW, VERSION, Fleet, ago, annotate, put, set_condition
from tests.support.rolling import NEW, Scene, stamp
from tests.support.status import progress, status_at, summary_with
from topology.records import Unseen, Workload, keys, read_node


def at_a_glance(scene):
    return progress(scene.records, scene.now)


def test_a_settled_pool_is_idle():
    found = at_a_glance(Scene())

    assert (found.state, found.updated, found.total, found.under_way) == ("idle", 4, 4, False)


def test_old_kubelets_mean_an_unfinished_rollout_however_green_the_status():
    scene = Scene().upgrade()
    scene.pool["status"]["upToDateReplicas"] = 5

    found = at_a_glance(scene)

    assert (found.state, found.updated, found.waiting) == ("rolling", 0, 4)
    assert found.change == f"{VERSION} → {NEW}"
    assert set(status_at(scene.records, scene.now).members.up_to_date.values()) == {False}


def test_progress_is_equal_while_nothing_changes():
    scene = Scene(replicas=8)
    scene.look()
    scene.upgrade().look(seconds=5)
    for _ in range(3):
        before = scene.replace().look(seconds=30)

    assert before.forecast is not None
    assert scene.look(seconds=7) == before


@pytest.mark.parametrize(
    ("kind", "spec", "field"),
    [
        ("AzureMachinePool", {"template": {"image": {"id": "/images/old"}}}, "spec.template.image.id"),
        ("AWSMachinePool", {"awsLaunchTemplate": {"ami": {"id": "ami-1"}}}, "spec.awsLaunchTemplate.ami.id"),
    ],
)
def test_a_pinned_image_keeps_an_upgrade_from_starting(kind, spec, field):
    scene = Scene(kind, spec=spec)
    scene.look()

    found = scene.upgrade().look(seconds=5)

    assert (found.state, found.code) == ("stalled", "pinned-image")
    assert "will not start" in found.cause
    assert field in found.cause


def test_a_pinned_image_that_changes_with_the_version_rolls():
    scene = Scene("AzureMachinePool", spec={"template": {"image": {"id": "/images/old"}}})
    scene.look()
    scene.upgrade().look(seconds=1)
    infra = scene.fleet.infra(scene.pool)
    infra["spec"]["template"]["image"]["id"], infra["metadata"]["generation"] = "/images/new", 2

    found = scene.look(seconds=2)

    assert found.state == "rolling"
    assert found.change == f"{VERSION} → {NEW}; Image /images/old → /images/new"
    assert scene.detector.ended == []


def test_a_new_machine_that_never_joins_stalls_it_and_the_versions_are_set_side_by_side():
    scene = Scene("MachineDeployment")
    control = scene.fleet.control_plane()
    control["spec"]["version"] = control["status"]["version"] = NEW
    scene.upgrade().new_set(2)
    scene.add(ready=False)
    assert at_a_glance(scene.wait(minutes=2)).state == "rolling"

    found = at_a_glance(scene.wait(minutes=40))

    assert (found.state, found.blocker.name, found.since) == ("stalled", "new-1", NOW)
    [finding] = [
        each
        for each in summary_with(scene.records, scene.now, found).findings
        if each.code == "rollout-stalled"
    ]
    assert finding.details == (
        f"Control plane: {NEW}",
        f"Wanted for this pool: {NEW}",
        f"Running on 4 machines: {VERSION}",
    )


def test_one_trigger_that_makes_four_sets_is_one_rollout_with_counts_per_set():
    scene = Scene("MachineDeployment")
    scene.look()
    put(scene.pool, "spec.rollout.after", stamp(scene.now))
    for revision in (2, 3, 4, 5):
        scene.new_set(revision)
        scene.add()
        found = scene.look(seconds=20)

    assert scene.detector.ended == []
    assert [(each.machines, each.current) for each in found.sets] == [
        (4, False),
        *[(1, False)] * 3,
        (1, True),
    ]
    assert (found.updated, found.old) == (1, 7)


def test_a_controller_that_reports_rolling_for_ever_is_not_believed():
    scene = Scene("MachineDeployment")
    put(scene.pool, "spec.rollout.after", scene.owner["metadata"]["creationTimestamp"])
    scene.pool["status"]["upToDateReplicas"] = 0
    set_condition(scene.pool, "RollingOut", "True")

    assert at_a_glance(scene).state == "idle"


def test_azure_says_which_instances_have_the_latest_model():
    scene = Scene("AzureMachinePool")
    for machine in scene.old[:3]:
        del scene.fleet.infra(machine)["status"]["latestModelApplied"]

    found = at_a_glance(scene)

    assert (found.state, found.updated, found.source) == ("rolling", 1, "provider")


def test_an_azure_instance_that_is_still_being_made_is_no_rollout():
    scene = Scene("AzureMachinePool")
    scene.fleet.infra(scene.add(ready=False))["status"] = {"provisioningState": "Creating"}

    assert at_a_glance(scene).state == "idle"
    assert status_at(scene.records, scene.now).members.up_to_date["new-1"] is None


@pytest.mark.parametrize(
    ("kubelet", "state"),
    [("v1.33.4-eks-113cf36", "idle"), ("v1.33.4+rke2r1", "idle"), ("v1.33.9-gke.100", "idle"),
     ("v1.33.3-eks-113cf36", "rolling"), ("v1.32.9-eks-113cf36", "rolling"), ("v1.33.40", "rolling")],
)  # fmt: skip
def test_vendor_suffixes_and_a_vendors_later_patch_are_no_difference(kubelet, state):
    scene = Scene("AWSMachinePool")
    scene.pool["status"]["versions"] = [{"version": kubelet, "replicas": 4}]

    assert at_a_glance(scene).state == state


def test_a_managed_service_that_upgraded_by_itself_is_not_rolling_back():
    scene = Scene("AzureManagedMachinePool")
    scene.pool["status"]["versions"] = [{"version": NEW, "replicas": 4}]

    assert at_a_glance(scene).state == "idle"


def test_the_dashboards_own_replacement_lasts_until_the_last_new_machine_works():
    scene = Scene().replace(3)
    annotate(scene.pool, REPLACE_BEFORE, ago(minutes=1))
    scene.drop(scene.old.pop())
    assert at_a_glance(scene).state == "rolling"

    scene.add()
    assert at_a_glance(scene).state == "idle"


def test_a_workload_clusters_nodes_give_exact_progress_on_any_release():
    scene = Scene("AWSManagedMachinePool").upgrade()
    ids = scene.pool["spec"]["providerIDList"]
    scene.extra = [Workload(meta=Workload.meta_for("default", "shop"), state="live")]
    for number, (version, ready) in enumerate(
        [(NEW, "True"), (NEW, "False"), (VERSION, "True"), (VERSION, "True")]
    ):
        status = {
            "nodeInfo": {"kubeletVersion": f"{version}-eks-1"},
            "conditions": [{"type": "Ready", "status": ready}],
        }
        raw = {
            "metadata": {"name": f"workers-{number}"},
            "spec": {"providerID": ids[number]},
            "status": status,
        }
        scene.extra.append(read_node({"apiVersion": "v1", "kind": "Node", **raw}, "default", "shop"))

    found = scene.look()

    assert (found.updated, found.in_flight, found.waiting, found.estimate) == (1, 1, 2, False)
    assert list(status_at(scene.records, scene.now).members.up_to_date.values()) == [True, True, False, False]
    assert scene.detector.record.samples[-1].ready == 3


def test_an_estimate_that_sees_no_turnover_becomes_unknown_and_never_finished():
    scene = Scene("AzureManagedMachinePool")
    scene.look()
    assert scene.upgrade().look(seconds=5).estimate

    found = scene.look(hours=1)
    assert (found.state, found.updated, found.sentence) == ("unknown", None, "Progress unknown")
    assert "in place" in found.cause

    scene.look(days=1)
    assert [rollout.outcome for rollout in scene.detector.ended] == ["unknown"]
    assert not scene.look(seconds=10).under_way


def test_an_unreachable_cluster_makes_progress_unknown():
    scene = Scene().upgrade()
    set_condition(scene.fleet.cluster, "RemoteConnectionProbe", "False")

    found = at_a_glance(scene)

    assert (found.state, found.updated, found.code) == ("unknown", None, "unreachable")


def test_machines_that_cannot_be_listed_do_not_finish_a_rollout():
    scene = Scene().upgrade()
    scene.look()
    scene.fleet.objects = [raw for raw in scene.fleet.objects if raw["kind"] != "Machine"]
    meta = Unseen.meta_for(keys.CORE_GROUP, "Machine")
    scene.extra = [Unseen(meta=meta, group=keys.CORE_GROUP, unseen_kind="Machine", reason="forbidden")]

    assert scene.look(seconds=10).state == "unknown"
    assert scene.detector.ended == []


def test_a_scheduled_rollout_waits_for_its_time():
    scene = Scene("MachineDeployment")
    put(scene.pool, "spec.rollout.after", stamp(NOW + timedelta(hours=2)))

    found = scene.look()
    assert (found.state, found.code, found.updated) == ("waiting", "scheduled", 0)
    assert found.starts_at == NOW + timedelta(hours=2)

    later = scene.look(hours=2, seconds=5)
    assert (later.state, later.id) == ("rolling", found.id)


def test_pausing_a_machine_pool_does_not_stop_its_provider():
    scene = Scene().upgrade()
    annotate(scene.pool, keys.PAUSED)
    assert at_a_glance(scene).state == "rolling"

    annotate(scene.fleet.infra(scene.pool), keys.PAUSED)
    assert at_a_glance(scene).state == "paused"


def test_a_provider_that_replaces_nothing_is_waiting_and_says_so():
    found = at_a_glance(Scene("OCIMachinePool").upgrade().wait(days=3))

    assert (found.state, found.code) == ("waiting", "not-replaced")


@pytest.mark.parametrize(("value", "state"), [(None, "rolling"), ("paused", "paused"), ("halted", "stalled")])
def test_the_dashboards_own_replacement_of_a_pool_is_a_rollout(value, state):
    scene = Scene()
    annotate(scene.pool, REPLACE_BEFORE, ago(minutes=1))
    if value:
        annotate(scene.pool, REPLACE_PAUSED, value)

    found = at_a_glance(scene.replace())

    assert (found.state, found.sentence) == (state, "1 of 4 machines replaced")


def test_one_broken_machine_is_no_stall_while_others_move():
    scene = Scene("MachineDeployment")
    scene.upgrade().new_set(2)
    put(scene.add(ready=False), "status.deprecated.v1beta1.failureMessage", "No capacity")
    assert at_a_glance(scene).state == "stalled"

    scene.add(ready=False)
    assert at_a_glance(scene).state == "rolling"


def test_a_pool_that_shows_no_versions_is_not_called_idle():
    fleet = Fleet()
    found = progress(fleet.records(fleet.machine_pool(kind="AWSManagedMachinePool")), NOW)
    assert (found.state, found.updated, found.under_way) == ("unknown", None, False)
    assert "does not report which version" in found.cause


def test_a_rollout_is_not_stuck_for_longer_than_it_has_existed():
    scene = Scene()
    scene.look()
    scene.upgrade().look(seconds=5)
    begun, broken = scene.now, scene.add(ready=False)
    put(broken, "metadata.creationTimestamp", stamp(begun - timedelta(hours=2)))
    for condition in broken["status"]["conditions"]:
        condition["lastTransitionTime"] = stamp(begun - timedelta(hours=2))

    found = scene.look(seconds=300)

    assert (found.state, found.stuck_since) == ("stalled", begun)

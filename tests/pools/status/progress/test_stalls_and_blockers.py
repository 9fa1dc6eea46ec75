"""A rollout is finished, rolling or stalled only if that is really so."""

from datetime import timedelta

import pytest

from pools.history.rollouts.current_status import time_left
from pools.history.rollouts.detector import RolloutDetector
from pools.history.rollouts.notifications import take_notices
from pools.status.state.target import REPLACE_BEFORE
from tests.support.health import BUDGET_MESSAGE, summary_of, written
from tests.support.objects import NOW, VERSION, Fleet, ago, annotate, put, ref_to, set_condition
from tests.support.planning import levels, plan_for
from tests.support.related import warning_event
from tests.support.rolling import NEW, Scene, stamp
from tests.support.status import observed, progress, summary_with
from topology.records import keys
from topology.records.related_reading import read_warning


def test_a_new_control_plane_machine_whose_etcd_member_is_unhealthy_does_not_finish_it():
    fleet = Fleet()
    pool = fleet.control_plane()
    detector = RolloutDetector.meet("local", fleet.records(pool))
    pool["spec"]["version"] = NEW
    observed(detector, fleet.records(pool), NOW)
    for machine in fleet.machines(pool):
        machine["spec"]["version"] = machine["status"]["nodeInfo"]["kubeletVersion"] = NEW
    set_condition(machine, "EtcdMemberHealthy", "False", "NotHealthy", since=ago(minutes=20))

    found = observed(detector, fleet.records(pool), NOW + timedelta(minutes=1)).progress
    assert (found.state, found.updated, found.blocker.name, detector.ended) == ("stalled", 2, "control-2", [])

    set_condition(machine, "EtcdMemberHealthy", "True")
    observed(detector, fleet.records(pool), NOW + timedelta(minutes=2))
    assert [each.outcome for each in detector.ended] == ["finished"]


HOLDS = {
    "is frozen: “Sale”": lambda scene: [(scene.pool, keys.FREEZE)],
    "Cluster shop is frozen": lambda scene: [(scene.fleet.cluster, keys.FREEZE)],
    "MachinePool workers is paused": lambda scene: [(scene.pool, keys.PAUSED)],
    "are paused": lambda scene: [(each, keys.PAUSED) for each in scene.old],
    "workers-3 are paused": lambda scene: [(scene.fleet.infra(each), keys.PAUSED) for each in scene.old],
}


@pytest.mark.parametrize("why", HOLDS)
def test_a_freeze_or_a_pause_holds_our_own_rollout_and_is_no_stall(why):
    scene = Scene()
    annotate(scene.pool, REPLACE_BEFORE, ago(minutes=1))
    scene.look()
    scene.replace().look(minutes=1)
    holds = HOLDS[why](scene)
    for raw, key in holds:
        annotate(raw, key, "Sale")

    found = scene.look(hours=2)

    summary = summary_with(scene.records, scene.now, found)
    assert (found.state, summary.health, summary.needs_attention) == ("paused", "paused", False)
    assert why in found.cause
    assert "stalled" not in [each.event for each in take_notices(scene.detector.record)]
    for raw, key in holds:
        del raw["metadata"]["annotations"][key]
    assert scene.look(seconds=10).state == "rolling"


def test_a_freeze_does_not_hold_a_rollout_that_cluster_api_carries_out():
    scene = Scene().upgrade()
    annotate(scene.pool, keys.FREEZE)
    assert scene.look().state == "rolling"


def test_a_budget_in_the_way_is_named_at_once_and_withdraws_the_forecast():
    scene = Scene("MachineDeployment", replicas=8)
    scene.look()
    scene.upgrade().new_set(2)
    scene.look(seconds=1)
    for _ in range(3):
        before = scene.replace().look(minutes=2)
    assert before.forecast
    scene.add()
    machine = scene.old[0]
    machine["metadata"] |= {"deletionTimestamp": stamp(scene.now), "finalizers": ["machine"]}
    set_condition(machine, "Deleting", "True", "DrainingNode", BUDGET_MESSAGE, since=stamp(scene.now))

    found = scene.look(seconds=10)

    assert (found.state, found.forecast, found.blocker.name) == ("rolling", None, "workers-a-3")
    assert (found.updated, found.in_flight, found.waiting) == (4, 1, 3)
    assert "The disruption budget orders protects" in found.cause
    assert time_left(found, scene.now) == "with no finish time while a drain is blocked"
    assert scene.look(minutes=16).state == "stalled"
    scene.drop(scene.old.pop(0))
    assert scene.look(seconds=10).forecast


def test_an_upgrade_that_ends_with_the_old_kubelets_is_stalled_and_can_be_put_right():
    scene = Scene("MachineDeployment", replicas=2)
    scene.look()
    scene.upgrade().new_set(2)
    scene.look(seconds=1)
    scene.replace(2)
    scene.fleet.find("MachineSet", "workers-a")["spec"]["replicas"] = 0
    for machine in scene.fleet.machines(scene.pool):
        machine["status"]["nodeInfo"]["kubeletVersion"] = VERSION

    for found in (scene.look(minutes=5), progress(scene.records, scene.now)):
        assert (found.state, found.sentence) == ("stalled", f"0 of 2 machines on {NEW}")
        assert f"are on {VERSION}, though made for {NEW}" in found.cause
    assert scene.detector.ended == []
    assert summary_with(scene.records, scene.now, found).health == "degraded"
    assert "rollout-under-way" not in levels(plan_for(scene.fleet, "rollout", scene.pool))


@pytest.mark.parametrize("kubelet", [f"{VERSION}-eks-113cf36", f"{VERSION}+rke2r1", "v1.33.9"])
def test_a_kubelet_that_is_not_older_is_no_stall(kubelet):
    fleet = Fleet()
    pool = fleet.deployment()
    put(fleet.machines(pool)[0], "status.nodeInfo.kubeletVersion", kubelet)
    assert summary_of(fleet, pool).health == "healthy"


@pytest.mark.parametrize(("updating", "minutes"), [("False", 31), ("True", 121)])
def test_a_hosted_control_plane_that_never_moves_is_stalled(updating, minutes):
    fleet = Fleet()
    pool = fleet.add("controlplane.cluster.x-k8s.io", "AWSManagedControlPlane", "eks", {"version": NEW})
    pool["status"] |= {"version": VERSION, "ready": True, "externalManagedControlPlane": True}
    fleet.cluster["spec"]["controlPlaneRef"] = ref_to(pool)
    set_condition(pool, "Ready", "True")
    set_condition(pool, "EKSControlPlaneUpdating", updating)
    written(pool, {"f:version": {}})

    early, late = (summary_of(fleet, pool, minutes=each) for each in (minutes - 2, minutes))

    assert (early.progress.state, late.progress.state, late.health) == ("rolling", "stalled", "degraded")
    assert late.progress.cause == "The provider still reports v1.33."


@pytest.mark.parametrize("reported", [True, False])
@pytest.mark.parametrize(("minutes", "state"), [(5, "rolling"), (120, "stalled")])
def test_an_old_set_that_stays_is_stalled_at_first_sight(reported, minutes, state):
    scene = Scene("MachineDeployment", replicas=3)
    scene.upgrade().new_set(2)
    if reported:
        set_condition(scene.pool, "RollingOut", "True", since=stamp(NOW))
    scene.wait(minutes=3).replace().add()

    found = scene.look(minutes=minutes)

    assert (found.state, found.updated, found.total) == (state, 2, 3)
    assert progress(scene.records, scene.now).state == state
    if state == "stalled":
        assert found.since == NOW + timedelta(minutes=3)


def test_a_stall_with_no_machine_to_blame_quotes_the_controllers_warning():
    scene = Scene("MachineDeployment", replicas=3)
    scene.upgrade().new_set(2)
    scene.replace().wait(hours=2)
    scene.extra = [read_warning(warning_event(scene.pool, "cannot scale down", stamp(scene.now)))]
    assert "cannot scale down" in scene.look().cause


def test_a_rollout_that_was_just_resumed_is_not_stalled_at_first_sight():
    scene = Scene("MachineDeployment", replicas=3)
    scene.upgrade().new_set(2)
    scene.replace().wait(hours=2)
    set_condition(scene.pool, "Paused", "False", since=stamp(scene.now))
    assert scene.look(seconds=1).state == "rolling"

"""Where one rollout ends and the next begins."""

from datetime import timedelta

import pytest

from pools.history.rollouts import rollout_record as scenarios
from pools.status.state.target import REPLACE_BEFORE
from tests.support.objects import NOW, VERSION, annotate, put
from tests.support.rolling import NEW, Scene, stamp
from topology.records import keys


def begun(kind="DockerMachinePool", **options):
    scene = Scene(kind, **options)
    scene.look()
    scene.upgrade().look(seconds=10)
    return scene


def outcomes(scene):
    return [(rollout.progress.change, rollout.outcome) for rollout in scene.detector.ended]


def test_it_finishes_when_the_last_new_machine_works_and_not_before():
    scene = begun()
    scene.replace(3).look(minutes=1)
    scene.drop(scene.old.pop())
    assert scene.look(seconds=10).state == "rolling"

    scene.add()

    assert scene.look(seconds=10).state == "idle"
    assert outcomes(scene) == [(f"{VERSION} → {NEW}", "finished")]


def test_a_newer_change_supersedes_it():
    scene = begun()
    first = scene.replace().look(minutes=1)

    second = scene.upgrade("v1.34.2").look(minutes=1)

    assert outcomes(scene) == [(f"{VERSION} → {NEW}", "superseded")]
    assert (second.change, second.updated) == (f"{NEW} → v1.34.2", 0)
    assert second.id != first.id


def test_undoing_it_rolls_the_new_machines_back():
    scene = begun()
    scene.replace().look(minutes=1)

    back = scene.upgrade(VERSION).look(minutes=1)

    assert outcomes(scene) == [(f"{VERSION} → {NEW}", "rolled-back")]
    assert (back.state, back.change, back.updated) == ("rolling", f"{NEW} → {VERSION}", 3)


@pytest.mark.parametrize("kind", ["DockerMachinePool", "AWSManagedMachinePool", "MachineDeployment"])
def test_undoing_it_before_anything_moved_starts_no_other(kind):
    scene = begun(kind)

    undone = scene.upgrade(VERSION).look(seconds=3)
    assert undone.state == ("unknown" if kind == "AWSManagedMachinePool" else "idle")
    assert not undone.under_way
    assert outcomes(scene) == [(f"{VERSION} → {NEW}", "rolled-back")]


def test_a_set_that_is_seen_before_its_deployment_changes_starts_no_rollout_of_its_own():
    scene = Scene("MachineDeployment")
    scene.look()
    scene.upgrade().new_set(2)
    scene.add(ready=False)
    annotate(scene.pool, keys.REVISION, "1")
    assert scene.upgrade(VERSION).look(seconds=1).state == "idle"

    found = scene.upgrade().look(seconds=1)

    assert found.change == f"{VERSION} → {NEW}"
    assert outcomes(scene) == []


def test_scaling_and_replacing_a_machine_are_not_rollouts():
    scene = Scene()
    scene.look()
    scene.pool["spec"]["replicas"] = 5
    joining = scene.add(ready=False)
    states = {scene.look(seconds=5).state}
    scene.drop(joining)
    states.add(scene.replace().look(hours=1).state)

    assert states == {"idle"}
    assert outcomes(scene) == []


def test_a_change_to_an_empty_pool_is_no_rollout():
    scene = Scene(replicas=0)
    scene.look()
    scene.upgrade().look(seconds=5)
    scene.pool["spec"]["replicas"] = 1
    scene.add()

    assert scene.look(seconds=5).state == "idle"
    assert outcomes(scene) == []


def test_a_launch_template_change_is_followed_by_turnover():
    scene = Scene("AWSMachinePool", replicas=2, spec={"awsLaunchTemplate": {"instanceType": "m5.large"}})
    scene.look()
    infra, ids = scene.fleet.infra(scene.pool), scene.pool["spec"]["providerIDList"]
    infra["spec"]["awsLaunchTemplate"]["instanceType"], infra["metadata"]["generation"] = "m6i.large", 2
    scene.look(seconds=5)

    ids[0] = "aws:///eu-west-1a/i-one"
    assert scene.look(minutes=3).sentence == "1 of 2 machines replaced (an estimate)"
    ids[1] = "aws:///eu-west-1a/i-two"
    scene.look(minutes=3)

    assert outcomes(scene) == [("m5.large → m6i.large", "finished")]


@pytest.mark.parametrize(("replaced", "outcome"), [(1, "cancelled"), (4, "finished")])
def test_the_dashboards_own_rollout_ends_when_its_annotation_goes(replaced, outcome):
    scene = Scene()
    scene.look()
    annotate(scene.pool, REPLACE_BEFORE, stamp(scene.now))
    scene.look(seconds=2)
    scene.replace(replaced - 1).look(minutes=1)
    del scene.pool["metadata"]["annotations"][REPLACE_BEFORE]

    assert scene.replace().look(minutes=1).state == "idle"
    assert [rollout.outcome for rollout in scene.detector.ended] == [outcome]


def test_dropping_a_schedule_cancels_it():
    scene = Scene("MachineDeployment")
    put(scene.pool, "spec.rollout.after", stamp(NOW + timedelta(hours=2)))
    scene.look()
    del scene.pool["spec"]["rollout"]

    assert scene.look(minutes=1).state == "idle"
    assert [rollout.outcome for rollout in scene.detector.ended] == ["cancelled"]


def test_machines_that_come_and_go_without_joining_are_a_stall():
    scene = begun()
    started = scene.now
    for _ in range(5):
        machine = scene.add(ready=False)
        found = scene.look(minutes=8)
        scene.drop(machine)

    assert (found.state, found.since) == ("stalled", started)


def test_a_pause_counts_neither_as_a_stall_nor_against_the_pace():
    scene = begun(replicas=8)
    for _ in range(3):
        before = scene.replace().look(seconds=40)
    scene.fleet.cluster["spec"]["paused"] = True
    assert scene.look().forecast is None
    scene.look(hours=5)
    scene.fleet.cluster["spec"]["paused"] = False

    found = scene.look()

    assert found.state == "rolling"
    assert found.forecast.likely == before.forecast.likely + timedelta(hours=5)
    assert found.forecast.likely == scene.now + timedelta(seconds=5 * 40)


def test_an_earlier_rollout_gives_a_forecast_from_the_start():
    scene = begun()
    assert scene.look().forecast is None
    for _ in range(4):
        scene.replace().look(seconds=40)

    found = scene.upgrade("v1.34.2").look(days=1)

    assert found.forecast.likely == scene.now + timedelta(seconds=4 * 40)


def test_a_rollout_first_seen_half_way_gets_its_start_and_pace_from_its_machines():
    scene = Scene(replicas=8).upgrade()
    for _ in range(4):
        scene.wait(minutes=2).replace()

    found = scene.look()

    assert (scene.detector.record.started_at, scene.detector.record.witnessed) == (
        NOW + timedelta(minutes=2),
        False,
    )
    assert found.forecast.earliest < scene.now + timedelta(minutes=8) < found.forecast.latest


@pytest.mark.parametrize(
    ("manager", "expected"),
    [("kubectl-patch", "kubectl"), ("kustomize-controller", "Flux (flux-system/shop)")],
)
def test_it_says_who_changed_the_field(manager, expected):
    scene = Scene()
    scene.look()
    flux = "kustomize.toolkit.fluxcd.io"
    scene.pool["metadata"]["labels"] |= {f"{flux}/name": "shop", f"{flux}/namespace": "flux-system"}
    scene.pool["metadata"]["managedFields"] = [
        {
            "manager": manager,
            "time": stamp(NOW),
            "fieldsV1": {"f:spec": {"f:template": {"f:spec": {"f:version": {}}}}},
        },
        {
            "manager": "autoscaler",
            "time": stamp(NOW + timedelta(seconds=1)),
            "fieldsV1": {"f:spec": {"f:replicas": {}}},
        },
    ]

    scene.upgrade().look(seconds=2)

    assert scene.detector.record.started_by == expected


def test_a_rollout_record_stays_bounded_under_churn(monkeypatch):
    for name in ("MAX_SAMPLES", "MAX_MILESTONES", "MAX_LIVES"):
        monkeypatch.setattr(scenarios, name, 12)
    scene = begun()
    for _ in range(30):
        machine, scene.fleet.cluster["spec"]["paused"] = scene.add(), True
        scene.look(seconds=1)
        scene.drop(machine)
        scene.fleet.cluster["spec"]["paused"] = False
        scene.look(seconds=1)

    rollout = scene.detector.record
    assert (len(rollout.samples), len(rollout.milestones), len(rollout.lives)) == (12, 12, 12)
    assert (rollout.milestones[0].kind, rollout.samples[0].at, rollout.samples[-1].at) == (
        "started",
        rollout.started_at,
        scene.now,
    )

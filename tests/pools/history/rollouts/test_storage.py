"""History in SQL, through restarts, takeovers and outages."""

import copy
import json
import threading
from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from redis import Redis

from pools.actions.models import Action
from pools.history import store
from pools.history.recorder import Recorder
from pools.history.rollouts import queries, retention
from pools.history.rollouts.models import KnownPool, Rollout, SizeSample, VersionSample, Watch
from pools.notifications.models import Delivery
from pools.worker.judging import judge
from tests.support.objects import NOW, VERSION
from tests.support.receiver import routes_file
from tests.support.rolling import NEW, Scene
from tests.support.waiting import wait_for
from topology.mirror.commit import Commit, Transition


@pytest.fixture(autouse=True)
def _webhook(settings, db):
    settings.WEBHOOK_URL = "http://127.0.0.1:1/never-called"


def worker():
    """A recorder whose SQL runs in the test's thread, on each `tick`."""
    recorder = unstarted()
    recorder.save()
    return recorder


def unstarted():
    return Recorder("local", lambda *repeats: None, lambda pools: None)


def tick(recorder, scene, seconds=10, live=True, write=True):
    scene.wait(seconds=seconds)
    records = scene.records
    snapshot = judge(recorder, records, scene.now if live else scene.live_at, live, None)
    scene.live_at, change = scene.now if live else scene.live_at, Transition(None, snapshot)
    recorder.on_commit(Commit(at=scene.now, live=live, pools={records.key: change}))
    recorder.flush()
    if write:
        recorder.save()
    return snapshot.summary.progress


def begun(kind="DockerMachinePool"):
    recorder, scene = worker(), Scene(kind)
    tick(recorder, scene)
    tick(recorder, scene.upgrade())
    return recorder, scene


def events():
    return list(Delivery.objects.order_by("pk").values_list("event", flat=True))


def test_a_rollout_is_stored_with_its_milestones_and_announced():
    recorder, scene = begun()
    for _ in range(4):
        tick(recorder, scene.replace())

    rollout = Rollout.objects.get()
    assert (rollout.state, rollout.change, rollout.updated, rollout.seconds) == (
        "finished",
        f"{VERSION} → {NEW}",
        4,
        40,
    )
    assert [each.kind for each in rollout.record.milestones] == ["started", "first", "half", "finished"]
    assert [(each.new, each.old) for each in rollout.record.samples] == [
        (0, 4),
        (1, 3),
        (2, 2),
        (3, 1),
        (4, 0),
    ]
    assert events() == ["rollout.started", "rollout.ended"]
    assert queries.gaps("local", rollout.started_at, rollout.ended_at) == []


def test_a_rollouts_end_resolves_its_stall_on_a_pager(settings, tmp_path):
    settings.NOTIFICATION_ROUTES = routes_file(
        tmp_path, {"name": "pager", "apprise": "opsimate://key@127.0.0.1:1"}
    )
    recorder, scene = begun()
    assert tick(recorder, scene, seconds=7200).state == "stalled"
    for _ in range(4):
        tick(recorder, scene.replace())

    rows = Delivery.objects.filter(destination="pager").order_by("pk")
    incident = f"capi-dashboard:pager:rollout:{Rollout.objects.get().id}"
    assert [(each.event, json.loads(each.body)["incident"]) for each in rows] == [
        ("rollout.stalled", incident),
        ("incident.resolved", incident),
    ]


def test_a_summary_that_is_never_committed_leaves_no_trace():
    recorder, scene = begun()
    stored = bytes(Rollout.objects.get().detail)
    finished = copy.deepcopy(scene).replace(4)

    assert judge(recorder, finished.records, scene.now, True, None).summary.progress.state == "idle"
    assert (
        judge(recorder, finished.upgrade("v1.34.2").records, scene.now, True, None).summary.progress.state
        == "rolling"
    )

    tick(recorder, scene, seconds=0)
    assert bytes(Rollout.objects.get().detail) == stored
    assert events() == ["rollout.started"]


def test_the_summary_and_history_agree_at_every_step():
    recorder, scene = begun()
    for _ in range(3):
        assert tick(recorder, scene.replace()) == Rollout.objects.get().record.progress


def test_a_restart_carries_on_and_shows_its_gap():
    recorder, scene = begun()
    before, stopped = tick(recorder, scene.replace()), scene.now

    restarted = worker()
    after = tick(restarted, scene.replace(), seconds=300)
    resumed = scene.now
    tick(restarted, scene.replace(2))

    rollout = Rollout.objects.get()
    assert (rollout.id, rollout.state) == (before.id, "finished") == (after.id, "finished")
    assert queries.gaps("local", rollout.started_at, rollout.ended_at) == [(stopped, resumed)]
    assert events() == ["rollout.started", "rollout.ended"]


def test_an_estimate_survives_a_restart():
    _, scene = begun("AWSManagedMachinePool")
    scene.pool["spec"]["providerIDList"][0] = "aws:///eu-west-1a/i-new"

    found = tick(worker(), scene, seconds=120)

    assert (found.state, found.updated, found.estimate) == ("rolling", 1, True)


def test_one_that_ended_unwatched_is_dated_by_its_last_machine():
    _, scene = begun()
    finished = scene.wait(minutes=10).replace(4).now

    tick(worker(), scene.wait(hours=6))

    assert Rollout.objects.get().ended_at == finished


@pytest.mark.parametrize("kind", ["DockerMachinePool", "MachineDeployment"])
def test_one_that_came_and_went_unwatched_is_not_lost(kind):
    scene = Scene(kind)
    tick(worker(), scene)
    started = scene.wait(hours=1).upgrade().now
    if kind == "MachineDeployment":
        scene.new_set(2)
    scene.replace().wait(minutes=20).replace(3)

    for _ in range(2):
        tick(worker(), scene.wait(hours=1))

    rollout = Rollout.objects.get()
    assert (rollout.change, rollout.state, rollout.witnessed) == (f"{VERSION} → {NEW}", "finished", False)
    assert (rollout.started_at, rollout.seconds) == (started, 20 * 60)


def test_two_workers_in_a_takeover_record_one_rollout():
    old, scene = worker(), Scene()
    tick(old, scene)
    tick(old, scene.upgrade(), write=False)
    new = worker()
    tick(new, scene.replace(), seconds=20)

    old.save()

    assert Rollout.objects.get().updated == 1
    assert events() == ["rollout.started"]
    assert tick(worker(), scene).id == Rollout.objects.get().id


def test_stale_data_is_a_gap_and_never_a_stall():
    recorder, scene = begun()
    lost = scene.now
    tick(recorder, scene, live=False)

    assert tick(recorder, scene, seconds=7200, live=False).state == "rolling"
    tick(recorder, scene.replace())

    assert queries.gaps("local", lost, scene.now) == [(lost, scene.now)]
    assert events() == ["rollout.started"]


def test_a_stall_is_announced_once_through_restarts():
    recorder, scene = begun()
    scene.add(ready=False)
    for each in (recorder, recorder, worker()):
        assert tick(each, scene, seconds=3600).state == "stalled"

    assert events() == ["rollout.started", "rollout.stalled"]


def test_a_pool_deleted_unwatched_ends_its_rollout():
    _, scene = begun()
    restarted = worker()
    for _ in range(6):
        restarted.on_commit(Commit(at=scene.wait(seconds=10).now, live=True))
    restarted.save()

    assert Rollout.objects.get().record.milestones[-1].text == "The pool was deleted."
    assert not KnownPool.objects.exists()
    assert VersionSample.objects.latest("at").machines == {}


def test_a_new_pool_of_the_same_name_inherits_nothing():
    recorder, scene = begun()

    assert tick(recorder, Scene(now=scene.now).upgrade(VERSION)).state == "idle"
    assert Rollout.objects.get().state == "cancelled"


def test_the_action_that_started_it_is_named():
    recorder, scene = worker(), Scene()
    tick(recorder, scene)
    where = {
        "management": "local",
        "namespace": "default",
        "pool_kind": "machinepool",
        "pool_name": "workers",
    }
    Action.objects.create(action="scale", names=[], author="on-call", written_at=scene.now, **where)
    upgrade = Action.objects.create(
        action="upgrade", names=[], author="operator", written_at=scene.now, **where
    )

    tick(recorder, scene.upgrade())

    assert Rollout.objects.values_list("started_by", "action_id").get() == ("operator", str(upgrade.id))


def test_sizes_and_versions_are_sampled_only_when_they_change():
    recorder, scene = worker(), Scene()
    for _ in range(3):
        tick(recorder, scene, seconds=30)
    scene.pool["spec"]["replicas"] = 5
    tick(recorder, scene, seconds=30)
    scene.upgrade().add()
    tick(recorder, scene, seconds=30)

    assert list(SizeSample.objects.order_by("at").values_list("desired", "ready")) == [(4, 4), (5, 4), (5, 5)]
    assert [row.machines for row in VersionSample.objects.order_by("at")] == [
        {VERSION: 4},
        {VERSION: 4, NEW: 1},
    ]


@pytest.mark.parametrize("fault", ["load", "save"])
def test_nothing_is_lost_while_the_database_is_down(transactional_db, redis_url, monkeypatch, fault):
    back, asked, real = threading.Event(), threading.Event(), getattr(store, fault)

    def away(*arguments):
        if not back.is_set():
            asked.set()
            raise OperationalError("the database is away")
        return real(*arguments)

    monkeypatch.setattr(store, fault, away)
    recorder, scene = unstarted(), Scene()
    recorder.start(Redis.from_url(redis_url))
    try:
        tick(recorder, scene, write=False)
        wait_for(lambda: tick(recorder, scene, seconds=0, write=False) and asked.is_set())
        with connection.execute_wrapper(lambda *_: pytest.fail("The mirror's thread ran SQL")):
            assert tick(recorder, scene.upgrade(), write=False).state == "rolling"
            for _ in range(4):
                tick(recorder, scene.replace(), write=False)
        back.set()
        wait_for(lambda: tick(recorder, scene, seconds=1, write=False) and Rollout.objects.exists())
    finally:
        recorder.stop()

    assert (Rollout.objects.get().state, Rollout.objects.get().seconds) == ("finished", 40)
    assert events() == ["rollout.started", "rollout.ended"]


def test_retention_drops_the_old_and_keeps_what_still_holds(settings):
    settings.HISTORY_DAYS = 30
    recorder, scene = begun()
    tick(recorder, scene.replace(4), seconds=40)
    tick(recorder, scene.wait(days=40).upgrade("v1.34.2"))

    retention.prune(scene.now)

    assert [each.state for each in Rollout.objects.all()] == ["rolling"]
    assert [each.machines for each in VersionSample.objects.all()] == [{NEW: 4}]
    assert (SizeSample.objects.count(), Watch.objects.count(), KnownPool.objects.count()) == (1, 1, 1)

    retention.prune(scene.now + timedelta(days=31))

    assert not any(model.objects.exists() for model in (Rollout, VersionSample, SizeSample, Watch, KnownPool))


def test_a_churning_pool_is_thinned_to_a_fixed_size(monkeypatch):
    monkeypatch.setattr(retention, "MAX_SAMPLES_PER_SERIES", 100)
    monkeypatch.setattr(retention, "MAX_ROLLOUTS_PER_POOL", 3)
    recorder, scene = begun()
    for patch in range(2, 8):
        tick(recorder, scene.upgrade(f"v1.34.{patch}"), seconds=30)
    where = {"management": "local", "namespace": "default", "kind": "machinepool", "name": "busy"}
    times = [NOW - timedelta(seconds=5 * index) for index in range(3000)]
    SizeSample.objects.bulk_create(SizeSample(at=at, desired=1, **where) for at in times)

    retention.prune(scene.now)

    kept = list(SizeSample.objects.filter(**where).order_by("-at").values_list("at", flat=True))
    assert 70 < len(kept) <= 100
    assert kept[:50] == times[:50]
    assert kept[-1] - times[-1] < timedelta(minutes=10)
    assert Rollout.objects.exclude(ended_at=None).count() == 3

"""One clock decides what is a gap, for machines, rollouts and the pages that list gaps."""

from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from django.test import Client

from pools.history.models import HistoryEntry
from pools.history.recorder import Recorder
from pools.history.rollouts.models import KnownPool, Rollout
from tests.support.objects import NOW, put
from tests.support.people import bearer
from tests.support.rolling import Scene
from tests.support.timeline import Worker, gone, start_deleting
from topology.mirror.commit import Commit
from topology.mirror.status import Report

pytestmark = pytest.mark.django_db


def test_five_stale_seconds_are_a_gap_on_the_timeline_and_for_rollouts(mirrored):
    mirrored()
    scene = Scene("MachineDeployment", now=datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=130))
    objects, worker = scene.fleet.objects, Worker(now=scene.now)
    worker.see(objects)
    scene.upgrade()
    lost = worker.see(objects).wait(120).now
    worker.see(objects, problem="The API server is down.")
    scene.upgrade("v1.34.2")
    back = worker.see(objects, 4).now

    first, second = Rollout.objects.order_by("observed_at", "-witnessed")
    assert (first.witnessed, second.witnessed) == (True, False)
    assert HistoryEntry.objects.filter(kind="version").latest("at").after == lost
    client = Client(headers=bearer("viewer"))
    timeline = client.get("/api/v1/timeline", {"since": lost.isoformat()}).json()["gaps"]
    rollout = client.get(f"/api/v1/rollouts/{first.id}").json()["gaps"]
    for gaps in (timeline, rollout):
        times = [[datetime.fromisoformat(each[edge]) for edge in ("start", "end")] for each in gaps]
        assert times == [[lost, back]]


def test_pools_are_judged_again_when_history_has_loaded_and_when_a_gap_has_ended():
    recorder = Recorder("local", lambda *repeats: None, judge_again := mock.Mock())

    def asks(seconds, live=True):
        judge_again.reset_mock()
        recorder.on_commit(Commit(at=NOW + timedelta(seconds=seconds), live=live))
        return mock.call(None) in judge_again.call_args_list

    assert not asks(0)
    recorder.save()
    assert [asks(1), asks(2), asks(3, live=False), asks(4), asks(5), asks(100)] == [
        *(True, False, False, True, False, True)
    ]


def tick_without_pools(worker, seconds):
    for _ in range(seconds):
        worker.now += timedelta(seconds=1)
        worker.recorder.on_commit(Commit(at=worker.now, live=True))
    worker.store()


def test_a_machine_that_left_is_followed_to_its_end_by_the_clock_alone():
    scene = Scene("MachineDeployment")
    worker = Worker().see(scene.fleet.objects)
    scene.pool["spec"]["replicas"] = scene.owner["spec"]["replicas"] = 3
    start_deleting(scene.old[0], worker.now)
    worker.see(scene.fleet.objects)
    scene.drop(scene.old[0])
    worker.see(scene.fleet.objects)
    (life,) = gone().values()
    assert life.working

    tick_without_pools(worker, 30)

    life.refresh_from_db()
    assert (life.gone_because, life.working) == ("scale-down", None)


def test_a_change_that_replaces_nothing_is_let_go_while_the_pool_is_quiet():
    scene = Scene()
    worker = Worker().see(scene.fleet.objects)
    config = {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfig", "name": "another"}
    put(scene.pool, "spec.template.spec.bootstrap.configRef", config)
    worker.see(scene.fleet.objects)
    assert b'"unrolled":null' not in bytes(KnownPool.objects.get().detail)

    worker.wait(620)

    assert b'"unrolled":null' in bytes(KnownPool.objects.get().detail) and not Rollout.objects.exists()


def test_a_quiet_pool_is_not_taken_for_deleted_when_a_long_backlog_begins_with_stale_data(monkeypatch):
    monkeypatch.setattr("pools.history.recorder.MAX_BACKLOG", 20)
    scene = Scene("MachineDeployment", 3)
    worker = Worker().see(scene.fleet.objects)
    scene.upgrade().new_set(2)
    worker.see(scene.fleet.objects).see(scene.replace().fleet.objects).wait(10)
    started_at = Rollout.objects.get().started_at

    worker = Worker(now=worker.now, database=False).see(scene.fleet.objects).wait(50)
    for _ in range(10):
        worker.commit(worker.now + timedelta(seconds=10), Report(problem="stale"))
    worker.wait(150).store()
    worker.database = True
    worker.wait(20)

    assert list(Rollout.objects.values_list("started_at", "ended_at")) == [(started_at, None)]
    assert not HistoryEntry.objects.filter(kind="rollout-ended").exists()

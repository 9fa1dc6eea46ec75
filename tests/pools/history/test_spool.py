"""What waits for the database outlasts its worker. Redis and the recorders' threads are real."""

import copy
import threading
import zlib
from datetime import timedelta
from unittest import mock

import pytest
from django.db import DataError, OperationalError
from redis import Redis

from capi_dashboard.local import unsaved_history
from capi_dashboard.local.redis import private_redis
from pools.history import recorder, spool, store, unsaved
from pools.history.models import HistoryEntry
from pools.history.rollouts.models import Rollout
from pools.history.rollouts.queries import gaps
from pools.notifications.models import Delivery
from tests.support.problems import faults, kubelet_says
from tests.support.rolling import Scene
from tests.support.timeline import Worker, gone, start_deleting
from tests.support.waiting import wait_for
from topology.mirror.keys import Keys

KEY = Keys("local").unsaved


class Site:
    """A pool of four machines, its workers, and a database that can be away for some of them."""

    def __init__(self, redis):
        self.redis, self.scene = redis, Scene("MachineDeployment", 4)
        self.down, self.killed, self.workers = False, set(), []
        self.refused = set()  # the threads that have found the database away

    def guard(self, real):
        def guarded(*arguments):
            if self.down or threading.current_thread() in self.killed:
                self.refused.add(threading.current_thread())
                raise OperationalError("the database is away")
            return real(*arguments)

        return guarded

    def start(self, redis=None):
        self.worker = worker = Worker(now=self.scene.now + timedelta(seconds=5), database=False)
        self.workers.append(worker)
        worker.recorder.start(redis or self.redis)
        self.see()
        if self.down:
            self.until(lambda: worker.recorder._thread in self.refused)
        else:
            self.until(lambda: worker.recorder._detectors and not worker.recorder._backlog)
            self.settle()
        return self

    def see(self, seconds=1):
        self.scene.now = self.worker.see(self.scene.fleet.objects, seconds).now
        return self

    def until(self, condition):
        return wait_for(lambda: self.see(0.01) and condition())

    def delete(self):
        machine = self.scene.old.pop(0)
        start_deleting(machine, self.scene.now)
        self.see().scene.drop(machine)
        return self.see()

    def spooled(self):
        """Waits until the worker has failed to save, and has then had a commit at which to spool."""
        self.until(lambda: self.worker.recorder._unsaved.failing and self.worker.recorder._detectors)
        return self.see()

    def kill(self):
        """It gets no chance to spool, and never reaches the database again."""
        self.killed.add(self.worker.recorder._thread)
        return self

    def stop(self):
        """As `kill`, once the recorder has stopped in good order."""
        self.worker.recorder.stop()
        return self.kill()

    def hand_over_and_settle(self):
        self.stop().down = False
        return self.start()

    def settle(self):
        self.down = False
        self.see()
        wait_for(lambda: not self.worker.recorder._unsaved)
        self.until(lambda: not self.redis.exists(KEY))
        wait_for(lambda: not self.worker.recorder._unsaved)
        return self


@pytest.fixture
def site(transactional_db, redis_url, monkeypatch, settings):
    settings.WEBHOOK_URL = "http://127.0.0.1:1/never-called"
    monkeypatch.setattr(recorder, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(recorder, "STOP_SECONDS", 0)
    monkeypatch.setattr(unsaved, "SPOOL_EVERY_SECONDS", 0)
    monkeypatch.setattr(unsaved, "SPOOL_AFTER_SECONDS", 600)  # a busy machine makes no save late
    site = Site(Redis.from_url(redis_url))
    for name in ("load", "save"):
        monkeypatch.setattr(store, name, site.guard(getattr(store, name)))
    yield site
    site.killed.clear()
    site.down = False
    for each in site.workers:
        each.recorder.stop()
        each.recorder._thread.join()


def departures():
    """Each with whether it was seen, and not only found missing after a gap."""
    return [(life.gone_because, life.gone_after is None) for life in gone().values()]


SEEN = ("deleted", True)


def test_nothing_is_spooled_while_the_database_answers(site):
    with mock.patch.object(spool.Spool, "write") as write:
        site.start().delete().settle().stop()

    assert departures() == [SEEN] and not write.called


@pytest.mark.parametrize("end", [Site.stop, Site.kill])
def test_the_next_worker_saves_what_the_last_one_could_not(site, end):
    site.start().down = True
    kubelet_says(site.scene.old[-1], site.scene.now)
    site.delete().scene.upgrade()
    end(site.see().spooled())
    assert departures() == []

    site.down = False
    site.start()

    assert departures() == [SEEN]
    assert Rollout.objects.get().witnessed
    assert list(Delivery.objects.values_list("event", flat=True)) == ["rollout.started"]
    assert [each.closed_at for each in faults() if each.sighting.finding.machines] == [None]


def test_an_orderly_stop_spools_rows_whose_save_has_not_even_failed_yet(site, monkeypatch):
    monkeypatch.setattr(recorder, "SPOOL_AFTER_SECONDS", 0)
    site.start()
    hung, real, thread = threading.Event(), store.save, site.worker.recorder._thread
    monkeypatch.setattr(
        store, "save", lambda *given: (threading.current_thread() is thread and hung.wait(), real(*given))
    )
    try:
        site.delete().stop().start()
        assert departures() == [SEEN]
    finally:
        hung.set()


def test_a_save_that_hangs_is_spooled_all_the_same(site, monkeypatch):
    site.start()
    hung, real = threading.Event(), store.save
    monkeypatch.setattr(store, "save", lambda *given: (hung.wait(), real(*given)))
    monkeypatch.setattr(unsaved, "SPOOL_AFTER_SECONDS", 0.01)
    try:
        site.delete().until(lambda: site.redis.exists(KEY))
    finally:
        hung.set()
    assert site.settle() and departures() == [SEEN]


def test_workers_that_start_and_end_within_one_outage_lose_nothing(site):
    site.start().down = True
    began = site.scene.now
    site.delete().scene.upgrade()
    site.see().spooled().kill()
    for end in (Site.kill, Site.stop):
        end(site.start().spooled().delete().spooled())

    site.start().settle()

    assert [seen for _, seen in departures()] == [True] * 3
    assert Rollout.objects.get().witnessed and Delivery.objects.filter(event="rollout.started").count() == 1
    assert len(gaps("local", began, site.scene.now)) == 3


def test_a_worker_that_never_loaded_history_adds_nothing_once_the_next_has_moved_on(site):
    site.start().kill().down = True
    late = site.start().see().worker.recorder
    site.stop().down = False
    site.start().scene.upgrade()
    site.see().settle()
    entries = set(HistoryEntry.objects.values_list("text", flat=True))

    site.killed.discard(late._thread)
    late._thread.join()

    assert set(HistoryEntry.objects.values_list("text", flat=True)) == entries
    assert Rollout.objects.get().ended_at is None
    assert list(Delivery.objects.values_list("event", flat=True)) == ["rollout.started"]


@pytest.mark.parametrize("then", [Site.settle, Site.hand_over_and_settle])
def test_a_problem_that_comes_and_goes_before_history_has_loaded_is_kept(site, monkeypatch, then):
    monkeypatch.setattr(recorder, "MAX_BACKLOG", 6)
    site.start().kill().down = True
    machine = site.start().scene.old[-1]
    healthy = copy.deepcopy(machine)
    kubelet_says(machine, site.scene.now)
    for _ in range(40):
        site.see(10)
    machine |= healthy
    for _ in range(12):
        site.see(10)

    then(site)

    assert [each.ending for each in faults() if each.sighting.finding.machines] == ["recovered"]


def test_two_workers_that_both_hold_the_rows_save_them_once(site):
    site.start().down = True
    site.delete().scene.upgrade()
    old = site.see().spooled().worker
    old.recorder.stop()
    site.start().spooled().settle()
    old.recorder._thread.join()

    entries = list(HistoryEntry.objects.values_list("machine", "pool_id", "text"))
    assert departures() == [SEEN] and len(entries) == len(set(entries))
    assert list(Delivery.objects.values_list("event", flat=True)) == ["rollout.started"]


def test_a_worker_that_has_handed_over_keeps_trying_in_case_redis_is_flushed(site):
    site.start().down = True
    site.delete().worker.recorder.stop()
    site.redis.flushall()

    site.down = False
    site.worker.recorder._thread.join()

    assert departures() == [SEEN]


def test_a_flushed_redis_gets_back_this_workers_rows_and_those_it_adopted(site):
    site.start().down = True
    site.delete().spooled().kill().start().spooled().delete()
    site.redis.flushall()
    site.see().kill()

    site.down = False
    site.start()

    assert departures() == [SEEN, SEEN]


def test_rows_wait_in_memory_while_redis_is_down_and_are_spooled_when_it_returns(site, caplog):
    with private_redis() as server:
        site.redis = Redis.from_url(server.url(), retry=None)
        site.start().down = True
        server.stop()
        site.delete().spooled()
        assert "waits only in this worker's memory" in caplog.text
        server.start()
        site.see().kill().down = False

        site.start()

    assert departures() == [SEEN]


def test_a_long_outage_does_not_make_the_spool_grow_with_repeated_rows(site, monkeypatch):
    monkeypatch.setattr(spool, "COMPACT_AFTER_BYTES", 2000)
    site.start().down = True
    site.delete().scene.upgrade()
    site.see().spooled()
    for _ in range(200):
        site.see(10)

    assert sum(map(len, site.redis.hvals(KEY))) < 20_000
    site.kill().down = False
    assert site.start() and departures() == [SEEN]


def test_a_full_spool_takes_no_more_and_memory_still_holds_it_all(site, monkeypatch, caplog):
    site.start().down = True
    site.delete().spooled()
    monkeypatch.setattr(spool, "MAX_BYTES", size := sum(map(len, site.redis.hvals(KEY))))
    site.delete()

    assert sum(map(len, site.redis.hvals(KEY))) <= size and "would take more than" in caplog.text
    assert site.settle() and departures() == [SEEN, SEEN]


@pytest.mark.parametrize("junk", [b"junk", zlib.compress(b"\x81\xa5other\x01")])
def test_a_batch_that_cannot_be_read_is_reported_and_holds_up_no_other(site, caplog, junk):
    site.start().down = True
    site.delete().spooled().kill().down = False
    site.redis.hset(KEY, "0-earlier:1", junk)

    site.start()

    assert departures() == [SEEN] and "0-earlier:1 cannot be read" in caplog.text


def test_a_row_that_the_database_refuses_is_reported_and_holds_up_no_other(site, monkeypatch, caplog):
    def refuse(management, batch, real=store.save):
        if any(each.kind == "deleting" for each in batch.entries.values()):
            raise DataError("value too long")
        real(management, batch)

    site.start()
    monkeypatch.setattr(store, "save", refuse)
    site.delete().settle()

    assert departures() == [SEEN] and not HistoryEntry.objects.filter(kind="deleting").exists()
    assert "refuses a row" in caplog.text and "Deletion began" in caplog.text


def test_what_waits_in_a_private_redis_is_there_for_the_next_one(site, tmp_path):
    with private_redis() as server, unsaved_history.kept_in(tmp_path, server.url()):
        site.redis = Redis.from_url(server.url(), retry=None)
        site.start().down = True
        site.delete().spooled().stop().down = False

    with private_redis() as server, unsaved_history.kept_in(tmp_path, server.url()):
        site.redis = Redis.from_url(server.url(), retry=None)
        site.start()

    assert departures() == [SEEN] and list(tmp_path.iterdir()) == []

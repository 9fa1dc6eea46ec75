"""Problems open, worsen and close once each, whatever happens to the workers."""

from datetime import timedelta
from unittest import mock

import pytest

from pools.history.models import HistoryEntry, Place
from pools.history.problems.queries import opened_since
from pools.history.retention import prune
from tests.support.controllers import controller
from tests.support.health import unseen
from tests.support.objects import NOW, Fleet, ago, set_condition
from tests.support.problems import faults, kubelet_says, revive, sick_fleet
from tests.support.timeline import Worker, start_deleting

pytestmark = pytest.mark.django_db
EARLIER = NOW - timedelta(minutes=7)


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.web = fleet.machines(fleet.deployment("web", 3))
    kubelet_says(fleet.web[0], EARLIER)
    return fleet


def recorded():
    return list(HistoryEntry.objects.filter(kind__startswith="problem").order_by("id"))


def kinds():
    return [each.kind.removeprefix("problem-") for each in recorded()]


def problems():
    return {each.data["problem"] for each in recorded()}


def entries():
    return list(HistoryEntry.objects.filter(kind__startswith="problem").order_by("at", "id"))


def test_a_problem_opens_when_the_objects_say_and_closes_with_how_it_ended(fleet):
    worker = Worker().see(fleet.objects).wait(60)
    revive(fleet.web[0], worker.now)
    worker.see(fleet.objects).wait(60)
    (row,) = faults()
    assert (row.opened_at, row.ending, row.closed_after) == (EARLIER, "recovered", None)
    assert row.closed_at == NOW + timedelta(seconds=62)
    assert kinds() == ["opened", "closed"]
    assert [(each.kind, each.at) for each in entries()] == [
        ("problem-opened", EARLIER),
        ("problem-closed", row.closed_at),
    ]


def test_it_says_when_the_machine_or_the_pool_was_removed(fleet):
    worker = Worker().see(fleet.objects)
    start_deleting(fleet.web[0], worker.now)
    assert worker.see(fleet.objects) and faults()[0].ending == "machine-removed"
    kubelet_says(fleet.web[1], worker.now)
    worker.see(fleet.objects).see([fleet.cluster])
    assert faults()[1].ending == "deleted"


def test_more_machines_or_a_worse_level_worsen_it_and_its_effects_are_no_further_problem(fleet):
    worker = Worker().see(fleet.objects)
    for machine in fleet.web[1:]:
        kubelet_says(machine, worker.now)
        worker.see(fleet.objects)
    assert kinds() == ["opened", "worsened", "worsened"] and len(problems()) == 1
    assert [(each.sighting.finding.code, each.sighting.finding.level) for each in faults()] == [
        ("node-not-ready", "failed")
    ] * 3


@pytest.mark.parametrize(("pause", "rows", "last"), [(60, 1, "reopened"), (700, 2, "opened")])
def test_only_a_brief_flicker_reopens_it(fleet, pause, rows, last):
    worker = Worker().see(fleet.objects)
    revive(fleet.web[0], worker.now)
    worker.see(fleet.objects).wait(pause)
    kubelet_says(fleet.web[0], EARLIER)
    worker.see(fleet.objects)
    assert kinds() == ["opened", "closed", last]
    assert len(faults()) == len(problems()) == rows
    assert rows == 1 or faults()[1].opened_at == faults()[0].closed_at


def test_it_stays_open_while_its_pool_cannot_be_seen(fleet):
    worker = Worker().see(fleet.objects)
    worker.see([], problem="The API server is down.").see(fleet.objects)
    hidden = unseen("cluster.x-k8s.io", "MachineDeployment")
    worker.see([fleet.cluster], unseen=(hidden,))
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False", "ProbeFailed", since=ago(minutes=9))
    revive(fleet.web[0], NOW)
    worker.see(fleet.objects)
    row = faults()[0]
    assert (row.closed_at, row.out_of_sight, row.reopenings) == (None, True, 0)
    set_condition(fleet.cluster, "RemoteConnectionProbe", "True")
    worker.see(fleet.objects)
    assert all(each.closed_at for each in faults()) and faults()[0].closed_after


def test_a_stopped_controller_and_its_pools_are_one_problem_until_it_is_seen_running():
    fleet, down = Fleet(), controller()
    fleet.deployment("web"), fleet.deployment("batch")
    worker = Worker().see([*fleet.objects, down], controllers=(down,))
    assert (len(recorded()), len(problems())) == (3, 1)
    worker.see(fleet.objects, controllers=(controller(state="unknown"),))
    assert [each.sighting.kind for each in faults() if not each.closed_at] == ["Controller"]
    worker.see(fleet.objects, controllers=(controller(state="running"),))
    assert {each.ending for each in faults()} == {"recovered"}


def test_a_new_worker_repeats_nothing_and_closes_what_ended_in_the_gap(fleet):
    first = Worker().see(fleet.objects)
    second = Worker(now=first.now + timedelta(hours=1)).see(fleet.objects)
    assert kinds() == ["opened"]
    revive(fleet.web[0], second.now)
    Worker(now=second.now + timedelta(hours=1)).see(fleet.objects).wait(60)
    assert kinds() == ["opened", "closed"] and len(entries()) == 2
    assert faults()[0].closed_after == second.now


@pytest.mark.parametrize("saw_the_end", [True, False])
def test_what_an_old_worker_saw_in_a_database_outage_is_kept(fleet, saw_the_end):
    old = Worker(database=False).see(fleet.objects)
    revive(fleet.web[0], old.now)
    if saw_the_end:
        old.see(fleet.objects)
    new = Worker(now=old.now).see(fleet.objects)
    old.store()
    new.wait(60)
    assert kinds() == ["opened", "closed"]


def test_two_workers_that_saw_the_same_problem_store_it_once(fleet):
    old = Worker(database=False).see(fleet.objects)
    Worker(now=old.now).see(fleet.objects)
    old.store()
    assert kinds() == ["opened"]


def test_a_failure_to_queue_its_notification_undoes_the_change_until_the_next_try(fleet):
    worker = Worker(database=False).see(fleet.objects)
    failing = mock.patch("pools.history.problems.store.note_changes", side_effect=ConnectionError)
    with failing, pytest.raises(ConnectionError):
        worker.store()
    assert faults() == entries() == []
    worker.store().store()
    assert len(faults()) == 1 and kinds() == ["opened"]


def test_problems_opened_in_some_clusters_since_a_time(fleet):
    worker = Worker().see(fleet.objects).wait(30)
    since, shop, blog = worker.now, ("local", "default", "shop"), ("local", "default", "blog")
    worker.see(fleet.objects + sick_fleet(since, "blog").objects)
    assert (opened_since([shop], since).count(), opened_since([shop, blog], since).count()) == (0, 2)


def test_retention_removes_closed_problems_and_keeps_open_ones(fleet, settings):
    other = sick_fleet(NOW, "blog", pools=1)
    worker = Worker().see(fleet.objects + other.objects).see(fleet.objects)
    later = worker.now + timedelta(days=settings.HISTORY_DAYS + 1)
    prune(worker.commit(later).now)
    (row,) = faults()
    assert row.closed_at is None and Place.objects.filter(id=row.place_id).exists()

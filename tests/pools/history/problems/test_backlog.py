"""What is stored of a stream of faults does not depend on how it is cut into transactions."""

import random
from unittest import mock

import pytest
from django.db import OperationalError, connection, transaction
from django.test.utils import CaptureQueriesContext

from pools.history import store
from pools.history.models import HistoryEntry, Place, RecordedUntil
from pools.history.problems.models import Fault
from tests.support.problems import revive
from tests.support.teams import Teams
from tests.support.timeline import kill_node


def churn(seed, *, database):
    """Nodes die and return, now in bursts and now alone."""
    dice, teams, down = random.Random(seed), Teams("abcde", 3), set()
    teams.worker.database = database
    for _ in range(40):
        for name, number in {(dice.choice("abcde"), dice.randrange(3)): 0 for _ in range(dice.randint(1, 3))}:
            (revive if (name, number) in down else kill_node)(teams.pools[name][number], teams.now)
            down ^= {(name, number)}
        teams.worker.see(teams.objects, seconds=dice.choice([1, 1, 3, 9, 9, 40]))
    return teams.worker


def stored():
    columns = "key", "valid_from", "valid_until", "problem_id", "in_burst", "closed_at", "listed_at", "onset"
    faults = Fault.states.values_list(*columns, "moved_from", "reopenings", "place__pool_name")
    entries = HistoryEntry.objects.filter(kind__startswith="problem").values_list("key", "at", "kind", "text")
    return sorted(map(str, faults)), sorted(entries), set(Place.objects.values_list("id", flat=True))


@pytest.fixture
def backlog(monkeypatch):
    """Gives the one batch that a churn leaves while the database is away."""

    def gather(seed):
        worker = churn(seed, database=False)
        with mock.patch.object(store, "save") as save:
            worker.store()
        return save.call_args_list[0].args[1]

    monkeypatch.setattr(store, "LET_OTHERS_WRITE", 0)
    return gather


@pytest.mark.parametrize("seed", range(3))
def test_a_backlog_in_one_transaction_or_in_many_is_stored_alike(db, backlog, monkeypatch, seed):
    batch, results = backlog(seed), []
    for seconds in (600, 0):
        monkeypatch.setattr(store, "SECONDS_AT_ONCE", seconds)
        with transaction.atomic():
            store.save("local", batch)
            results.append(stored())
            assert Fault.objects.filter(in_burst=True).exists()
            transaction.set_rollback(True)
    assert results[0] == results[1]


def test_others_can_write_during_a_backlog_and_a_failure_midway_loses_nothing(
    transactional_db, backlog, monkeypatch
):
    batch, until, pauses = backlog(0), RecordedUntil.objects.get().at, []
    with transaction.atomic():
        store.save("local", batch)
        expected = stored()
        transaction.set_rollback(True)

    def pause(_):
        pauses.append(connection.in_atomic_block)
        if len(pauses) == 15:
            raise OperationalError

    monkeypatch.setattr(store, "SECONDS_AT_ONCE", 0)
    monkeypatch.setattr(store, "ROWS_AT_ONCE", 20)
    with mock.patch.object(store, "time", mock.Mock(sleep=pause)):
        with pytest.raises(OperationalError):
            store.save("local", batch)
        assert Fault.objects.exists() and RecordedUntil.objects.get().at == until
        store.save("local", batch)
    assert (stored(), set(pauses)) == (expected, {False})
    assert RecordedUntil.objects.get().at > until


@pytest.mark.skipif(connection.vendor != "sqlite", reason="It reads SQLite's plans.")
def test_saving_never_goes_through_every_stored_fault(db, backlog):
    batch, plans = backlog(0), set()
    with CaptureQueriesContext(connection) as queries:
        store.save("local", batch)
    with connection.cursor() as cursor:
        for sql in (each["sql"] for each in queries if each["sql"].startswith("SELECT")):
            cursor.execute(f"EXPLAIN QUERY PLAN {sql}")
            plans.update(step for *_, step in cursor.fetchall() if Fault._meta.db_table in step)
    assert any(step.endswith("(key=?)") for step in plans)
    assert not [step for step in plans if step.startswith("SCAN") or step.endswith("(valid_until=?)")]

"""What a long history costs, in steps and bytes. `make bench` times it with a million entries."""

import pytest
from django.db import connection

from tests.support.long_history import LOOKUPS, LongHistory, database_bytes
from tests.support.long_log import LongLog


def steps(lookup):
    """How many instructions SQLite runs for it."""
    counted = []
    connection.connection.set_progress_handler(lambda: counted.append(1), 10)
    try:
        assert lookup()
    finally:
        connection.connection.set_progress_handler(None, 0)
    return len(counted)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="it counts SQLite's instructions")
def test_lookups_do_not_grow_with_the_history(db):
    history = LongHistory().grow_to(2_000)
    short = {name: steps(lookup) for name, lookup in LOOKUPS.items()}
    history.grow_to(8_000)

    assert {
        name: ratio for name, lookup in LOOKUPS.items() if (ratio := steps(lookup) / short[name]) > 1.5
    } == {}


@pytest.mark.skipif(connection.vendor != "sqlite", reason="it counts SQLite's instructions")
def test_activity_does_not_grow_with_the_log(db, monkeypatch):
    monkeypatch.setattr("pools.web.pages.activity.activity.MOST_COUNTED", 10)
    monkeypatch.setattr("pools.web.pages.activity.activity.PAGE_SIZE", 5)
    monkeypatch.setattr("pools.actions.log_search.MOST_CANDIDATES", 20)
    log = LongLog().grow_to(500)
    short = {name: steps(lookup) for name, lookup in log.lookups.items()}
    log.grow_to(2_000)

    assert {
        name: ratio for name, lookup in log.lookups.items() if (ratio := steps(lookup) / short[name]) > 1.5
    } == {}


@pytest.mark.xfail(connection.vendor == "postgresql", reason="missed: it takes 4.7 kB there", strict=True)
def test_a_departed_machine_takes_under_4_kb(db):
    history, before = LongHistory(), database_bytes()
    history.grow_to(10_000)

    assert 1000 < (database_bytes() - before) / history.departed < 4000

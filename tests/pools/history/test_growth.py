"""What a long history costs, in steps and bytes. `make bench` times it with a million entries."""

import pytest
from django.db import connection

from pools.access.plain_sql import select
from tests.support.long_history import LOOKUPS, LongHistory, database_bytes
from tests.support.long_log import LongLog
from tests.support.many_teams import ManyTeams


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


def work(lookup):
    """SQLite's instructions, or the rows that PostgreSQL reads."""
    if connection.vendor == "sqlite":
        return steps(lookup)
    read = "SELECT SUM(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"
    ((before,),) = select(read)
    assert lookup()
    return select(read)[0][0] - before


@pytest.mark.postgres
@pytest.mark.slow
def test_what_a_selector_reads_does_not_grow_with_the_past(db, mirrored):
    mirrored().load([])
    fleet = ManyTeams().grow_to(10_000)
    lookups = {
        (count, path): lambda client=client, path=path: client.get(path).status_code == 200
        for count, client in fleet.teams.items()
        for path in ("/timeline", "/activity")
    }
    counts = {count: client.get("/api/v1/actions").json()["count"] for count, client in fleet.teams.items()}
    assert counts == {1: 1, 1000: 1000}
    short = {name: work(lookup) for name, lookup in lookups.items()}
    fleet.grow_to(30_000)

    assert {
        name: ratio for name, lookup in lookups.items() if (ratio := work(lookup) / short[name]) > 2
    } == {}


@pytest.mark.xfail(connection.vendor == "postgresql", reason="missed: it takes 4.7 kB there", strict=True)
def test_a_departed_machine_takes_under_4_kb(db):
    history, before = LongHistory(), database_bytes()
    history.grow_to(10_000)

    assert 1000 < (database_bytes() - before) / history.departed < 4000

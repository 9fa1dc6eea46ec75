"""A problem that release 0.2.0 left open carries on as faults, with nothing told again."""

import msgspec
import pytest
from msgspec.structs import replace

from pools.history.problems.models import Fault
from tests.support.problems import acknowledge_all, revive, shown, shown_closed
from tests.support.teams import Teams, told
from tests.support.timeline import Worker, kill_node


@pytest.fixture
def teams(db, settings):
    """Two dead Nodes, told and acknowledged, in one row as the migration leaves it."""
    settings.WEBHOOK_URL, settings.WEBHOOK_EVENTS = "http://127.0.0.1:1/", ["problem"]
    teams = Teams().kill("a")
    kill_node(teams.pools["a"][1], teams.now)
    acknowledge_all(teams.now)
    row = Fault.objects.get()
    finding = replace(row.sighting.finding, uid="", machine="", machines=2)
    encoded = msgspec.json.encode(replace(row.sighting, uid="", finding=finding))
    Fault.objects.update(encoded=encoded, key=1, cause=1, likeness=0, onset=None, observed_at=teams.now)
    teams.worker = Worker(now=teams.now)
    return teams


def test_its_machines_keep_the_problem_and_the_acknowledgement_and_a_later_one_is_news(teams):
    (before,) = shown(teams.now)
    (after,) = shown(teams.go(100).now)
    assert (after.id, after.acknowledged, after.fault_count) == (before.id, True, 2)
    teams.kill("a", 2).revive("a", 0, then=0).revive("a", 1, then=0).revive("a", 2)
    assert told()[1:] == [("worsened", "a-a-2"), ("closed", "a-a-0", "a-a-1", "a-a-2")]


def test_it_closes_if_it_ended_during_the_upgrade(teams):
    for machine in teams.pools["a"]:
        revive(machine, teams.now)
    assert [each.ending for each in shown_closed(teams.go(100).now)] == ["recovered"]
    assert [each[0] for each in told()] == ["opened", "closed"]

"""Each route is told of each fault once, and of its end."""

import re
from datetime import timedelta

import pytest

from pools.history.problems.models import Fault
from pools.notifications.models import FollowedProblem
from tests.support.objects import set_condition
from tests.support.problems import acknowledge_all, shown, shown_closed
from tests.support.receiver import routes_file
from tests.support.rolling import stamp
from tests.support.teams import Teams, sent, told


@pytest.fixture(autouse=True)
def routes(db, settings, tmp_path):
    """Nothing is delivered: these tests read the outbox."""
    filters = {
        "team-a": {"namespaces": ["a"]},
        "failures": {"level": "failed"},
        "ml": {"selector": "team=ml"},
    }
    routes = [{"name": name, "json": "http://127.0.0.1:1/", **each} for name, each in filters.items()]
    settings.NOTIFICATION_ROUTES = routes_file(tmp_path, *routes)
    settings.WEBHOOK_URL, settings.WEBHOOK_EVENTS = routes[0]["json"], ["problem"]


def test_a_node_that_dies_as_another_recovers_is_told_and_so_is_each_end():
    teams = Teams().kill("a", 0, then=0).kill("a", 1).revive("a", 0).kill("a", 2, then=400)
    assert "a-a-2 is not ready" in sent()[1]["text"]
    teams.revive("a", 1, then=0).revive("a", 2)
    assert told() == [
        ("opened", "a-a-0", "a-a-1"),
        ("worsened", "a-a-2"),
        ("eased", "a-a-0"),
        ("closed", "a-a-1", "a-a-2"),
    ]
    assert not FollowedProblem.objects.exists()


def test_an_acknowledgement_does_not_cover_the_next_node():
    teams = Teams().kill("a", then=0)
    acknowledge_all(teams.now)
    teams.go(100).kill("a", 1).revive("a", 1, then=400).revive("a", 0)
    assert [each[0] for each in told()] == ["opened", "eased", "closed"]
    assert told()[0] == ("opened", "a-a-1")


def test_a_control_plane_that_joins_a_burst_is_told_without_the_usual_pause():
    teams = Teams()
    teams.pools["p"] = teams.fleets["d"].machines(teams.fleets["d"].control_plane("plane"))
    teams.go().kill("abc").kill("p")
    assert [each[0] for each in told()] == ["opened", "worsened"]


def test_each_pool_that_fails_within_a_failed_problem_is_told():
    teams = Teams(size=2).kill("abc").kill("a", 1, then=70).kill("b", 1, then=70)
    assert told("failures") == [("opened", "a-a-0", "a-a-1"), ("worsened", "b-a-0", "b-a-1")]
    assert told()[1:] == [("worsened", "a-a-0", "a-a-1"), ("worsened", "b-a-0", "b-a-1")]
    assert len(teams.problems()) == 1


def test_faults_that_were_told_before_their_burst_are_not_told_again():
    teams = Teams().kill("a").kill("b").kill("c", then=70).revive("abc")
    assert told()[:3] == [("opened", "a-a-0"), ("opened", "b-a-0"), ("opened", "c-a-0")]
    assert told("team-a") == [("opened", "a-a-0"), ("closed", "a-a-0")]
    ids = {
        event: {each["data"]["id"] for each in sent() if each["event"] == event}
        for event in ("problem.opened", "problem.closed")
    }
    assert ids["problem.opened"] == ids["problem.closed"] and not shown(teams.now)


def test_a_silenced_fault_that_a_later_burst_takes_in_ends_under_the_problem_that_told_it():
    teams = Teams().kill("a", then=0)
    acknowledge_all(teams.now, hours=0.2)
    teams.go(100).kill("a", 1).revive("a", 1, then=400).revive("a", 0)
    teams.kill("abc", then=400).revive("abc", then=700)

    about_it = [
        (each["event"], each["data"]["id"])
        for each in sent()
        if "a-a-0" in (fault["machine"] for fault in each["data"]["faults"])
    ]
    first = sent()[0]["data"]["id"]
    assert about_it == [("problem.worsened", first), ("problem.closed", first)]
    assert not FollowedProblem.objects.exists()


def test_an_outage_that_spreads_for_half_a_minute_is_one_message():
    teams = Teams("abcdefghijkl")
    for names in ("abc", "def", "ghi", "jkl"):
        teams.kill(names, then=0).worker.see(teams.objects, 7)
        teams.announce()
    teams.go(100)
    assert [(each["event"], each["data"]["count"]) for each in sent()] == [("problem.opened", 12)]


@pytest.mark.parametrize("pause", [50, 700])
def test_pools_that_fail_together_are_one_problem_and_one_message_each_time(pause):
    teams = Teams("abcdef")
    for time in range(1, 5):
        teams.kill("abcdef", 0, then=0).kill("abcdef", 1, then=40)
        assert [(each.code, each.fault_count) for each in shown(teams.now)] == [("node-not-ready", 12)]
        teams.revive("abcdef", 0, then=0).revive("abcdef", 1, then=pause)
        assert not Fault.objects.filter(closed_at=None).exists()
        assert [each[0] for each in told()] == ["opened", "closed"] * time


def test_an_acknowledged_node_that_dies_again_is_told_to_a_route_that_heard_it_recover():
    teams = Teams().kill("a")
    acknowledge_all(teams.now)
    teams.revive("a", then=480).kill("a")
    assert [each[0] for each in told()] == ["opened", "closed", "opened"]


def test_a_failure_that_eased_while_the_database_was_away_is_told():
    teams = Teams(size=2).kill("a")
    teams.worker.database = False
    teams.kill("a", 1, then=0).worker.wait(1200)
    teams.revive("a", 1, then=0).worker.store()
    teams.go(20)
    assert told("failures") == [("opened", "a-a-0", "a-a-1")]


def test_a_silence_does_not_hold_back_the_end_of_a_later_fault():
    teams = Teams().kill("a")
    acknowledge_all(teams.now, hours=168)
    teams.kill("a", 1, then=100).revive("a", 0).revive("a", 1, then=600)
    assert told()[-2:] == [("eased", "a-a-1"), ("closed", "a-a-0")]


def test_brief_faults_that_roll_through_the_fleet_are_each_told_once_in_few_messages():
    teams = Teams("abcdefghijklmno", size=2)
    for name in teams.pools:
        teams.kill(name, then=20).revive(name, then=0)
    teams.go(120)
    raised = [each[1:] for each in told() if each[0] in ("opened", "worsened")]
    assert sorted(name for each in raised for name in each) == [f"{name}-a-0" for name in teams.pools]
    assert len(raised) <= 8 and told()[-1][0] == "closed"


def test_a_fault_that_the_database_missed_is_reported_again():
    teams = Teams().kill("a").revive("a", then=10)
    teams.worker.now -= timedelta(seconds=30)
    assert teams.kill("a", then=120).problems() == [["a-a-0"]]


def test_a_fault_that_is_out_of_sight_follows_its_cluster_to_another_team():
    teams = Teams().kill("a")
    cluster = teams.fleets["a"].cluster
    set_condition(cluster, "RemoteConnectionProbe", "False", since=stamp(teams.now))
    teams.go(400)
    cluster["metadata"]["labels"]["team"] = "ml"
    teams.go(70)
    assert ("opened", "a-a-0") in told("ml")


def test_faults_that_end_in_different_ways_each_have_their_own_ending():
    teams = Teams().kill("abc").revive("ab", then=0)
    teams.fleets["c"].objects.clear()
    teams.go(50)
    assert "It recovered: a-a-0 and b-a-0. What it affected was deleted: c-a-0." in sent()[-1]["text"]


def test_a_fault_that_ended_before_it_could_be_told_is_said_to_be_over():
    teams = Teams()
    teams.worker.database = False
    teams.kill("a", then=0).worker.wait(60)
    teams.revive("a", then=0).worker.store()
    teams.go(10)
    assert re.search(r"^Problem opened.* Already over, on .*: a-a-0\.$", sent()[0]["text"])


def test_a_lost_quorum_leads_the_message_and_decides_the_next_step():
    teams = Teams("a")
    teams.pools["p"] = teams.fleets["a"].machines(teams.fleets["a"].control_plane("plane"))
    (problem,) = shown(teams.go().kill("p", 0, then=0).kill("p", 1).now)
    assert problem.message.startswith("etcd quorum lost. The kubelet") and "Delete none" in problem.next_step
    (closed,) = shown_closed(teams.revive("p", 1).revive("p", 0).now)
    assert closed.message.startswith("etcd quorum lost") and problem.message in sent()[0]["text"]


def test_an_acknowledged_node_that_no_route_has_heard_of_comes_back_quietly():
    teams = Teams().kill("a", then=0)
    acknowledge_all(teams.now)
    teams.go(100).revive("a", then=400).kill("a", then=100)
    assert told() == []

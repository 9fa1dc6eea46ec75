"""An acknowledgement covers the faults that were shown, and no past moment changes."""

from datetime import timedelta

import pytest

from pools.history.problems.acknowledging import acknowledge, withdraw
from tests.support.problems import acknowledge_all, kubelet_says, on_call_view, shown, shown_closed
from tests.support.teams import Teams
from tests.support.timeline import Worker, kill_node

pytestmark = pytest.mark.django_db


def test_another_node_soon_after_a_recovery_is_a_new_problem():
    teams = Teams().kill("a")
    acknowledge_all(teams.now)
    (first,) = shown(teams.now)
    between = teams.revive("a", then=480).now
    (second,) = shown(teams.kill("a", 1).now)
    assert second.id != first.id and second.acknowledgement is None
    assert teams.problems(at=between) == []


def test_the_same_node_soon_after_a_recovery_keeps_its_problem_and_its_note():
    teams = Teams().kill("a")
    acknowledge_all(teams.now)
    (first,) = shown(teams.now)
    (second,) = shown(teams.revive("a", then=480).kill("a").now)
    assert (second.id, second.acknowledged) == (first.id, True)


def test_a_node_that_recovered_and_died_again_while_no_worker_ran_is_not_acknowledged():
    teams = Teams().kill("a")
    acknowledge_all(teams.now)
    teams.worker = Worker(now=teams.now + timedelta(days=1))
    assert [each.acknowledged for each in shown(teams.kill("a").now)] == [False]


@pytest.mark.parametrize("hours", [0, 4])
def test_the_note_stays_when_a_problem_worsens_and_when_its_first_fault_ends(hours):
    teams = Teams(size=2).kill("a")
    acknowledge_all(teams.now, "Vendor called", hours)
    for step in (lambda: teams.kill("a", 1), lambda: teams.revive("a")):
        (problem,) = shown(step().now)
        assert (problem.acknowledged, problem.acknowledgement.note) == (False, "Vendor called")


def test_a_problem_that_has_become_part_of_a_burst_is_acknowledged_by_itself():
    teams = Teams().kill("a")
    (seen,) = shown(teams.now)
    teams.kill("bc")
    for as_of in (seen.as_of, None):
        acknowledge(on_call_view(teams.now), seen.id, f"As of {as_of}", as_of=as_of)
        assert [each.machine for each in shown(teams.now)[0].faults if each.acknowledged] == ["a-a-0"]


def test_a_fault_that_a_slower_worker_stores_later_was_not_shown():
    other = Teams("x", size=2)
    teams = Teams().kill("abc")
    (seen,) = shown(teams.now)
    kill_node(other.pools["x"][0], seen.opened_at)
    Worker("other", seen.as_of - timedelta(seconds=5)).see(other.objects)
    acknowledge(on_call_view(teams.now), seen.id, "Known", as_of=seen.as_of)
    assert [each.machine for each in shown(teams.now)[0].faults if not each.acknowledged] == ["x-a-0"]


def test_no_past_moment_changes():
    teams, moments = Teams(size=2), {}

    def reworded(minutes):
        kubelet_says(teams.pools["a"][0], teams.now, f"PLEG has been silent for {minutes}m")

    def relabel():
        teams.fleets["a"].cluster["metadata"]["labels"]["team"] = "web"

    for step in (
        lambda: teams.kill("a"),
        lambda: acknowledge_all(teams.now, "First", hours=1),
        lambda: acknowledge_all(teams.now, "Second"),
        lambda: reworded(3),
        lambda: reworded(4),
        relabel,
        lambda: teams.kill("a", 1),
        lambda: teams.kill("b"),
        lambda: teams.kill("c"),
        lambda: [withdraw(on_call_view(teams.now), each.id) for each in shown(teams.now)],
        lambda: teams.revive("abc").revive("a", 1),
        lambda: teams.kill("abc"),
        lambda: kill_node(teams.pools["d"][0], teams.now - timedelta(hours=1)),
    ):
        step()
        at = teams.go(10).now - timedelta(seconds=1)
        moments[at] = shown(teams.now, at), shown_closed(teams.now, at)
    assert {at: (shown(teams.now, at), shown_closed(teams.now, at)) for at in moments} == moments
    assert len({repr(each) for each in moments.values()}) > 8


def test_an_acknowledgement_can_be_kept_to_one_management_cluster():
    other = Teams("x")
    teams = Teams().kill("abc", then=0)
    kill_node(other.pools["x"][0], teams.now)
    Worker("other", teams.now).see(other.objects)
    (burst,) = shown(teams.now)
    acknowledge(on_call_view(teams.now), burst.id, "Known", management="other")
    assert [each.machine for each in shown(teams.now)[0].faults if each.acknowledged] == ["x-a-0"]

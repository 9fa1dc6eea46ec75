"""Faults are one problem only on evidence of one cause."""

from datetime import timedelta

import pytest

from pools.history.problems.queries import find_problem
from pools.status.health.cause_keys import cause_key, is_specific
from tests.support.objects import NOW, Fleet, set_condition
from tests.support.problems import (
    acknowledge_all,
    faults,
    kubelet_says,
    on_call_view,
    shown,
    shown_closed,
    sick_fleet,
)
from tests.support.rolling import stamp
from tests.support.teams import Teams
from tests.support.timeline import Worker, kill_node

pytestmark = pytest.mark.django_db
QUOTA = "VcpuLimitExceeded: you have requested more vCPU capacity than your current vCPU limit of {} allows"


def refused(name, at, words):
    fleet = Fleet(name, name)
    machine = fleet.machines(fleet.deployment(name, 2))[0]
    machine["status"] = {"phase": "Provisioning"}
    set_condition(machine, "InfrastructureReady", "False", "InstanceProvisionFailed", words, since=stamp(at))
    return fleet.objects


def test_nodes_that_die_half_an_hour_apart_are_separate_problems():
    teams = Teams().kill("a", then=1800).kill("b", then=1800).kill("c")
    assert teams.problems() == [["a-a-0"], ["b-a-0"], ["c-a-0"]]


def test_two_pools_at_once_are_no_burst():
    assert Teams().kill("ab").kill("ab", 1).problems() == [["a-a-0", "a-a-1"], ["b-a-0", "b-a-1"]]


def test_a_first_start_does_not_make_a_burst_of_old_faults():
    teams = Teams()
    for hours, machines in enumerate(teams.pools.values()):
        kill_node(machines[0], NOW - timedelta(hours=hours))
    assert len(teams.go().problems()) == 4


def test_a_kubelets_words_are_no_evidence():
    teams = Teams()
    for name in "ab":
        kubelet_says(teams.pools[name][0], teams.now)
        teams.go(600)
    assert len(teams.problems()) == 2


def test_three_pools_within_two_minutes_become_one_problem_and_their_links_follow():
    teams = Teams().kill("a", then=40).kill("b", then=40)
    before, earlier = teams.now, shown(teams.now)
    (burst,) = shown(teams.kill("c").kill("d").now)
    assert (burst.pools, shown_closed(teams.now)) == (4, [])
    assert {find_problem(on_call_view(teams.now), each.id).id for each in earlier} == {burst.id}
    assert teams.problems(at=before) == [["a-a-0"], ["b-a-0"]]


def test_a_burst_takes_in_neither_an_older_fault_nor_a_later_one():
    teams = Teams().kill("a", 3, then=600).kill("abc", then=600).kill("d")
    assert teams.problems() == [["a-a-0", "b-a-0", "c-a-0"], ["a-a-3"], ["d-a-0"]]


def test_a_burst_spans_management_clusters():
    Worker().see(sick_fleet(NOW).objects)
    Worker("other").see(sick_fleet(NOW, "blog").objects)
    assert [each.pools for each in shown(NOW)] == [4]


def test_a_burst_names_the_zone_that_all_its_machines_are_in():
    teams = Teams()
    for name, zone in zip("abcd", "1112", strict=True):
        teams.pools[name][0]["spec"]["failureDomain"] = f"zone-{zone}"

    def extent():
        return find_problem(on_call_view(teams.now), faults()[0].problem).reach.extent

    assert teams.kill("abc") and extent() == "3 pools in 3 clusters, all in zone zone-1"
    assert teams.kill("d") and extent() == "4 pools in 4 clusters"


@pytest.mark.parametrize(("words", "problems"), [(QUOTA, 1), ("failed to create instance i-0{}", 2)])
def test_only_a_specific_error_joins_pools_that_fail_hours_apart(words, problems):
    Worker().see(refused("a", NOW, words.format(32)))
    later = NOW + timedelta(hours=3)
    Worker("other", later).see(refused("b", later, words.format(64)))
    assert len(shown(later)) == problems


@pytest.mark.parametrize(
    ("words", "specific"),
    [
        ("InsufficientInstanceCapacity", True),
        ("quota exceeded", True),
        ("InstanceProvisionFailed", False),
        ("the last operation failed", False),
        ("context deadline exceeded", False),
        ("0 of 2 completed", False),
        ("", False),
    ],
)
def test_which_errors_are_specific(words, specific):
    assert is_specific(cause_key(words)) is specific


def test_a_machine_made_again_under_its_name_has_a_fault_of_its_own():
    teams = Teams().kill("a")
    teams.pools["a"][0]["metadata"]["uid"] = "another"
    teams.kill("a")
    assert [each.ending for each in faults() if each.sighting.finding.machine] == ["machine-removed", ""]


def test_one_death_is_one_fault_whatever_it_is_called():
    teams = Teams().kill("a")
    set_condition(teams.pools["a"][0], "NodeReady", "False", "NodeDeleted", since=stamp(teams.now))
    (problem,) = shown(teams.go().now)
    assert (problem.code, len(faults())) == ("node-gone", 1)


def test_a_dead_node_does_not_explain_machines_that_never_come():
    teams = Teams().kill("a")
    pool = teams.fleets["a"].find("MachineDeployment", "a")
    pool["spec"]["replicas"] = 6
    set_condition(pool, "ScalingUp", "True", "ScalingUp", since=stamp(teams.now))
    assert sorted(each.code for each in shown(teams.go(1000).now)) == ["node-not-ready", "too-few"]


def test_a_second_orphan_is_a_fault_of_its_own():
    teams = Teams()
    fleet = teams.fleets["a"]
    for machine in teams.pools["a"][:2]:
        acknowledge_all(teams.now)
        fleet.objects.remove(machine)
        teams.go(400)
    (problem,) = (each for each in shown(teams.now) if each.code == "orphan")
    assert [each.acknowledged for each in problem.faults] == [True, False]


def test_nodes_that_had_problems_of_their_own_a_moment_ago_join_a_burst():
    teams = Teams()
    for name in "ab":
        teams.kill(name).revive(name, then=130)
    began = teams.now
    (burst,) = shown(teams.kill("abcd").now)
    assert (burst.pools, burst.opened_at) == (4, began)


def test_a_steady_trickle_is_not_one_endless_burst():
    teams = Teams("abcdefghijklmno", size=2)
    for name in teams.pools:
        teams.kill(name, then=50)
    assert sorted(map(len, teams.problems())) == [3, 12]


def test_one_unreadable_object_is_a_fault_of_each_pool_that_needs_it():
    fleet = Fleet()
    fleet.deployment("web", 2), fleet.deployment("db", 2)
    fleet.cluster["spec"] = "garbled"
    Worker().see(fleet.objects)
    assert {"web", "db"} <= {each.sighting.name for each in faults()}


def test_a_replacement_that_meets_the_same_error_is_a_new_fault_of_the_same_problem():
    objects = refused("a", NOW, QUOTA.format(32))
    worker = Worker().see(objects)
    acknowledge_all(worker.now)
    (first,) = shown(worker.now)
    machine = next(
        each for each in objects if each["metadata"]["name"] == "a-a-0" and each["kind"] == "Machine"
    )
    worker.see([each for each in objects if each is not machine])
    machine["metadata"]["uid"] = "another"
    (second,) = shown(worker.see(objects, 15).now)
    assert (second.id, second.acknowledged) == (first.id, False)

"""From objects to a receiver. The clock is the worker's, so no test waits."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection

from pools.history.problems.notifications import announce_problems
from pools.notifications.delivery import deliver_due
from pools.notifications.models import Delivery, FollowedProblem
from tests.support.controllers import controller
from tests.support.objects import NOW, Fleet
from tests.support.problems import acknowledge_all, faults, kubelet_says, revive, sick_fleet
from tests.support.rolling import Scene
from tests.support.timeline import Worker

EARLIER = NOW - timedelta(minutes=7)


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.web = fleet.machines(fleet.deployment("web", 3))
    kubelet_says(fleet.web[0], EARLIER)
    return fleet


def after(worker, seconds):
    announce_problems(worker.now + timedelta(seconds=1))
    worker.now += timedelta(seconds=seconds)
    announce_problems(worker.now)
    deliver_due()
    return worker


def events(hooks, path="/all"):
    return [each["event"].removeprefix("problem.") for each in hooks.at(path)]


def team_fleet(team, pools=2):
    fleet = sick_fleet(EARLIER, team, team, pools)
    fleet.find("Cluster", team)["metadata"]["labels"] = {"team": team}
    return fleet


def test_a_problem_is_told_as_it_opens_worsens_and_closes_once_across_restarts(hooks, route, fleet):
    route("all")
    worker = after(Worker().see(fleet.objects), 20)
    worker = after(Worker(now=worker.now).see(fleet.objects), 600)
    kubelet_says(fleet.web[1], EARLIER)
    worker = after(Worker(now=worker.now).see(fleet.objects), 70)
    for machine in fleet.web:
        revive(machine, worker.now)
    after(after(Worker(now=worker.now).see(fleet.objects).wait(20), 70), 700)

    assert events(hooks) == ["opened", "worsened", "closed"]
    (problem,) = {each.problem for each in faults()}
    for each in hooks.at("/all"):
        assert "PLEG is not healthy" in each["text"] and "web in the cluster shop" in each["text"]
        assert (each["url"], each["data"]["id"]) == (f"https://capi.example/problems/{problem}", problem)
    assert "It recovered" in hooks.at("/all")[-1]["text"]
    assert not FollowedProblem.objects.exists()


def test_the_two_settings_hear_of_problems_unless_told_not_to(hooks, settings, fleet):
    default, settings.WEBHOOK_EVENTS = settings.WEBHOOK_EVENTS, ["rollout"]
    settings.WEBHOOK_URL = f"{hooks.url}/all"
    worker = after(Worker().see(fleet.objects), 20)
    assert events(hooks) == []

    settings.WEBHOOK_EVENTS = default
    after(worker, 1)

    assert events(hooks) == ["opened"]


def test_one_cause_is_one_message_and_each_route_hears_only_its_part(hooks, route):
    route("all"), route("ml", selector="team=ml"), route("shop", namespaces=["shop"])
    route("lab", managements=["lab"]), route("pager", level="failed")
    ml, shop = team_fleet("ml", 3), team_fleet("shop")
    worker = after(Worker().see(ml.objects + shop.objects), 20)

    assert [[each["data"]["count"] for each in hooks.at(f"/{name}")] for name in ("all", "ml", "shop")] == [
        [5],
        [3],
        [2],
    ]
    assert "5 pools in 2 clusters" in hooks.at("/all")[0]["text"]
    assert "shop" not in str(hooks.at("/ml")) and "ml-" not in str(hooks.at("/shop"))
    assert hooks.at("/lab") == hooks.at("/pager") == []

    after(worker.see(shop.objects), 70)
    assert (events(hooks, "/ml"), events(hooks)) == (["opened", "closed"], ["opened"])


def test_a_route_for_failures_hears_once_a_problem_is_one(hooks, route, fleet):
    route("all", level="failed")
    worker = after(Worker().see(fleet.objects), 20)
    for machine in fleet.web:
        kubelet_says(machine, EARLIER)
    after(worker.see(fleet.objects), 20)
    revive(fleet.web[0], worker.now)
    after(worker.see(fleet.objects), 700)

    assert [(each["event"], each["data"]["level"]) for each in hooks.at("/all")] == [
        ("problem.opened", "failed"),
        ("problem.eased", "failed"),
    ]


def test_a_first_start_on_a_troubled_fleet_is_one_slack_message(hooks, route):
    route("all", slack=f"{hooks.url}/all")
    fleet = Fleet()
    for letter in "abcdefghijkl":
        kubelet_says(
            fleet.machines(fleet.deployment(letter, 2))[0], EARLIER, f"the {letter * 3}x disk has no room"
        )

    after(Worker().see(fleet.objects), 20)

    (message,) = hooks.at("/all")
    assert message["text"].startswith("*12 problems opened*")


@pytest.mark.parametrize(("seconds", "most"), [(3, 2), (100, 4)])
def test_a_flicker_sends_no_storm(hooks, route, fleet, seconds, most):
    route("all")
    worker = Worker()
    for _ in range(10):
        kubelet_says(fleet.web[0], EARLIER)
        after(worker.see(fleet.objects), seconds)
        revive(fleet.web[0], worker.now)
        after(worker.see(fleet.objects), seconds)
    after(worker, 700)

    assert events(hooks) == ["opened", "closed"] * (most // 2)


def test_a_silence_holds_until_it_ends(hooks, route, fleet):
    route("all")
    worker = Worker().see(fleet.objects)
    acknowledge_all(worker.now, hours=1)
    after(worker, 1800)
    assert events(hooks) == []
    after(worker, 1900)
    assert events(hooks) == ["opened"]

    acknowledge_all(worker.now, hours=1)
    revive(fleet.web[0], worker.now)
    after(worker.see(fleet.objects), 1800)
    assert events(hooks) == ["opened"]
    after(worker, 1900)
    assert events(hooks) == ["opened", "closed"]


def test_what_came_and_went_while_the_database_was_away_is_told(hooks, route, fleet):
    route("all")
    worker = Worker().see([])
    worker.database = False
    worker.see(fleet.objects).wait(60)
    revive(fleet.web[0], worker.now)
    worker.see(fleet.objects).wait(60).store()

    after(after(worker, 1), 100)

    assert events(hooks) == ["opened", "closed"]


def test_a_stopped_controller_is_a_problem(hooks, route):
    route("all"), route("shop", namespaces=["shop"])

    after(Worker().see([], controllers=(controller(state="down"),)), 20)

    assert [each["data"]["code"] for each in hooks.at("/all")] == ["controller-down"]
    assert hooks.at("/shop") == []


def test_a_selector_routes_a_rollout_by_its_pools_labels_even_once_it_is_gone(hooks, route):
    route("ml", selector="team=ml", events=["rollout"])
    scenes = {team: Scene("MachineDeployment", namespace=team) for team in ("ml", "shop")}
    for team, scene in scenes.items():
        scene.fleet.cluster["metadata"]["labels"]["team"] = team
    objects = [each for scene in scenes.values() for each in scene.fleet.objects]
    worker = Worker().see(objects)
    for scene in scenes.values():
        scene.upgrade()
    worker.see(objects).see([])

    deliver_due()

    sent = [(each["event"], each["namespace"]) for each in hooks.at("/ml")]
    assert sent == [("rollout.started", "ml"), ("rollout.ended", "ml")]


def test_workers_that_race_tell_once(transactional_db, route, fleet):
    route("all")
    worker = Worker().see(fleet.objects)

    def work(_):
        announce_problems(worker.now + timedelta(seconds=20 + _))
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))

    assert Delivery.objects.count() == 1

"""What a campaign announces of its halts, and of its waits on unknown or stale data."""

import json
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from pools.campaigns.models import Campaign
from pools.notifications.models import Delivery
from pools.worker.periodic import PeriodicSender
from tests.support.campaigning import WORKERS, only_workers, states
from tests.support.receiver import receiving, routes_file
from topology.kube.errors import KubeError


@pytest.fixture(autouse=True)
def routes(settings, tmp_path):
    """Nothing is delivered to these: the tests read the outbox."""
    settings.WEBHOOK_URL = "http://127.0.0.1:1/"
    teams = [{"name": team, "json": settings.WEBHOOK_URL, "selector": f"team={team}"} for team in ("x", "y")]
    pager = {"name": "pager", "apprise": "opsimate://key@127.0.0.1:1"}
    settings.NOTIFICATION_ROUTES = routes_file(tmp_path, pager, *teams)


def told(route):
    rows = Delivery.objects.filter(destination=route, key__startswith="campaign:")
    return list(rows.order_by("pk").values_list("event", flat=True))


def texts(route):
    rows = Delivery.objects.filter(destination=route, event="campaign.awaits_data").order_by("pk")
    return [json.loads(each.body)["text"] for each in rows]


def wait(seconds):
    Campaign.objects.update(doubted_since=F("doubted_since") - timedelta(seconds=seconds))


def three_clusters(estate, **wave):
    estate.make(a={"team": "x"}, b={"team": "x"}, c={"team": "y"})
    only_workers(estate, "a", "b", "c")
    estate.start(waves=[WORKERS[0] | wave])


@pytest.mark.parametrize("started", [False, True])
def test_each_route_is_told_once_of_each_wait_that_outlasts_settle(estate, started):
    three_clusters(estate, concurrency=3, soak_seconds=3600)
    if started:
        assert estate.play()["code"] == "soak"

    for number in (1, 2):
        estate.mirror.fail()
        assert estate.work()["code"] == "not-live"
        wait(200), estate.work()
        assert len(texts("json")) == number - 1

        wait(100), estate.work(), estate.work()
        assert [len(texts(route)) for route in ("json", "x", "y")] == [number] * 3
        assert told("pager")[-1] == "campaign.awaits_data"

        assert estate.play()["code"] == "soak"
        assert told("pager") == ["campaign.awaits_data", "incident.resolved"] * number
    assert "has waited 5 minutes on unknown or stale data. c-web in c: local is" in texts("y")[0]
    assert "c-web" not in texts("x")[0]


def test_short_waits_do_not_add_up(estate):
    three_clusters(estate)

    for _ in range(2):
        estate.mirror.fail()
        estate.work(), wait(200), estate.work()
        estate.refresh().work()

    assert told("json") == []


@pytest.mark.parametrize("verb", ["pause", "cancel"])
def test_a_person_who_stops_it_ends_the_wait(estate, verb):
    three_clusters(estate)
    estate.mirror.fail()
    estate.work(), wait(300), estate.work()

    assert estate.control(verb).status_code == 200
    estate.work(), wait(300), estate.work()

    assert told("pager") == ["campaign.awaits_data", "incident.resolved"]


def test_a_wave_that_may_not_start_yet_does_not_wait_on_data(estate):
    three_clusters(estate, approval=True)
    estate.mirror.fail()

    estate.work(), wait(300), estate.work()

    assert told("json") == ["campaign.awaits_approval"]


def test_steps_that_cannot_be_read_afresh_are_one_wait_through_their_retries(estate, monkeypatch):
    def unreadable(*_, **__):
        raise KubeError("The API server does not answer.")

    three_clusters(estate)
    monkeypatch.setattr("pools.campaigns.running.start_step.create_preview", unreadable)

    assert estate.work()["code"] == "no-fresh-read"
    wait(200), estate.work(), wait(100), estate.work(), estate.work()

    assert [len(texts(route)) for route in ("json", "x", "y")] == [1, 1, 1]
    assert told("pager") == ["campaign.awaits_data"]


def test_a_worker_tells_of_the_wait_while_redis_is_down(estate, settings, tmp_path):
    three_clusters(estate)
    settings.REDIS_URL, settings.NOTIFICATION_ROUTES = f"unix://{tmp_path}/nothing", None

    with receiving() as receiver:
        settings.WEBHOOK_URL = receiver.url
        for _ in range(2):
            wait(300)
            Campaign.objects.update(due=timezone.now())
            PeriodicSender(None).send_due()

    (message,) = receiver.at("/")
    assert message["event"] == "campaign.awaits_data" and "Redis cannot be reached" in message["text"]


@pytest.mark.parametrize("verb", ["resume", "skip", "cancel"])
def test_a_halt_is_resolved_when_a_person_ends_it(estate, verb):
    three_clusters(estate)
    estate.change("MachineDeployment", "a-web", {"spec": {"template": {"spec": {"version": "v1.33.5"}}}})
    assert states(estate.work())[0] == "held"
    estate.work()
    assert told("pager") == ["campaign.halted"]

    assert estate.control(verb, acknowledge=["unhealthy"]).status_code == 200

    halt, end = (
        json.loads(each.body) for each in Delivery.objects.filter(destination="pager").order_by("pk")
    )
    assert told("pager")[-1] == "incident.resolved" and halt["incident"] == end["incident"]
    assert told("json") == ["campaign.halted"]

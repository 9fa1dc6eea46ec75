"""The two messages that do not go through the outbox."""

from datetime import timedelta

import pytest
from django.utils import timezone

from capi_dashboard.local import unsaved_history
from pools.fleet import database_outage
from pools.fleet.connections import redis_client
from pools.notifications import outage_messages
from pools.worker.database_watch import DatabaseWatch
from tests.support.database_faults import failing_database
from topology.mirror import keys

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _at_once(settings, redis_url, monkeypatch):
    settings.REDIS_URL = redis_url
    monkeypatch.setattr(outage_messages, "TELL_AFTER", timedelta(0))
    monkeypatch.setattr(outage_messages, "RUN_SECONDS", 60)
    monkeypatch.setattr(database_outage, "QUIET_SECONDS", 0)


def check(*, failing=False, lost=False):
    """Two workers take two turns each."""
    with failing_database(lambda _: failing, lost=lost):
        for worker in [DatabaseWatch(), DatabaseWatch()] * 2:
            worker.check()


def let_turns_run_out():
    for key in redis_client().scan_iter(keys.turn("*")):
        redis_client().delete(key)


def events(hooks, name):
    return [each["event"] for each in hooks.at(f"/{name}")]


@pytest.mark.parametrize("lost", [False, True], ids=["read-only", "lost"])
def test_every_route_hears_once_of_the_outage_and_once_of_its_end(hooks, route, lost):
    route("team", selector="team=ml", level="failed", events=["problem"])
    route("chat", slack=f"{hooks.url}/chat")
    check(failing=True, lost=lost)
    let_turns_run_out()
    check(failing=True, lost=lost)
    assert events(hooks, "team") == ["notifications.delayed"]
    check()
    let_turns_run_out()
    check()
    assert events(hooks, "team") == ["notifications.delayed", "notifications.resumed"]
    assert len({each["id"] for each in hooks.at("/team")}) == 2
    first, second = (each["text"] for each in hooks.at("/chat"))
    assert "held up" in first and "The database is" in first and "sent again" in second


def test_a_short_outage_is_not_told(hooks, route, monkeypatch):
    monkeypatch.setattr(outage_messages, "TELL_AFTER", timedelta(hours=1))
    route("team")
    check(failing=True)
    check()
    assert hooks.received == []


def test_a_message_that_fails_is_tried_again_and_holds_up_no_other_route(hooks, route):
    route("flaky"), route("sound")
    hooks.answers.append((500, {}))
    check(failing=True)
    assert (len(events(hooks, "flaky")), len(events(hooks, "sound"))) == (1, 1)
    let_turns_run_out()
    check(failing=True)
    assert (len(events(hooks, "flaky")), len(events(hooks, "sound"))) == (2, 1)


def test_on_a_pager_the_end_resolves_the_incident_even_after_serve_restarts(
    hooks, route, redis_url, tmp_path
):
    route("on-call", apprise=f"opsimate://key@{hooks.address}")
    with unsaved_history.kept_in(tmp_path, redis_url):
        check(failing=True)
    redis_client().flushall()
    with unsaved_history.kept_in(tmp_path, redis_url):
        check()
    opened, resolved = (each.body for each in hooks.received)
    assert (opened["status"], resolved["status"], opened["id"]) == ("firing", "resolved", resolved["id"])


def test_a_pager_that_cannot_resolve_is_not_paged_with_the_end(route, monkeypatch):
    route("on-call", apprise="opsgenie://key/@ann")
    monkeypatch.setattr(outage_messages, "send_together", lambda *_: pytest.fail("It was paged."))
    redis_client().hset(keys.TOLD_OF_OUTAGE, "on-call", 1000)
    outage_messages.tell_of_recovery(timezone.now())
    assert not redis_client().exists(keys.TOLD_OF_OUTAGE)

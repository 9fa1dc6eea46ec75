"""The action log reaches the timeline whether or not a worker runs."""

import pytest
from django.db import OperationalError, connection
from django.test import Client

from pools.actions import log_writer
from pools.actions.models import Action, Entry
from pools.history.models import HistoryEntry
from tests.support.people import bearer
from tests.support.timeline import Worker


@pytest.fixture
def action(db):
    where = {"management": "local", "namespace": "shop", "cluster": "prod", "labels": '{"team":"ml"}'}
    return Action.objects.create(action="pause", kind="cluster", names=["prod"], state="verifying", **where)


@pytest.fixture
def shown(db):
    client = Client(headers=bearer("viewer"))
    return lambda **query: [each["kind"] for each in client.get("/api/v1/timeline", query).json()["items"]]


def test_an_action_shows_at_once_with_no_worker(action, shown):
    log_writer.note(action, "confirmed", "Confirmed.", by="ana")
    cluster = {"management": "local", "namespace": "shop", "kind": "cluster", "name": "prod"}

    assert shown(**cluster) == shown(selector="team=ml") == ["action-confirmed"]


def test_a_worker_copies_it_while_its_management_cluster_is_stale(action):
    log_writer.note(action, "confirmed", "Confirmed.", by="ana")

    Worker().see([], problem="The API server is down.")

    assert HistoryEntry.objects.get().kind == "action-confirmed"


def test_an_entry_that_commits_after_one_with_a_higher_id_is_not_skipped(action, shown):
    Entry.objects.create(id=20, action=action, code="succeeded", message="Done.")
    assert shown() == ["action-succeeded"]

    Entry.objects.create(id=10, action=action, code="confirmed", message="Confirmed.")

    assert sorted(shown()) == ["action-confirmed", "action-succeeded"]


def test_the_timeline_opens_on_a_database_that_takes_no_writes_and_catches_up_later(action, shown):
    def read_only(execute, sql, *rest):
        if sql.startswith("INSERT"):
            raise OperationalError("attempt to write a readonly database")
        return execute(sql, *rest)

    log_writer.note(action, "confirmed", "Confirmed.", by="ana")
    with connection.execute_wrapper(read_only):
        assert shown() == []

    assert shown() == ["action-confirmed"]

"""A hung management cluster holds only its share of the threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pools.fleet import thread_limits
from pools.fleet.thread_limits import Busy, thread_for
from tests.support.hung import waiting_on


@pytest.fixture(autouse=True)
def eight_threads(settings, monkeypatch):
    settings.WEB_THREADS = 8
    monkeypatch.setattr(thread_limits, "_PATIENCE", 0)


def test_calls_over_the_cap_are_refused_with_the_cause_and_others_go_on():
    with waiting_on(*["hung"] * 4):
        with pytest.raises(Busy, match="hung has not answered 4 earlier requests"), thread_for("hung"):
            pass
        with thread_for("sound"):
            pass
    with thread_for("hung"):
        pass


def test_several_that_hang_still_leave_two_threads_and_are_not_named():
    with waiting_on(*["first"] * 4, "second", "second"):
        with pytest.raises(Busy, match="second has not answered 2"), thread_for("second"):
            pass
        with pytest.raises(Busy, match=r"^Other management clusters"), thread_for("third"):
            pass


def test_a_thread_is_counted_once():
    with waiting_on(*["slow"] * 3), thread_for("slow"), thread_for("slow"):
        assert thread_limits._running["slow"] == 4


def test_a_burst_at_a_server_that_answers_queues_and_is_not_refused(monkeypatch):
    monkeypatch.setattr(thread_limits, "_PATIENCE", 60)
    pairs = threading.Barrier(2)

    def call(_):
        with thread_for("sound", 4):
            pairs.wait(60)
            return thread_limits._running["sound"]

    with ThreadPoolExecutor(8) as threads:
        assert max(threads.map(call, range(8))) == 2

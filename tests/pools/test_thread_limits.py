"""A hung management cluster holds only its share of the threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pools import thread_limits
from pools.thread_limits import Busy, thread_for


@pytest.fixture(autouse=True)
def no_calls_yet(monkeypatch):
    monkeypatch.setattr(thread_limits, "_calls", {})


def test_calls_over_the_cap_are_refused_with_the_cause_and_others_go_on(monkeypatch):
    monkeypatch.setattr(thread_limits, "_PATIENCE", 0)
    with thread_for("hung", 2), thread_for("hung", 2):
        with pytest.raises(Busy, match="hung has not answered 2 earlier requests"), thread_for("hung", 2):
            pass
        with thread_for("sound", 2):
            pass
    with thread_for("hung", 2):
        pass


def test_a_burst_at_a_server_that_answers_queues_and_is_not_refused(monkeypatch):
    monkeypatch.setattr(thread_limits, "_PATIENCE", 60)
    pairs = threading.Barrier(2)

    def call(_):
        with thread_for("sound", 2):
            pairs.wait(60)
            return thread_limits._calls["sound"].running

    with ThreadPoolExecutor(8) as threads:
        assert max(threads.map(call, range(8))) == 2

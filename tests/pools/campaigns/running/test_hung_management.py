"""A campaign shares the worker's threads for a management cluster with its actions."""

from pools.fleet import thread_limits
from tests.support.hung import waiting_on


def test_a_step_waits_for_a_thread_and_spends_no_attempt(estate, monkeypatch):
    monkeypatch.setattr(thread_limits, "_PATIENCE", 0)
    estate.make(one={}).start()
    with waiting_on(*["local"] * 6, threads=thread_limits.WORKER_THREADS):
        step = estate.work()["steps"][0]
    assert step["state"] == "pending" and "local has not answered 6" in step["message"]
    with waiting_on(*["local"] * 5, threads=thread_limits.WORKER_THREADS):
        assert estate.work()["steps"][0]["state"] == "running"

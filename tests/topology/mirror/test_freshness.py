from types import SimpleNamespace

import pytest

from topology.kube.errors import Throttled
from topology.mirror import feed as feed_module
from topology.mirror.feed import Feed, FeedKey, FeedStatus
from topology.mirror.freshness import assess

CLUSTERS = FeedKey("cluster.x-k8s.io", "Cluster", "")
MACHINES = FeedKey("cluster.x-k8s.io", "Machine", "")
INFRA_MACHINES = FeedKey("infrastructure.cluster.x-k8s.io", "AWSMachine", "")
WATCHED = FeedStatus(listed=True, holds_records=True, error=None, failing_for=0, behind=0)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(feed_module, "time", clock)
    return clock


def verdict_on(key, feed):
    verdict = assess({CLUSTERS: WATCHED, key: feed.condition()}, [CLUSTERS[:2], key[:2]])
    return verdict.complete, verdict.problem


@pytest.mark.parametrize("key", [MACHINES, INFRA_MACHINES], ids=lambda key: key.kind)
def test_a_long_first_list_after_a_cold_servers_429_is_waited_for_and_is_no_fault(writing, clock, key):
    feed = Feed(writing())
    feed.interrupted(Throttled("storage is (re)initializing"))
    clock.now = 6
    assert verdict_on(key, feed) == (False, "")

    feed.receiving()
    clock.now = 50
    assert verdict_on(key, feed) == (False, "")

    feed.replace([])
    feed.watching()
    clock.now = 50.1
    assert verdict_on(key, feed) == (True, "")


def test_a_long_list_after_an_outage_is_stale_and_says_that_it_is_catching_up(writing, clock):
    feed = Feed(writing())
    feed.replace([])
    feed.interrupted(Throttled("busy"))
    clock.now = 30
    assert "busy" in verdict_on(MACHINES, feed)[1]

    feed.receiving()
    assert "Reading the Machine objects again" in verdict_on(MACHINES, feed)[1]

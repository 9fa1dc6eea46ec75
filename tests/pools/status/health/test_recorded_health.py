"""Replays Cluster API's own controllers, and compares health with the recorded truth."""

from datetime import timedelta
from functools import cache

import pytest

from tests.support.health import codes, finding, summary_at
from tests.support.recordings import RECORDINGS, at_checkpoint, replay
from tests.support.status import cluster_summary_at
from topology.records import ClusterKey

pytestmark = pytest.mark.slow

UNREACHABLE = dict.fromkeys(["shop-cp", "shop-web", "shop-pool", "shop-eks"], "unknown")
# Pools that are not named have no alarm. In the cluster batch, names end in a random suffix.
TRUTHS = {
    "control-plane-rollout": {"one-done": {"shop-cp": "progressing"}},
    "deployment-rollout": {"half": {"shop-web": "progressing"}},
    "out-of-quota": {
        "stalled": {"shop-web": "degraded", "shop-pool": "degraded"},
        "decremented": {"shop-web": "degraded", "shop-pool": "degraded"},
    },
    "paused": {
        "cluster-paused": dict.fromkeys(UNREACHABLE, "paused"),
        "deployment-paused": {"shop-web": "paused"},
    },
    "pool-replace": {"stuck": {"shop-pool": "progressing"}},
    "pool-upgrade": {"begun": {"shop-pool": "progressing"}, "half": {"shop-pool": "progressing"}},
    "pool-without-machines-upgrade": {"begun": {"shop-eks": "progressing"}},
    "provision": {"starting": dict.fromkeys(UNREACHABLE, "progressing")},
    "remove-marked": {"scaling": {"shop-web": "progressing"}},
    "stuck-drain": {"stuck": {"shop-web": "progressing"}},
    "topology-upgrade": {
        "control-plane": {"batch-": "progressing"},
        "workers": dict.fromkeys(["batch-jobs", "batch-store", "batch-burst"], "progressing"),
        "scale-waits": dict.fromkeys(["batch-jobs", "batch-store"], "progressing"),
        "lifted": dict.fromkeys(["batch-jobs", "batch-store"], "progressing"),
    },
    "unhealthy-nodes": {"flagged": {"shop-pool": "degraded"}, "short-circuited": {"shop-web": "degraded"}},
    "workload-unreachable": {"probe-failed": UNREACHABLE, "later": UNREACHABLE},
}
GO_WRONG = ("out-of-quota", "unhealthy-nodes", "workload-unreachable")


@cache
def played(name):
    """Each checkpoint's line and summaries, and every alarm that was raised on the way."""
    checkpoints, alarms = [], set()
    for moment in replay(name):
        changed = moment.index.take_changed()[0]
        keys = moment.index.pool_keys() if moment.checkpoint else changed
        summaries = [summary_at(each, moment.now) for key in keys if (each := moment.index.pool(key))]
        alarms |= {(each.name, each.health, each.reason) for each in summaries if each.needs_attention}
        if moment.checkpoint not in (None, "listed"):
            checkpoints.append((moment.line, summaries))
    return checkpoints, alarms


@pytest.mark.parametrize("name", RECORDINGS)
def test_every_checkpoint_agrees_with_its_truth(name):
    checkpoints, _ = played(name)
    assert checkpoints
    for line, summaries in checkpoints:
        truths = TRUTHS.get(name.partition("/")[2], {}).get(line["checkpoint"], {})
        for summary in summaries:
            calm = "unverified" if summary.name == "shop-eks" else "healthy"
            expected = next(
                (health for pool, health in truths.items() if summary.name.startswith(pool)), calm
            )
            assert summary.health == expected, (line["checkpoint"], summary.name, summary.reason)
            if summary.name in line.get("ready", {}) and summary.health != "unverified":
                assert summary.ready == line["ready"][summary.name]


@pytest.mark.parametrize("name", [name for name in RECORDINGS if not name.endswith(GO_WRONG)])
def test_normal_work_never_raises_an_alarm(name):
    assert played(name)[1] == set()


def summary(name, checkpoint, pool, **later):
    moment = at_checkpoint(name, checkpoint)
    return summary_at(moment.pools()[pool], moment.now + timedelta(**later))


@pytest.mark.parametrize("release", ["v1.10", "v1.14"])
def test_a_blocked_drain_names_its_pod_and_budget_and_becomes_a_problem(release):
    late = summary(f"{release}/stuck-drain", "stuck", "shop-web", minutes=15)
    assert late.health == "degraded"
    assert "budget payments protects Pod default/payments-0" in late.findings[0].message


@pytest.mark.parametrize("pool", ["shop-web", "shop-pool"])
def test_the_quota_error_is_the_pools_reason(pool):
    assert "quota exceeded" in summary("v1.14/out-of-quota", "stalled", pool).reason


def test_health_checks_that_repair_nothing_are_explained():
    assert "not-remediated" in codes(summary("v1.14/unhealthy-nodes", "flagged", "shop-pool"))
    assert "remediation-stopped" in codes(summary("v1.14/unhealthy-nodes", "short-circuited", "shop-web"))


def test_a_mark_left_behind_is_forgotten_after_a_while():
    late = summary("v1.14/stuck-drain", "after", "shop-web", days=2)
    assert (late.health, codes(late)) == ("healthy", ["forgotten-mark"])


@pytest.mark.parametrize("release", ["v1.10", "v1.14"])
def test_a_settled_cluster_raises_no_alarm_as_time_passes(release):
    moment = at_checkpoint(f"{release}/provision", "healthy")
    next_year = moment.now + timedelta(days=365)
    assert [summary_at(each, next_year).findings for each in moment.pools().values()] == [()] * 4
    (key,) = moment.index.cluster_keys()
    assert cluster_summary_at(moment.index.cluster(key), next_year).findings == ()


@pytest.mark.parametrize("release", ["v1.10", "v1.14"])
def test_a_partly_applied_resource_set_says_what_failed(release):
    moment = at_checkpoint(f"{release}/resource-set", "partly-applied")
    key = ClusterKey(moment.pools()["shop-web"].pool.namespace, "shop")
    message = finding(
        cluster_summary_at(moment.index.cluster(key), moment.now), "resource-set-failed"
    ).message
    assert 'no matches for kind "Driver"' in message
    assert "could not apply ConfigMap csi." in message

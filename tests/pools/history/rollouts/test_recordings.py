"""Streams from Cluster API's own controllers yield the rollouts that they describe, and no others."""

from collections import Counter
from functools import cache

import pytest

from pools.history.rollouts.detector import RolloutDetector
from tests.support.recordings import RECORDINGS, replay
from tests.support.status import observed, progress
from topology.records.versions import same_version

pytestmark = pytest.mark.slow

FRESH, PATCH, MINOR = "Fresh machines, with the same settings", "v1.33.4 → v1.33.5", "v1.33.4 → v1.34.1"
ROLLOUTS = {
    "control-plane-rollout": [("shop-cp", FRESH, 3)],
    "deployment-rollout": [("shop-web", FRESH, 3)],
    "out-of-quota": [("shop-web", FRESH, 3)],
    "paused": [("shop-web", FRESH, 3)],
    "pool-upgrade": [("shop-pool", PATCH, 4)],
    "pool-without-machines-upgrade": [("shop-eks", PATCH, 3)],
    "topology-upgrade": [
        ("batch", MINOR, 1),
        ("batch-burst", MINOR, 4),
        ("batch-jobs", MINOR, 3),
        ("batch-store", MINOR, 3),
    ],
    # That release's control plane replaced its first Machine, and the recording says so.
    "v1.10/provision": [("shop-cp", "New machine settings", 3)],
}
ON_DELETE = {"batch-store": ("waiting", "on-delete", 0)}
# Every pool that is not idle: its state, its cause, and how many are updated (None: see kubelets).
CHECKPOINTS = {
    ("control-plane-rollout", "one-done"): {"shop-cp": ("rolling", "", 1)},
    # The recording counts a machine that is still joining as replaced.
    ("deployment-rollout", "half"): {"shop-web": ("rolling", "", 1)},
    ("out-of-quota", "stalled"): {"shop-web": ("stalled", "machine", 0)},
    ("out-of-quota", "decremented"): {"shop-web": ("stalled", "machine", 0)},
    ("paused", "deployment-paused"): {"shop-web": ("paused", "rollout-paused", 0)},
    ("pool-upgrade", "begun"): {"shop-pool": ("rolling", "", 0)},
    ("pool-upgrade", "half"): {"shop-pool": ("rolling", "", 2)},
    ("pool-without-machines-upgrade", "begun"): {"shop-eks": ("rolling", "", 1)},
    ("topology-upgrade", "control-plane"): {
        "batch": ("rolling", "", 0),
        "batch-jobs": ("waiting", "deferred", 0),
        "batch-store": ("waiting", "control-plane", 0),
        "batch-burst": ("waiting", "control-plane", 0),
    },
    ("topology-upgrade", "workers"): ON_DELETE
    | {"batch-jobs": ("waiting", "deferred", 0), "batch-burst": ("rolling", "", None)},
    ("topology-upgrade", "scale-waits"): ON_DELETE | {"batch-jobs": ("waiting", "deferred", 0)},
    ("topology-upgrade", "lifted"): ON_DELETE | {"batch-jobs": ("waiting", "turn", 0)},
    ("v1.10/provision", "starting"): {"shop-cp": ("rolling", "", 0)},
}


def stem(name):
    """Generated names end in a random suffix."""
    return name.rpartition("-")[0] if name.startswith("batch") else name


@cache
def followed(recording):
    detectors, checkpoints = {}, []
    for moment in replay(recording):
        changed, found = moment.index.take_changed()[0], {}
        for key in moment.index.pool_keys() if moment.checkpoint else changed:
            if records := moment.index.pool(key):
                detector = detectors.get(key) or detectors.setdefault(
                    key, RolloutDetector.meet("local", records)
                )
                found[key.name] = (
                    observed(detector, records, moment.now).progress,
                    progress(records, moment.now),
                )
        if moment.checkpoint:
            checkpoints.append((moment.line, found))
    return detectors, checkpoints


@pytest.mark.parametrize("recording", RECORDINGS)
def test_each_rollout_is_found_once_and_finishes(recording):
    detectors, _ = followed(recording)
    rollouts = [rollout for detector in detectors.values() for rollout in detector.ended]

    found = sorted(
        (stem(rollout.key.name), rollout.progress.change, rollout.progress.updated) for rollout in rollouts
    )

    assert found == ROLLOUTS.get(recording, ROLLOUTS.get(recording.partition("/")[2], []))
    assert all(rollout.outcome == "finished" for rollout in rollouts)
    assert [detector.record for detector in detectors.values() if detector.record] == []


@pytest.mark.parametrize("recording", RECORDINGS)
def test_states_and_counts_at_each_checkpoint(recording):
    for line, found in followed(recording)[1]:
        name = line["checkpoint"]
        expected = CHECKPOINTS.get(
            (recording, name), CHECKPOINTS.get((recording.partition("/")[2], name), {})
        )
        busy = {pool: seen for pool, (seen, _) in found.items() if seen.under_way}
        for pool in found.keys() - busy.keys():
            seen = found[pool][0]
            quiet = ("unknown", "no-evidence") if seen.source == "none" and seen.code else ("idle", "")
            assert (seen.state, seen.code) == quiet, (name, pool)

        assert set(map(stem, busy)) == set(expected), name
        for pool, seen in busy.items():
            state, code, updated = expected[stem(pool)]
            assert (seen.state, seen.code) == (state, code), (name, pool)
            assert seen.updated + seen.in_flight + seen.waiting == seen.total
            assert updated is None or seen.updated == updated, (name, pool)
            if kubelets := line.get("kubelets"):
                counts = kubelets.get(pool, kubelets).items()
                new = sum(count for version, count in counts if same_version(version, seen.to_version))
                assert seen.updated <= new <= seen.updated + seen.in_flight, (name, pool)


@pytest.mark.parametrize("recording", [each for each in RECORDINGS if each.startswith("v1.14")])
def test_a_single_observation_agrees_with_having_watched_throughout(recording):
    for _, found in followed(recording)[1]:
        for watched, glanced in found.values():
            assert (glanced.state, glanced.updated, glanced.change) == (
                watched.state,
                watched.updated,
                watched.change,
            )


def test_a_stall_names_the_machine_and_the_providers_words():
    line, found = followed("v1.14/out-of-quota")[1][1]
    stalled, _ = found["shop-web"]

    assert stalled.blocker.name == line["target"]
    assert "quota exceeded" in stalled.cause
    assert stalled.since is not None
    assert stalled.forecast is None


def test_a_release_without_versions_gives_an_estimate():
    begun = {
        release: followed(f"{release}/pool-without-machines-upgrade")[1][1][1]
        for release in ("v1.10", "v1.14")
    }

    assert begun["v1.10"]["shop-eks"][0].sentence == "1 of 3 machines on v1.33.5 (an estimate)"
    assert begun["v1.14"]["shop-eks"][0].sentence == "1 of 3 machines on v1.33.5"


@pytest.mark.parametrize("name", ["pool-upgrade", "deployment-rollout"])
def test_every_machine_has_its_stages_in_order(name):
    [rollout] = [rollout for detector in followed(f"v1.14/{name}")[0].values() for rollout in detector.ended]

    assert Counter(life.new for life in rollout.lives.values()) == {True: rollout.goal, False: rollout.goal}
    for life in rollout.lives.values():
        times = (life.created, life.provisioned, life.ready) if life.new else (life.leaving, life.gone)
        assert list(times) == sorted(times)

"""A real API server, mirror and Redis, with simulated controllers."""

import contextlib

import pytest

from pools.actions.models import Action
from pools.fleet import connections
from pools.fleet.narrowing import decode_labels
from pools.history.models import HistoryEntry, MachineLife
from tests.support.timeline import gone
from tests.support.waiting import wait_for


@pytest.fixture
def scene(api_server, namespace, transactional_db):
    from tests.support.acting import Scene

    return Scene(api_server, namespace, None)


@contextlib.contextmanager
def one_departure(scene, mirror, expected):
    """The simulated controllers act faster than any real one, so the mirror sees each of their rounds."""
    before = set(scene.machines())
    yield
    mirror.catch_up()
    while before <= set(scene.machines()) or scene.deleting():
        scene.controllers.step()
        mirror.catch_up()
    (name,) = before - set(scene.machines())
    wait_for(lambda: name in gone())
    assert (gone()[name].gone_because, gone()[name].by) == expected


def test_our_own_actions_are_named_and_a_flushed_redis_repeats_nothing(scene, mirror_of):
    scene.deployment(4)
    (cluster,) = scene.server.list("Cluster", scene.namespace)
    labelled = {"metadata": {"labels": {"team": "ml"}}}
    scene.server.patch("Cluster", scene.namespace, cluster["metadata"]["name"], labelled)
    mirror = mirror_of(scene.server, scene.namespace).catch_up()
    first, second, *_ = scene.machines()

    with one_departure(scene, mirror, ("action", "deploys (token)")):
        removal = scene.do("remove", first)
    scene.finish(removal)
    connections.redis_client().flushdb()
    with one_departure(scene, mirror.catch_up(), ("action", "deploys (token)")):
        replacement = scene.do("replace", second)
    scene.finish(replacement)
    with one_departure(scene, mirror.catch_up(), ("scale-down", "deploys (token)")):
        scaling = scene.do("scale", replicas=2)
    scene.finish(scaling)
    mirror.catch_up().stop()
    keys = sorted(HistoryEntry.objects.values_list("key", flat=True))

    connections.redis_client().flushdb()
    mirror_of(scene.server, scene.namespace).catch_up().stop()

    assert sorted(HistoryEntry.objects.values_list("key", flat=True)) == keys
    assert [each.action_id for each in gone().values()] == [removal["id"], replacement["id"], scaling["id"]]
    assert MachineLife.objects.filter(gone_at=None).count() == 3
    assert [decode_labels(each.labels)["team"] for each in Action.objects.all()] == ["ml"] * 3

"""What becomes of a write, against a real API server."""

import pytest

from pools.actions.planning import writes
from pools.actions.planning.sending import Result, send
from topology.records import fields, read


@pytest.fixture
def scale(scene):
    raw = scene.deployment().pool
    return lambda to: writes.patch(read(raw), raw, {fields.REPLICAS: to}, action_id="a-1", summary="Scale")


def test_only_a_write_without_a_failure_is_applied(scene, scale):
    client = scene.server.client
    assert send(client, scale("many")).result is Result.REFUSED
    assert (send(client, scale(5), dry_run=True), scene.replicas) == (None, 4)
    assert (send(client, scale(5)), scene.replicas) == (None, 5)
    assert (send(client, scale(6)).result, scene.replicas) == (Result.CONFLICT, 5)


def test_deleting_what_has_gone_is_told_from_a_refusal(scene):
    raw = scene.deployment().pool
    raw["metadata"]["name"] = "missing"
    assert send(scene.server.client, writes.delete(read(raw))).result is Result.GONE

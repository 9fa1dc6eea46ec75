"""Strategies and freezes, written with strict validation in both API versions."""

import pytest

from tests.support.acting import succeed
from tests.support.simulation import ClusterBuilder, new_world, simulate

OLD = "v1.33.5"


@pytest.fixture
def scene(any_scene):
    return any_scene


def test_each_kind_of_pool_takes_a_strategy_and_a_freeze(scene):
    world = new_world(scene.namespace)
    cluster = ClusterBuilder(world, "shop", "azure", OLD)
    everything = {"max_surge": "50%", "max_unavailable": 2, "delete_order": "Newest"}
    pools = [
        (cluster.control_plane(3), {"max_surge": 0}),
        (cluster.deployment("web", 1), everything),
        (cluster.machine_pool("api", 1), everything),
    ]
    scene.controllers = simulate(scene.server, world)
    for pool, params in pools:
        scene.kind, scene.name = pool["kind"], pool["metadata"]["name"]
        succeed(scene, "set-strategy", **params)
        assert [each["code"] for each in scene.ask("set-strategy", **params).json()["guards"]] == [
            "no-change"
        ]

    succeed(scene, "freeze", reason="The sale", until="2999-01-01")
    assert not scene.ask("rollout").json()["allowed"]
    succeed(scene, "unfreeze")
    assert scene.ask("rollout").json()["allowed"]


def test_a_topology_takes_a_strategy_in_its_entry(scene):
    scene.topology(web=1, api=1)
    plan = scene.do("set-strategy", max_surge=3, delete_order="Newest")
    assert [write["kind"] for write in plan["writes"]] == ["Cluster"]
    assert scene.finish(plan).state == "succeeded"

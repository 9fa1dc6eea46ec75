"""Each action, from plan to verified outcome, on both API versions and both sets of CRDs."""

import pytest

from capi_dashboard.demo import keys
from tests.support.acting import succeed
from tests.support.simulation import ClusterBuilder, new_world, simulate

OLD, NEW = "v1.33.5", "v1.34.1"


@pytest.fixture
def scene(any_scene):
    return any_scene


def versions(scene):
    return {each["spec"]["version"] for each in scene.server.list("Machine", scene.namespace)}


def test_the_actions_on_a_deployment_and_its_machines(scene):
    world = new_world(scene.namespace)
    cluster = ClusterBuilder(world, "shop", "docker", OLD)
    plane, web = cluster.control_plane(1), cluster.deployment("web", 2)
    cluster.health_check(web, max_unhealthy=1)
    scene.controllers = simulate(scene.server, world)
    scene.kind, scene.name = web["kind"], web["metadata"]["name"]

    succeed(scene, "scale", replicas=3)
    kept, sick, unwanted = scene.machines()
    succeed(scene, "mark", kept)
    assert scene.marked() == [kept]
    succeed(scene, "unmark", kept)
    succeed(scene, "remove", unwanted)
    assert (scene.machines(), scene.replicas) == ([kept, sick], 2)

    succeed(scene, "remediate", sick)
    assert kept in scene.machines() and sick not in scene.machines()

    scene.annotate(keys.BLOCKED_DRAIN, "shop/db-0/db", kept)
    replacing = scene.do("replace", kept)
    scene.controllers.settle()
    assert scene.deleting() == [kept]
    succeed(scene, "skip-drain", kept)
    assert scene.finish(replacing).state == "succeeded"

    succeed(scene, "pause")
    assert not scene.ask("rollout").json()["allowed"]
    succeed(scene, "resume")

    scene.kind, scene.name = plane["kind"], plane["metadata"]["name"]
    succeed(scene, "upgrade", version=NEW)
    scene.kind, scene.name = web["kind"], web["metadata"]["name"]
    succeed(scene, "upgrade", version=NEW)
    assert versions(scene) == {NEW}


def test_a_rollout_replaces_every_machine_of_a_deployment(scene):
    before = scene.deployment(2).machines()
    succeed(scene, "rollout")
    assert len(scene.machines()) == 2
    assert not set(before) & set(scene.machines())


def test_a_topology_is_scaled_paused_and_upgraded_through_its_cluster(scene):
    scene.topology(web=1)
    succeed(scene, "scale", replicas=2)
    assert len(scene.machines()) == 2

    scene.kind, scene.name = "Cluster", "shop"
    succeed(scene, "pause")
    assert scene.pool["spec"]["paused"]
    succeed(scene, "resume")
    succeed(scene, "upgrade", version=NEW)
    assert versions(scene) == {NEW}

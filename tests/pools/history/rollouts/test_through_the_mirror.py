"""A real API server, mirror and Redis, with simulated controllers."""

from pools.fleet import connections
from pools.history.rollouts.models import KnownPool, Rollout
from pools.notifications.models import Delivery
from tests.support.simulation import ClusterBuilder, new_world, simulate
from tests.support.waiting import wait_for


def test_a_restart_with_an_emptied_redis_neither_loses_nor_repeats_a_rollout(
    mirror_of, api_server, namespace, settings
):
    settings.WEBHOOK_URL = "http://127.0.0.1:1/never-called"
    world = new_world(namespace)
    cluster = ClusterBuilder(world, "shop", "docker")
    cluster.control_plane()
    cluster.machine_pool("api", 2)
    controllers = simulate(api_server, world)
    first = mirror_of(api_server, namespace)
    wait_for(KnownPool.objects.filter(name="shop-api").exists)

    api_server.patch(
        "MachinePool", namespace, "shop-api", {"spec": {"template": {"spec": {"version": "v1.32.1"}}}}
    )
    wait_for(Rollout.objects.exists)
    started = Rollout.objects.get()
    first.stop()
    connections.redis_client().flushdb()
    mirror_of(api_server, namespace)
    controllers.settle()

    wait_for(Rollout.objects.exclude(ended_at=None).exists)
    ended = Rollout.objects.get()
    assert (ended.id, ended.started_at, ended.state, ended.updated) == (
        started.id,
        started.started_at,
        "finished",
        2,
    )
    assert sorted(Delivery.objects.values_list("event", flat=True)) == ["rollout.ended", "rollout.started"]

"""Every kind of pool that the simulator has. A story takes two clusters, so that its acts often meet."""

import random

from capi_dashboard.demo.controllers.manager import settle
from capi_dashboard.demo.objects import put
from tests.simulation.fleet import Fleet

# Pairs of maxSurge and maxUnavailable.
STRATEGIES = ((1, 0), (1, 0), (0, 1), (0, "25%"), ("25%", "25%"), (1, 1), (2, "50%"))


def fleet_for(seed, clusters=None):
    chance = random.Random(f"fleet {seed}")
    fleet = Fleet(seed, _describe, lambda names: clusters or chance.sample(names, 2))
    for pool in fleet.pools:
        world = fleet.world(pool)
        if pool.kind == "MachineDeployment" and pool.cluster != "blog":
            limits = dict(zip(("maxSurge", "maxUnavailable"), chance.choice(STRATEGIES), strict=True))
            with world.edit(fleet.find(pool)) as edited:
                put(edited, "spec.rollout.strategy.rollingUpdate", limits)
                put(edited, "spec.deletion.order", chance.choice((None, "Oldest", "Newest")))
        elif pool.name == "shop-control-plane":
            with world.edit(fleet.find(pool)) as edited:
                put(edited, "spec.rollout.strategy.rollingUpdate.maxSurge", chance.choice((0, 1, 1)))
        settle(world)
    return fleet


def _describe(cluster):
    shop = cluster("shop", "shop", "shop", "azure")
    # Among instances of one age Azure's provider picks anew during a drain, which no preview allows for yet.
    shop.world.newest = shop.world.now
    shop.control_plane(3)
    shop.health_check(shop.deployment("web", 3))
    shop.machine_pool("api", 3)
    search = cluster("search", "search", "ml", "docker")
    search.control_plane(1)
    search.deployment("crawler", 1)
    search.machine_pool("index", 3)
    training = cluster("training", "ml", "ml", "aws")
    training.control_plane(1)
    training.deployment("gpu", 4)
    training.machine_pool("batch", 2)
    training.machine_pool("tiles", 2, machines=False)
    edge = cluster("edge", "edge", "edge", "docker", "v1.33.5+rke2r1")
    edge.health_check(edge.control_plane(3))
    edge.deployment("cache", 2)
    blog = cluster("blog", "blog", "shop", "docker")
    blog.topology(
        1,
        [{"class": "general", "name": "web", "replicas": 3}],
        [{"class": "pool", "name": "jobs", "replicas": 2}],
    )
    billing = cluster("billing", "billing", "shop", "eks")
    billing.control_plane()
    billing.machine_pool("nodes", 2)
    billing.deployment("ledger", 2)

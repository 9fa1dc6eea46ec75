"""Every kind of pool that the simulator has. A story takes two clusters, so that its acts often meet."""

import random

from capi_dashboard.demo import classes, keys
from capi_dashboard.demo.controllers.manager import settle
from capi_dashboard.demo.objects import annotate, name, put
from tests.simulation.fleet import Fleet

# Pairs of maxSurge and maxUnavailable.
STRATEGIES = ((1, 0), (1, 0), (0, 1), (0, "25%"), ("25%", "25%"), (1, 1), (2, "50%"))
AMIS = ("ami-0aaaaaaaaaaaaaaa1", "ami-0bbbbbbbbbbbbbbb2", "ami-0ccccccccccccccc3")
RELEASES = ("1.33.5-20251002", "1.33.5-20251103", "1.33.5-20251204")
GALLERY = ("1.0.1", "1.0.2", "1.0.3")
CONTAINERS = ("example.com/node:a", "example.com/node:b", "example.com/node:c")
BOUNDS = {keys.AUTOSCALER_MIN: "1", keys.AUTOSCALER_MAX: "6"}


def images_of(pool):
    """In a story of changes, pools start on the first, apart from a topology's control plane."""
    if pool.cluster == "billing" and pool.kind == "MachinePool":
        return RELEASES
    return {"shop": GALLERY, "training": AMIS, "billing": AMIS}.get(pool.cluster, CONTAINERS)


def fleet_for(seed, clusters, of_changes):
    chance = random.Random(f"fleet {seed}")
    fleet = Fleet(
        seed, _describe_pinned if of_changes else _describe, lambda names: clusters or chance.sample(names, 2)
    )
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


def _describe_pinned(cluster):
    """Every pool pins an image, some share a template, and some have bounds."""
    shop = cluster("shop", "shop", "shop", "azure")
    shop.world.newest = shop.world.now
    shop.control_plane(3, image=GALLERY[0])
    shop.health_check(shop.deployment("web", 2, image=GALLERY[0]))
    shop.machine_pool("api", 3, image=GALLERY[0])
    search = cluster("search", "search", "ml", "docker")
    _share_template(search, search.control_plane(1, image=CONTAINERS[0]), "crawler")
    search.machine_pool("index", 2, image=CONTAINERS[0])
    training = cluster("training", "ml", "ml", "aws")
    training.control_plane(1, image=AMIS[0])
    gpu = training.deployment("gpu", 2, image=AMIS[0])
    _share_template(training, gpu, "cpu")
    # The dashboard never shows or stores these.
    with training.world.edit(training.world.find("AWSMachineTemplate", name(gpu))) as template:
        hidden = {
            "additionalTags": {"password": "hunter2", "long": "x" * 2000},
            "sshKeyName": "",
            "cloudInit": {},
        }
        template["spec"]["template"]["spec"] |= hidden
    training.machine_pool("batch", 2, image=AMIS[0])
    training.machine_pool("tiles", 2, image=AMIS[0], machines=False)
    edge = cluster("edge", "edge", "edge", "docker", "v1.33.5+rke2r1")
    _share_template(edge, edge.control_plane(1, image=CONTAINERS[0]), "cache")
    blog = cluster("blog", "blog", "shop", "docker")
    blog.topology(
        1,
        [
            {"class": "general", "name": "web", "replicas": 2},
            {"class": "general", "name": "queue", "metadata": {"annotations": BOUNDS}},
        ],
        [{"class": "pool", "name": "jobs", "replicas": 2}],
        workerImage=CONTAINERS[0],
        controlPlaneImage=CONTAINERS[2],
        registryPassword="hunter2",
    )
    classes.create(blog.world, "audited")
    billing = cluster("billing", "billing", "shop", "eks")
    billing.control_plane()
    billing.machine_pool("nodes", 2, image=RELEASES[0])
    billing.deployment("ledger", 2, image=AMIS[0])


def _share_template(builder, owner, role):
    """Adds an autoscaled MachineDeployment that has another pool's machine template."""
    with builder.world.edit(builder.deployment(role, 2)) as pool:
        put(pool, "spec.template.spec.infrastructureRef.name", name(owner))
        for key, value in BOUNDS.items():
            annotate(pool, key, value)

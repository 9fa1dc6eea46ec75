"""Three teams' clusters. Each is a World of its own, so a change runs only that cluster's controllers."""

import functools
import pickle
import uuid
from typing import NamedTuple

from capi_dashboard.demo.builder import ClusterBuilder
from capi_dashboard.demo.controllers.manager import settle
from capi_dashboard.demo.objects import name
from capi_dashboard.demo.world import REALISTIC, World
from tests.simulation.clock import DAY, date_of

POOL_KINDS = ("KubeadmControlPlane", "RKE2ControlPlane", "MachineDeployment", "MachinePool")


class Pool(NamedTuple):
    name: str  # unique in the fleet
    kind: str
    cluster: str
    namespace: str
    team: str

    @property
    def control_plane(self):
        return self.kind.endswith("ControlPlane")


class _World(World):
    def create(self, obj):
        """Its UIDs follow from the seed, and it leaves the clock to the story."""
        now = self.now
        made = super().create(obj)
        made["metadata"]["uid"] = str(uuid.UUID(int=self.random.getrandbits(128), version=4))
        self.now = now
        return made


class Fleet:
    def __init__(self, seed):
        self.worlds, self.pools = pickle.loads(_built())
        for cluster, world in self.worlds.items():
            world.random.seed(f"{seed} {cluster}")

    def world(self, pool):
        return self.worlds[pool.cluster]

    def find(self, pool):
        """None once it is deleted."""
        return self.world(pool).find(pool.kind, pool.name)

    def machines(self, pool):
        world = self.world(pool)
        return [each for each in world.all("Machine") if name(world.pool_of(each) or each) == pool.name]


@functools.cache
def _built():
    clusters = {}

    def cluster(cluster_name, namespace, team, provider, version="v1.33.5"):
        world = _World(namespace, date_of(-200 * DAY), REALISTIC, seed=cluster_name)
        builder = clusters[cluster_name, team] = ClusterBuilder(world, cluster_name, provider, version)
        with world.edit(builder.cluster) as edited:
            edited["metadata"]["labels"]["team"] = team
        return builder

    shop = cluster("shop", "shop", "shop", "azure")
    shop.control_plane(3)
    shop.health_check(shop.deployment("web", 3))
    shop.machine_pool("api", 3)
    # In another team's namespace, so that a selector and a namespace pick different clusters.
    search = cluster("search", "shop", "ml", "docker")
    search.control_plane(1)
    search.machine_pool("index", 2)
    training = cluster("training", "ml", "ml", "aws")
    training.health_check(training.control_plane(3))
    training.deployment("gpu", 4)
    training.machine_pool("batch", 2)
    edge = cluster("edge", "edge", "edge", "docker", "v1.33.5+rke2r1")
    edge.control_plane(3)
    edge.deployment("cache", 1)

    worlds, pools = {}, []
    for (cluster_name, team), builder in clusters.items():
        world = worlds[cluster_name] = builder.world
        settle(world)
        found = (each for kind in POOL_KINDS for each in world.all(kind))
        pools += [Pool(name(each), each["kind"], cluster_name, world.namespace, team) for each in found]
    return pickle.dumps((worlds, pools))

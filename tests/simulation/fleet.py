"""Three teams' clusters. Each is a World of its own, so a change runs only that cluster's controllers."""

import functools
import pickle
import uuid
from datetime import timedelta
from typing import NamedTuple

from capi_dashboard.demo.builder import ClusterBuilder
from capi_dashboard.demo.controllers.join_token import TOKEN
from capi_dashboard.demo.controllers.manager import settle
from capi_dashboard.demo.objects import get, name, put, stamp
from capi_dashboard.demo.world import REALISTIC, World
from tests.simulation.clock import DAY, date_of

CONTROL_PLANES = ("KubeadmControlPlane", "RKE2ControlPlane", "AWSManagedControlPlane")
POOL_KINDS = (*CONTROL_PLANES, "MachineDeployment", "MachinePool")
# Its pools have incidents of their own.
AWS_CLUSTER = "render"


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
    editor = "kubectl-patch"
    newest = None  # When set, each instance of a scale set is made at least a second after the last.

    def create(self, obj):
        """Its UIDs follow from the seed, and it leaves the clock to the story."""
        now = self.now
        made = super().create(obj)
        made["metadata"]["uid"] = str(uuid.UUID(int=self.random.getrandbits(128), version=4))
        if self.newest and obj["kind"] == "AzureMachinePoolMachine":
            self.newest = max(now, self.newest + timedelta(seconds=1))
            made["metadata"]["creationTimestamp"] = stamp(self.newest)
        self.now = now
        return made

    def _update(self, before, after):
        """As an API server does, it dates the writes that the dashboard reads the times of."""
        if after["kind"] == "AWSMachinePool" and any(
            before.get(key) != after.get(key) for key in ("spec", "status")
        ):
            self._sign(after, "manager", "status")
        elif after["kind"] == "MachinePool" and before["spec"]["replicas"] != after["spec"]["replicas"]:
            self._sign(after, self.editor, "spec.replicas")
        elif after["kind"] == "KubeadmConfig" and get(before, TOKEN) != get(after, TOKEN):
            self._sign(after, "manager", TOKEN)
        elif after["kind"] == "KubeadmConfig" and before["spec"] != after["spec"]:
            self._sign(after, self.editor, "spec.preKubeadmCommands")
        super()._update(before, after)

    def _sign(self, obj, manager, path):
        entries = {each["manager"]: each for each in get(obj, "metadata.managedFields", ())}
        entries[manager] = {"manager": manager, "operation": "Update", "time": stamp(self.now)}
        put(entries[manager], "fieldsV1.f:" + path.replace(".", ".f:"), {})
        obj["metadata"]["managedFields"] = list(entries.values())


class Fleet:
    def __init__(self, seed, describe=None, choose=list):
        """`describe` builds other clusters than the usual ones, and `choose` picks from their names."""
        worlds, pools = pickle.loads(_built(describe or _three_teams))
        self.worlds = {cluster: worlds[cluster] for cluster in choose(list(worlds))}
        self.pools = [each for each in pools if each.cluster in self.worlds]
        self.common_pools = [each for each in self.pools if each.cluster != AWS_CLUSTER]
        self.aws_pools = [
            each for each in self.pools if each.cluster == AWS_CLUSTER and not each.control_plane
        ]
        for cluster, world in self.worlds.items():
            world.random.seed(f"{seed} {cluster}")

    def world(self, pool):
        return self.worlds[pool.cluster]

    def find(self, pool):
        """None once it is deleted."""
        return self.world(pool).find(pool.kind, pool.name)

    def infra_pool(self, pool):
        """None unless it is a MachinePool."""
        reference = get(self.find(pool), "spec.template.spec.infrastructureRef")
        return self.world(pool).follow(reference) if pool.kind == "MachinePool" else None

    def machines(self, pool):
        world = self.world(pool)
        return [each for each in world.all("Machine") if name(world.pool_of(each) or each) == pool.name]


@functools.cache
def _built(describe):
    clusters = {}

    def cluster(cluster_name, namespace, team, provider, version="v1.33.5"):
        world = _World(namespace, date_of(-200 * DAY), REALISTIC, seed=cluster_name)
        builder = clusters[cluster_name, team] = ClusterBuilder(world, cluster_name, provider, version)
        with world.edit(builder.cluster) as edited:
            edited["metadata"]["labels"]["team"] = team
        return builder

    describe(cluster)
    worlds, pools = {}, []
    for (cluster_name, team), builder in clusters.items():
        world = worlds[cluster_name] = builder.world
        settle(world)
        found = (each for kind in POOL_KINDS for each in world.all(kind))
        pools += [Pool(name(each), each["kind"], cluster_name, world.namespace, team) for each in found]
    return pickle.dumps((worlds, pools))


def _three_teams(cluster):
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
    render = cluster(AWS_CLUSTER, "ml", "ml", "aws")
    render.control_plane(1)
    render.machine_pool("frames", 3)
    render.machine_pool("tiles", 2, machines=False)

"""Fleets built by the simulated controllers, and those controllers running on one namespace of a server.

    world = new_world(namespace)
    cluster = ClusterBuilder(world, "shop", "azure")    # or "docker", "aws", "eks"
    cluster.control_plane(); cluster.machine_pool("api", 3); cluster.deployment("web", 3)
    settle(world)                                       # no server needed; world.everything() has the objects
    controllers = simulate(api_server, world)           # loads them, in the server's API version
    controllers.settle()                                # or .step(), or `with controllers.running():`

Faults are annotations: see capi_dashboard/demo/keys.py.
"""

import contextlib
import threading
from datetime import UTC, datetime, timedelta

from capi_dashboard.demo.builder import ClusterBuilder
from capi_dashboard.demo.controllers.manager import settle
from capi_dashboard.demo.live import LiveWorld
from capi_dashboard.demo.objects import annotate, name, put
from capi_dashboard.demo.versions import for_server
from capi_dashboard.demo.world import BRISK, INSTANT, World
from tests.support.cluster import client_from

__all__ = ["ClusterBuilder", "Shop", "new_world", "settle", "simulate"]


def new_world(namespace="default", seed=0, pace=INSTANT):
    """Its clock starts three days ago, so that what is built in it is older than any rollout trigger."""
    return World(namespace, datetime.now(UTC) - timedelta(days=3), pace, seed)


class Shop(ClusterBuilder):
    """Each change is followed by the controllers running until they rest."""

    def __init__(self, provider="docker", version="v1.33.5"):
        super().__init__(new_world(pace=BRISK), "shop", provider, version)
        self.plane = self.control_plane(3)

    def now(self, obj):
        settle(self.world)
        return self.world.find(obj["kind"], name(obj))

    def machines(self, pool):
        settle(self.world)
        return [m for m in self.world.all("Machine") if name(self.world.pool_of(m)) == name(pool)]

    def names(self, pool):
        return set(map(name, self.machines(pool)))

    def set(self, obj, path, value, observe=None):
        with self.world.edit(self.now(obj)) as edited:
            put(edited, path, value)
        settle(self.world, observe=observe)

    def annotate(self, obj, key, value=""):
        with self.world.edit(self.now(obj)) as edited:
            annotate(edited, key, value)
        settle(self.world)


class Controllers:
    def __init__(self, server, namespace, kinds, pace):
        self.world = LiveWorld(client_from(server.kubeconfig), namespace, server.api_version, pace)
        self.world.stale = set(kinds)
        self._kinds = kinds

    def step(self):
        """Read the namespace again, and run one pass of each controller. True if anything changed."""
        self._expire()
        return self.world.step()

    def settle(self):
        self._expire()
        for _ in range(1000):
            if not self.world.step():
                return
        raise AssertionError("The simulated controllers did not settle")

    @contextlib.contextmanager
    def running(self):
        stop, failures = threading.Event(), []

        def run():
            try:
                while not stop.wait(0.05 if self.step() else 0.3):
                    pass
            except Exception as error:
                failures.append(error)

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()
            if failures:
                raise failures[0]

    def _expire(self):
        self.world.stale = self._kinds | {obj["kind"] for obj in self.world.everything()}


def simulate(server, world, pace=INSTANT):
    """Settle the World, load it into the server, and give the controllers for its namespace there."""
    settle(world)
    server.load(for_server(obj, server.api_version) for obj in world.everything())
    kinds = {obj["kind"] for obj in world.everything()} | {"Machine", "MachineSet", "MachineHealthCheck"}
    return Controllers(server, world.namespace, kinds, pace)

"""Several teams' clusters, watched by a worker that tells the routes, on the worker's clock."""

import json

from pools.history.problems.notifications import announce_problems
from pools.notifications.models import Delivery
from tests.support.objects import Fleet
from tests.support.problems import revive, shown
from tests.support.timeline import Worker, kill_node


class Teams:
    """Team a has the namespace a, the cluster a and the pool a, and so on. Its machines are a-a-0 and up."""

    def __init__(self, names="abcd", size=4):
        self.fleets, self.pools = {name: Fleet(name, name) for name in names}, {}
        for name, fleet in self.fleets.items():
            self.pools[name] = fleet.machines(fleet.deployment(name, size))
        self.worker = Worker()
        self.go()

    @property
    def now(self):
        return self.worker.now

    @property
    def objects(self):
        return [each for fleet in self.fleets.values() for each in fleet.objects]

    def kill(self, names, number=0, then=20):
        for name in names:
            kill_node(self.pools[name][number], self.now)
        return self.go(then)

    def revive(self, names, number=0, then=50):
        for name in names:
            revive(self.pools[name][number], self.now)
        return self.go(then)

    def go(self, seconds=0):
        self.worker.see(self.objects)
        for _ in range(0, seconds, 10):
            self.worker.wait(10)
            self.announce()
        return self

    def announce(self):
        announce_problems(self.now)

    def problems(self, at=None):
        """The machines of each open problem."""
        return sorted(sorted(fault.machine for fault in each.faults) for each in shown(self.now, at))


def sent(route="json"):
    return [json.loads(each.body) for each in Delivery.objects.filter(destination=route).order_by("id")]


def told(route="json"):
    """Each message's event, and the machines that it is about."""
    return [
        (each["event"].removeprefix("problem."), *(fault["machine"] for fault in each["data"]["faults"]))
        for each in sent(route)
    ]

"""What really happened, read from the simulated clouds and the faults that the story set."""

from collections import defaultdict
from typing import NamedTuple

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.controllers.instance_group import members
from capi_dashboard.demo.objects import annotations, deleting, get, name
from tests.simulation.spans import Spans

DOWN, REFUSED, OTHER = "down", "refused", "other"


class Subject(NamedTuple):
    """What a fault is about. OTHER stands for whatever a pool's trouble leads to, such as being short."""

    pool: str
    machine: str  # empty for the pool itself
    sort: str

    def __str__(self):
        return f"{self.machine or self.pool} ({self.sort})"


def has_joined(machine):
    return bool(get(machine, "status.nodeRef")) and not deleting(machine)


def is_dead(machine):
    return has_joined(machine) and keys.DEAD_NODE in annotations(machine)


class Truth:
    def __init__(self, fleet):
        self._fleet = fleet
        self.faults = defaultdict(Spans)  # by subject
        self.errors = defaultdict(set)  # what the cloud said, by subject
        self.present = defaultdict(Spans)  # by machine: it has joined, and is not leaving
        # By pool:
        self.failed = defaultdict(Spans)  # dead Nodes alone have taken its quorum, or every machine
        self.at_risk = defaultdict(Spans)  # too few machines work, for any reason
        self.troubled = defaultdict(Spans)  # from a fault until the pool is whole again
        self.departures = defaultdict(dict)  # when each broken machine began to leave
        # Outages:
        self.stale, self.no_worker, self.no_database = Spans(), Spans(), Spans()

    def note(self, now, cluster):
        """True if a fault began or ended."""
        changes = [self._note_pool(now, pool) for pool in self._fleet.pools if pool.cluster == cluster]
        return any(changes)

    def _note_pool(self, now, pool):
        found, machines = self._fleet.find(pool), self._fleet.machines(pool)
        dead = [Subject(pool.name, name(each), DOWN) for each in machines if is_dead(each)]
        refused = self._refused(pool, found, machines) if found else []
        for subject in refused:
            self.errors[subject].add(annotations(found)[keys.OUT_OF_QUOTA])
        current, changed = [*dead, *refused], False
        leaving = {name(each) for each in machines if deleting(each)}
        for subject in dict.fromkeys([*(each for each in self.faults if each.pool == pool.name), *current]):
            if self.faults[subject].switch(now, subject in current):
                changed = True
                if subject.machine in leaving:
                    self.departures[pool.name][subject.machine] = now
            # A machine that the cloud served too late is still replaced by its health check.
            if (
                subject.sort == REFUSED
                and subject.machine in leaving
                and not self.present.get((pool.name, subject.machine))
            ):
                self.departures[pool.name].setdefault(subject.machine, now)

        joined = {name(each) for each in machines if has_joined(each)}
        for machine in {*joined, *(each for owner, each in self.present if owner == pool.name)}:
            self.present[pool.name, machine].switch(now, machine in joined)
        working = len(joined) - len(dead)
        too_few = working * 2 <= len(machines) if pool.control_plane else not working
        self.failed[pool.name].switch(now, too_few and bool(dead) and len(joined) == len(machines))
        self.at_risk[pool.name].switch(now, too_few)
        whole = working == len(machines) == get(found, "spec.replicas", 0)
        if current or whole:
            self.troubled[pool.name].switch(now, bool(current))
        return changed

    def _refused(self, pool, found, machines):
        """The machines that the cloud will not start. In a MachinePool they have no name yet."""
        world = self._fleet.world(pool)
        if keys.OUT_OF_QUOTA not in annotations(found):
            return []
        if pool.kind == "MachinePool":
            running = members(world, world.follow(get(found, "spec.template.spec.infrastructureRef")))
            return [Subject(pool.name, "", REFUSED)] * (len(running) < found["spec"]["replicas"])
        waiting = (each for each in machines if not (deleting(each) or cloud.instance_of(world, each)))
        return [Subject(pool.name, name(each), REFUSED) for each in waiting]

"""Each pool's machines at each moment, read from the simulated clouds. It asks the product nothing."""

from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.conditions import is_false
from capi_dashboard.demo.controllers import auto_scaling_group
from capi_dashboard.demo.controllers.instance_group import members
from capi_dashboard.demo.objects import annotations, deleting, get, labels, name
from tests.simulation.acting import specs

# Who made a change.
OUTSIDER, DASHBOARD, CONTROLLERS = "outsider", "dashboard", "controllers"


class Member(NamedTuple):
    """A Machine, an instance that has none, or a hosted control plane."""

    name: str  # of its Machine
    joined: bool
    kubelet: str | None
    leaving: bool = False
    dead: bool = False
    marked: bool = False
    remediated: bool = False
    machine_set: str = ""
    hardware: cloud.Hardware = cloud.Hardware()

    @property
    def ready(self):
        return self.joined and not (self.dead or self.leaving)


class PoolState(NamedTuple):
    at: float
    by: str
    replicas: int | None  # None once the pool is deleted
    members: dict  # by name, or by provider ID where an instance can come before its Machine
    # What its objects ask for.
    hardware: cloud.Hardware = cloud.Hardware()
    template: str = ""  # a UID
    bounds: tuple | None = None

    @property
    def ready(self):
        return {key for key, each in self.members.items() if each.ready}

    @property
    def staying(self):
        return {key for key, each in self.members.items() if not each.leaving}

    def listed(self, keys):
        return ", ".join(sorted(self.members[key].name or key for key in keys))


class Ledger:
    def __init__(self, fleet):
        self._fleet = fleet
        self.states = defaultdict(list)  # by pool
        self.templates = {}  # machine templates as they first were, by UID
        self.copies = []  # those that the dashboard made, each with its time
        self._keys = {}

    def note(self, now, cluster, by):
        for obj in self._fleet.worlds[cluster].everything():
            if obj["kind"].endswith("MachineTemplate") and obj["metadata"]["uid"] not in self.templates:
                self.templates[obj["metadata"]["uid"]] = obj
                self.copies += [(now, obj)] * (by == DASHBOARD)
        for pool in self._fleet.pools:
            if pool.cluster == cluster:
                state, states = (
                    PoolState(now, by, *self._read(pool), *self._asked_of(pool)),
                    self.states[pool.name],
                )
                if not states or state[2:] != states[-1][2:]:
                    states.append(state)

    def at(self, pool, time):
        states = self.states[pool]
        return states[max(bisect_right(states, time, key=lambda each: each.at) - 1, 0)]

    def changes(self, pool):
        """Pairs of a state and the next."""
        return zip(self.states[pool], self.states[pool][1:], strict=False)

    def keys(self, names):
        return {self._keys.get(each, each) for each in names}

    def _asked_of(self, pool):
        found, world = self._fleet.find(pool), self._fleet.world(pool)
        if not found:
            return ()
        template = get(specs.infrastructure(world, found), "metadata.uid", "")
        return specs.hardware(world, found), template, specs.bounds(world, found)

    def _read(self, pool):
        found, world = self._fleet.find(pool), self._fleet.world(pool)
        if pool.kind == "AWSManagedControlPlane":
            return 1, {pool.name: Member("", True, self._hosted_version(pool, found))}
        machines, infra_pool = self._fleet.machines(pool), self._fleet.infra_pool(pool)
        replicas = None if not found or deleting(found) else specs.replicas(world, found)
        if group := auto_scaling_group.find(infra_pool):
            instances = {each.provider_id: each for each in group.instances}
            listed = {key: _member(world, None, each) for key, each in instances.items() if not each.ended_at}
            for machine in machines:
                if instance := cloud.instance_of(world, machine):
                    key = self._keys[name(machine)] = instance.provider_id
                    listed[key] = _member(world, machine, instances.get(key, instance))
            return replicas, listed
        if infra_pool and not get(infra_pool, "status.infrastructureMachineKind"):
            instances = (each.instance for each in members(world, infra_pool))
            return replicas, {each.provider_id: _member(world, None, each) for each in instances}
        return replicas, {
            name(each): _member(world, each, cloud.instance_of(world, each)) for each in machines
        }

    def _hosted_version(self, pool, plane):
        """Its provider reports whichever patch the spec names, but only a new minor version changes it."""
        reported = plane["status"]["version"]
        earlier = (
            self.states[pool.name][-1].members[pool.name].kubelet if self.states[pool.name] else reported
        )
        return earlier if release(earlier)[:2] == release(reported)[:2] else reported


def release(version):
    """The numbers of a version such as v1.33.5+rke2r1 or v1.33.5-eks-113cf36."""
    return tuple(map(int, version.removeprefix("v").replace("+", "-").partition("-")[0].split(".")))


def _member(world, machine, instance):
    notes = annotations(machine) if machine else {}
    return Member(
        name=name(machine) if machine else "",
        joined=bool(instance and instance.joined_at <= world.now),
        kubelet=instance.kubelet if instance else get(machine, "spec.version"),
        leaving=bool((machine and deleting(machine)) or (instance and instance.ended_at)),
        dead=keys.DEAD_NODE in notes,
        marked=keys.MARK in notes,
        remediated=bool(machine and is_false(machine, "OwnerRemediated")),
        machine_set=labels(machine).get(keys.SET_NAME, "") if machine else "",
        hardware=_hardware(world, machine, instance),
    )


def _hardware(world, machine, instance):
    if instance:
        return cloud.Hardware(instance.instance_type, instance.image)
    return cloud.hardware(get(world.follow(machine["spec"]["infrastructureRef"]), "spec"))

"""What really happened, read from the simulated clouds and the faults that the story set."""

from collections import defaultdict
from typing import NamedTuple

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.controllers import auto_scaling_group
from capi_dashboard.demo.controllers.aws_pool import syncs_of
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


def has_ended(world, machine):
    """Its Auto Scaling group has terminated its instance."""
    return bool((instance := cloud.instance_of(world, machine)) and instance.ended_at)


def is_whole(fleet, pool):
    """It has the machines that it wants, they all work, and its provider knows it."""
    world, machines = fleet.world(pool), fleet.machines(pool)
    replicas, infra_pool = get(fleet.find(pool), "spec.replicas", 0), fleet.infra_pool(pool)
    if group := auto_scaling_group.find(infra_pool):
        joined = {each.provider_id for each in group.running if each.joined_at <= world.now}
        if (
            group.to_refresh
            or len(joined) != replicas
            or joined != set(get(infra_pool, "spec.providerIDList", ()))
        ):
            return False
        if not get(infra_pool, "status.infrastructureMachineKind"):
            return True
    return len(machines) == replicas and all(has_joined(each) and not is_dead(each) for each in machines)


class Refresh(NamedTuple):
    at: float
    edited: bool  # else only a new image started it
    new_token: bool  # the same launch template version also carried a new join token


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
        # Of AWS pools:
        self.instances = defaultdict(dict)  # by pool and provider ID: each that there has been
        self.reported = defaultdict(
            Spans
        )  # by provider ID: it has a Machine, or is listed in a pool with none
        self.shrinking = defaultdict(
            Spans
        )  # by pool: the group has instances to end, or its provider thinks so
        self.listed_short = defaultdict(Spans)  # by pool: its provider lists fewer instances than it wants
        self.ended = defaultdict(Spans)  # by subject: the group has ended its instance
        self.only_an_event = defaultdict(Spans)  # by subject: nothing else shows the error
        self.starved = defaultdict(
            Spans
        )  # by pool, replicas and size: AWS will start no more, and says nothing
        self.deleted_pools = set()
        self.refreshes = defaultdict(list)  # by pool
        self.unannounced = {}  # by provider ID: the refresh that ended it, if no Machine showed it yet
        self.machine_of = {}  # by provider ID
        self._templates = {}  # by pool: its launch template, and the settings that were last passed to AWS
        # Outages:
        self.stale, self.no_worker, self.no_database = Spans(), Spans(), Spans()

    def note(self, now, cluster):
        """True if a fault began or ended."""
        changes = [self._note_pool(now, pool) for pool in self._fleet.pools if pool.cluster == cluster]
        return any(changes)

    def _note_pool(self, now, pool):
        found, machines = self._fleet.find(pool), self._fleet.machines(pool)
        dead = [Subject(pool.name, name(each), DOWN) for each in machines if is_dead(each)]
        if not found:
            self.deleted_pools.add(pool.name)
        group = auto_scaling_group.find(self._fleet.infra_pool(pool))
        refused = self._refused(pool, found, machines) if found and not group else []
        for subject in refused:
            self.errors[subject].add(annotations(found)[keys.OUT_OF_QUOTA])
        world = self._fleet.world(pool)
        ended = {name(each) for each in machines if group and has_ended(world, each)}
        starved = self._note_group(now, pool, group, machines, ended)
        if group and (error := syncs_of(self._fleet.infra_pool(pool)).error):
            refused = [subject := Subject(pool.name, "", REFUSED)]
            self.errors[subject].add(error)
            # It seldom or never gets to delete the Machines of ended instances, which come to look dead.
            stranded = (name(each) for each in machines if name(each) in ended and not deleting(each))
            dead += (Subject(pool.name, each, DOWN) for each in stranded)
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
        working = len(joined - ended - {each.machine for each in dead})
        too_few = working * 2 <= len(machines) if pool.control_plane else not working
        self.failed[pool.name].switch(now, too_few and bool(dead) and len(joined - ended) == len(machines))
        self.at_risk[pool.name].switch(now, too_few)
        if current or starved or is_whole(self._fleet, pool):
            self.troubled[pool.name].switch(now, bool(current or starved))
        return changed

    def _note_group(self, now, pool, group, machines, ended):
        """True if the Auto Scaling group is short for want of quota."""
        if not (group or pool.name in self.instances):
            return False
        found, infra_pool = self._fleet.find(pool), self._fleet.infra_pool(pool)
        replicas, listed = get(found, "spec.replicas", 0), get(infra_pool, "spec.providerIDList", ())
        instances = self.instances[pool.name]
        world = self._fleet.world(pool)
        held = {each: name(machine) for machine in machines if (each := cloud.instance_of(world, machine))}
        for instance, machine in held.items():
            self.machine_of.setdefault(instance.provider_id, machine)
        if group:
            self._note_refresh(now, pool, group, held)
            instances.update({each.provider_id: each for each in group.instances})
        has_machines = get(infra_pool, "status.infrastructureMachineKind")
        reported = {each.provider_id for each in held} if has_machines else listed
        for provider_id in instances:
            self.reported[provider_id].switch(now, provider_id in reported)
        for machine in ended:
            self.ended[Subject(pool.name, machine, DOWN)].switch(now, True)
        self.shrinking[pool.name].switch(now, sum(not deleting(each) for each in machines) > replicas)
        self.listed_short[pool.name].switch(now, len(listed) < replicas)
        refusing = bool(group) and syncs_of(infra_pool).error == keys.REFUSED_UPDATE
        self.only_an_event[Subject(pool.name, "", REFUSED)].switch(now, refusing)

        starved = bool(group) and keys.OUT_OF_QUOTA in annotations(found) and len(group.listed) < replicas
        state = (pool.name, replicas, len(listed)) if starved else None
        for each in {*(each for each in self.starved if each[0] == pool.name), state} - {None}:
            self.starved[each].switch(now, each == state)
        return starved

    def _note_refresh(self, now, pool, group, held):
        spec, template = self._fleet.infra_pool(pool)["spec"], group.template
        settings = (spec["awsLaunchTemplate"]["instanceType"], spec.get("additionalTags"))
        earlier, earlier_settings = self._templates.setdefault(pool.name, (template, settings))
        if template != earlier:
            self._templates[pool.name] = (template, settings)
        if template.settings != earlier.settings:
            refresh = Refresh(now, settings != earlier_settings, template.user_data != earlier.user_data)
            self.refreshes[pool.name].append(refresh)
        for each in group.instances:
            just_ended = each.ended_because == "refresh" and each != self.instances[pool.name].get(
                each.provider_id
            )
            shown = each.image != template.image and any(one.image == template.image for one in held)
            if just_ended and not shown:
                self.unannounced[each.provider_id] = self.refreshes[pool.name][-1]

    def _refused(self, pool, found, machines):
        """The machines that the cloud will not start. In a MachinePool they have no name yet."""
        world = self._fleet.world(pool)
        if keys.OUT_OF_QUOTA not in annotations(found):
            return []
        if pool.kind == "MachinePool":
            running = members(world, self._fleet.infra_pool(pool))
            return [Subject(pool.name, "", REFUSED)] * (len(running) < found["spec"]["replicas"])
        waiting = (each for each in machines if not (deleting(each) or cloud.instance_of(world, each)))
        return [Subject(pool.name, name(each), REFUSED) for each in waiting]

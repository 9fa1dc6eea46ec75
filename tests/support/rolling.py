"""Moves a hand-built fleet through a rollout, one machine at a time, while a recorder observes it."""

from datetime import timedelta

from pools.history.rollouts.detector import RolloutDetector
from tests.support.objects import NOW, Fleet, put, set_condition
from tests.support.status import observed
from topology.records import keys

NEW = "v1.34.1"


def stamp(time):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


class Scene:
    """One MachinePool or MachineDeployment, and a clock."""

    def __init__(self, kind="DockerMachinePool", replicas=4, now=NOW, namespace="default", **options):
        self.fleet, self.now, self.detector, self._made = Fleet(namespace=namespace), now, None, 0
        if kind == "MachineDeployment":
            self.pool = self.fleet.deployment("workers", replicas)
            self.owner = self.fleet.find("MachineSet", "workers-a")
        else:
            self.pool = self.owner = self.fleet.machine_pool("workers", kind, replicas, **options)
        self.old = self.fleet.machines(self.pool)
        self.extra = []

    @property
    def records(self):
        return self.fleet.records(self.pool, *self.extra)

    @property
    def version(self):
        return self.pool["spec"]["template"]["spec"]["version"]

    def wait(self, **delta):
        self.now += timedelta(**delta)
        return self

    def look(self, **delta):
        """The progress that the detector reports, after `delta` more time."""
        self.wait(**delta)
        self.detector = self.detector or RolloutDetector.meet("local", self.records)
        return observed(self.detector, self.records, self.now).progress

    def upgrade(self, version=NEW):
        put(self.pool, "spec.template.spec.version", version)
        return self

    def new_set(self, revision):
        self.owner = self.fleet.machine_set(self.pool, f"workers-r{revision}", 0, revision)
        self.owner["metadata"]["creationTimestamp"] = stamp(self.now)
        return self.owner

    def add(self, ready=True):
        self._made += 1
        in_set = self.owner["kind"] == "MachineSet"
        labels = dict(self.owner["metadata"]["labels"]) if in_set else {keys.POOL_LABEL: "workers"}
        kind = (
            "DockerMachine" if in_set else self.fleet.infra(self.pool)["status"]["infrastructureMachineKind"]
        )
        machine = self.fleet.machine(self.owner, f"new-{self._made}", labels, kind, version=self.version)
        machine["metadata"]["creationTimestamp"] = stamp(self.now)
        for type in ("Ready", "InfrastructureReady"):
            set_condition(machine, type, "True", since=stamp(self.now))
        if not ready:
            del machine["status"]["nodeRef"], machine["status"]["nodeInfo"]
            for type in ("Ready", "NodeReady", "NodeHealthy", "Available"):
                set_condition(machine, type, "Unknown", "NodeDoesNotExist", since=stamp(self.now))
        self._list_instances()
        return machine

    def drop(self, machine):
        self.fleet.objects.remove(self.fleet.infra(machine))
        self.fleet.objects.remove(machine)
        self._list_instances()

    def replace(self, count=1):
        for _ in range(count):
            self.add()
            self.drop(self.old.pop(0))
        return self

    def _list_instances(self):
        if self.pool["kind"] == "MachinePool":
            ids = [raw["spec"]["providerID"] for raw in self.fleet.objects if raw["kind"] == "Machine"]
            self.pool["spec"]["providerIDList"] = self.fleet.infra(self.pool)["spec"]["providerIDList"] = ids

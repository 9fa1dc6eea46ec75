"""A pool's target configuration, and the stored state needed to detect changes to it."""

from datetime import datetime

from msgspec.structs import replace

from pools.status.state.behaviour import behaviour_of
from pools.status.state.edits import NO_EDITS, EditHistory
from pools.status.state.thresholds import SKEW
from topology.graph.joined import PoolRecords
from topology.records import PoolType, Value, keys
from topology.records.raw import parse_time
from topology.records.versions import plain_version, same_release, same_version

# A MachinePool has no rollout field, so the dashboard sets these annotations while it replaces Machines.
REPLACE_BEFORE = keys.OUR_PREFIX + "rollout-after"
REPLACE_PAUSED = keys.OUR_PREFIX + "rollout-paused"


class PoolTarget(Value, frozen=True):
    version: str = ""
    template: str = ""  # fingerprint; on a MachinePool, of the provider's fields that replace instances
    template_name: str = ""
    bootstrap: str = ""
    instance_type: str = ""
    image: str = ""
    after: datetime | None = None
    pending: bool = False  # the topology wants `version`, and has not yet told the pool

    def same_machines(self, other: "PoolTarget") -> bool:
        """Whether both would make the same machine."""
        return same_version(self.version, other.version) and not self.new_template(other)

    def new_template(self, earlier: "PoolTarget") -> bool:
        known = "" not in (self.template, earlier.template)
        return known and self.comparable_with(earlier) and self.template != earlier.template

    def comparable_with(self, other: "PoolTarget") -> bool:
        """False if their fingerprints are of different fields, as after a provider profile is edited."""
        return self.template.rpartition(":")[0] == other.template.rpartition(":")[0]


class Forecast(Value, frozen=True):
    earliest: datetime
    likely: datetime
    latest: datetime


class SuspectedImage(Value, frozen=True):
    """A version of a pool's instance template that no edit explains. A new image may have made it."""

    at: datetime
    previous_at: datetime
    renewal_ruled_out: bool  # a renewed join token makes a version too
    replicas: int | None


class RolloutMemory(Value, frozen=True):
    """Facts from earlier observations that a pool's current records do not show."""

    origin: PoolTarget | None = None  # the target before the latest change
    changed_at: datetime | None = None
    old_ids: frozenset[str] = frozenset()  # the provider IDs at that moment
    goal: int | None = None  # set while a rollout is open: how many machines it set out to replace
    moved_at: datetime | None = None  # when its counts last changed, or it was last unblocked
    id: str = ""  # of the open rollout
    forecast: Forecast | None = None
    edits: EditHistory = NO_EDITS
    replaces_all: bool = False  # every one of `old_ids` is being replaced, whatever it runs
    new_image: bool = False  # a newly published image started the rollout
    suspected_image: SuspectedImage | None = None

    @property
    def taken_up(self) -> bool:
        """Whether the provider has passed the change to its cloud, which then goes on without it."""
        version = self.edits.version
        return self.new_image or bool(version and self.changed_at and version.at >= self.changed_at - SKEW)


NO_MEMORY = RolloutMemory()


def target_of(records: PoolRecords) -> PoolTarget:
    pool, infra, hardware = records.pool, records.infra_pool, records.hardware
    version, template = pool.version, pool.template.fingerprint
    bootstrap = pool.template.bootstrap.name if pool.template.bootstrap else ""
    if pool.type is PoolType.MACHINE_POOL:
        template = infra.fingerprint if infra else ""
        if infra and not behaviour_of(records).reads_version:
            version = infra.own_version
    if pool.type is PoolType.MACHINES:
        version = ""  # it only follows the Machines
    wanted = pending_version(records)
    return PoolTarget(
        version=plain_version(wanted or version),
        template=template,
        template_name=pool.template.infra.name if pool.template.infra else "",
        bootstrap=bootstrap,
        instance_type=hardware.instance_type,
        image=hardware.image,
        after=pool.rollout_after or replace_before(records),
        pending=bool(wanted),
    )


def replace_before(records: PoolRecords) -> datetime | None:
    return parse_time(records.pool.meta.annotations.get(REPLACE_BEFORE, ""))


def pending_version(records: PoolRecords) -> str:
    """The version that the pool's topology asks for, if the pool's own spec has yet to follow."""
    topology = records.cluster.topology if records.cluster else None
    if not (topology and topology.version and records.pool.topology_owned and records.pool.version):
        return ""
    return "" if same_release(topology.version, records.pool.version) else topology.version


def as_controllers_see(records: PoolRecords) -> PoolRecords:
    """The records without what controllers ignore: a pending version, our own rollout and old kubelets."""
    pool, cluster = records.pool, records.cluster
    if pool.type is not PoolType.MACHINE_POOL:
        machines = tuple(replace(each, kubelet_version="") for each in records.machines)
        records = replace(records, machines=machines)
    if cluster and cluster.topology and pending_version(records):
        cluster = replace(cluster, topology=replace(cluster.topology, version=pool.version))
    annotations = {key: value for key, value in pool.meta.annotations.items() if key != REPLACE_BEFORE}
    return replace(
        records, cluster=cluster, pool=replace(pool, meta=replace(pool.meta, annotations=annotations))
    )


def describe_change(origin: PoolTarget, target: PoolTarget) -> str:
    """Such as "v1.33.4 → v1.34.1; m5.large → m6i.large". Empty if nothing that we can name differs."""
    visible = _differences(
        ("", "" if same_version(origin.version, target.version) else origin.version, target.version),
        ("", origin.instance_type, target.instance_type),
        ("Image ", origin.image, target.image),
    )
    named = _differences(
        ("Machine template ", origin.template_name, target.template_name),
        ("Bootstrap settings ", origin.bootstrap, target.bootstrap),
    )
    return visible or named or ("New machine settings" if target.new_template(origin) else "")


def _differences(*pairs: tuple[str, str, str]) -> str:
    return "; ".join(f"{label}{old} → {new}" for label, old, new in pairs if old and new and old != new)

"""Which of a pool's machines are up to date. A MachinePool's own counters are never consulted."""

from datetime import datetime
from functools import lru_cache
from operator import attrgetter

from msgspec import Struct

from pools.status.clock import Clock
from pools.status.state.behaviour import behaviour_of
from pools.status.state.edits import Edit
from pools.status.state.provider_errors import provider_error_of
from pools.status.state.target import RolloutMemory, pending_version, replace_before
from topology.graph.joined import PoolRecords
from topology.records import InfraMachine, Machine, MachineSet, Node, PoolType
from topology.records.versions import builds_ahead, parse_version, plain_version, same_release, same_version


class MachineRule(Struct, frozen=True, kw_only=True):
    """Says whether a Machine is up to date. Equal rules give equal answers."""

    pending: str  # the version that the topology wants, and has not yet told the pool

    def judge(self, machine: Machine, infra: InfraMachine | None, owner: MachineSet | None) -> bool | None:
        if self.pending and not runs(machine.kubelet_version or machine.version, self.pending):
            return False
        return self._judge(machine, infra, owner)

    def _judge(self, machine: Machine, infra: InfraMachine | None, owner: MachineSet | None) -> bool | None:
        raise NotImplementedError

    def cloud_ends(self, machine: Machine, infra: InfraMachine | None) -> bool:
        """Whether a rollout in the cloud will end its instance, before anything deletes the Machine."""
        return False

    def keeps(self, machine: Machine, infra: InfraMachine | None) -> bool:
        """Whether an outdated machine lacks only changes that replace nothing."""
        return False


class _ByMachineSet(MachineRule, frozen=True, kw_only=True):
    current_uid: str | None
    revision: int | None

    def _judge(self, machine: Machine, infra: InfraMachine | None, owner: MachineSet | None) -> bool | None:
        if owner and owner.meta.uid == self.current_uid:
            return not (_changing_in_place(machine) or has_old_kubelet(machine))
        # A MachineSet's update can arrive before that of its MachineDeployment.
        return None if owner is None or (self.revision and (owner.revision or 0) > self.revision) else False


class _ByControlPlane(MachineRule, frozen=True, kw_only=True):
    wanted: str
    cutoff: datetime | None
    outdated: set[str]

    def _judge(self, machine: Machine, infra: InfraMachine | None, owner: MachineSet | None) -> bool | None:
        if machine.name in self.outdated or _before(machine.meta.created, self.cutoff):
            return False
        if _changing_in_place(machine) or has_old_kubelet(machine):
            return False
        if self.wanted and machine.version and not same_release(machine.version, self.wanted):
            return False
        # Only the controller can compare a Machine's bootstrap settings with the control plane's.
        condition = machine.condition("UpToDate")
        return not (condition and condition.status == "False" and "Deleting" not in condition.reason)


class _ByProvider(MachineRule, frozen=True, kw_only=True):
    wanted: str
    cutoff: datetime | None  # of our own rollout
    edits: tuple[Edit, ...]
    edits_unseen: bool
    image: str
    pinned: bool
    instance_types: frozenset[str]
    type_replaces: bool
    old_ids: frozenset[str]
    cloud_replaces: bool

    def _judge(self, machine: Machine, infra: InfraMachine | None, owner: MachineSet | None) -> bool | None:
        created = machine.meta.created
        lacks_edit = created and any(each.is_missing_from(created) for each in self.edits)
        if _before(created, self.cutoff) or lacks_edit or self._has_old_type(infra):
            return False
        verdict = self._by_provider(machine, infra)
        return None if verdict and self.edits_unseen else verdict

    def _by_provider(self, machine: Machine, infra: InfraMachine | None) -> bool | None:
        """Going only by what makes the provider replace a machine."""
        kubelet = machine.kubelet_version or machine.version or (infra.kubelet_version if infra else "")
        if self._has_old_settings(machine, infra) or (
            self.wanted and kubelet and not runs(kubelet, self.wanted)
        ):
            return False
        if infra and infra.latest_model is not None:
            # The field is also unset on an instance that the provider has not looked at yet.
            return infra.latest_model or (False if infra.ready or machine.node else None)
        return True if (self.wanted and kubelet) or self.old_ids or self.cutoff else None

    def cloud_ends(self, machine: Machine, infra: InfraMachine | None) -> bool:
        # With a pinned image, a new version alone replaces nothing.
        outdated = self._has_old_settings if self.pinned else self._is_outdated
        return self.cloud_replaces and outdated(machine, infra)

    def keeps(self, machine: Machine, infra: InfraMachine | None) -> bool:
        return not self._is_outdated(machine, infra)

    def _has_old_type(self, infra: InfraMachine | None) -> bool:
        own = infra.hardware.instance_type if infra else ""
        return bool(own and self.instance_types) and own not in self.instance_types

    def _is_outdated(self, machine: Machine, infra: InfraMachine | None) -> bool:
        return self._by_provider(machine, infra) is False

    def _has_old_settings(self, machine: Machine, infra: InfraMachine | None) -> bool:
        if (machine.provider_id or (infra.provider_id if infra else "")) in self.old_ids:
            return True
        if infra is None or infra.latest_model is not None:
            return False
        old_image = bool(self.image and infra.hardware.pinned_field) and infra.hardware.image != self.image
        return old_image or (self.type_replaces and self._has_old_type(infra))


class InstanceRule(Struct, frozen=True, kw_only=True):
    """Says whether an instance of a pool without Machines is up to date."""

    old_ids: frozenset[str] = frozenset()  # set where they are the best evidence
    wanted: str = ""
    managed: bool = False
    of_all: bool | None = None  # the answer for an instance with no Node
    cloud_replaces: bool = False
    instance_type: str = ""  # set where nothing replaces an instance of another type

    def judge(self, provider_id: str, node: Node | None) -> bool | None:
        # A cloud may leave the default series out of a custom type's name.
        if self.instance_type and node and not self.instance_type.endswith(node.instance_type):
            return False
        if self.old_ids:
            return provider_id not in self.old_ids
        if self.wanted and node and node.kubelet_version:
            return runs(node.kubelet_version, self.wanted, self.managed)
        return self.of_all


def up_to_date_rule(
    records: PoolRecords, clock: Clock, memory: RolloutMemory, edits: list[Edit]
) -> MachineRule | InstanceRule:
    if not records.has_machines:
        return _for_instances(records, memory, cloud_replaces(records, clock, memory))
    pool, pending = records.pool, pending_version(records)
    if pool.type is PoolType.DEPLOYMENT:
        current = current_set(records, clock)
        return _ByMachineSet(
            pending=pending, current_uid=current.uid if current else None, revision=pool.revision
        )
    if pool.type is PoolType.CONTROL_PLANE:
        cutoff, outdated = _cutoff(pool.rollout_after, clock), _outdated_without_saying(records)
        return _ByControlPlane(pending=pending, wanted=pool.version, cutoff=cutoff, outdated=outdated)
    hardware, infra = records.hardware, records.infra_pool
    estimating = turnover_applies(records, memory, has_versions=True) and not reports_model(records)
    return _ByProvider(
        pending=pending,
        wanted=wanted_kubelet(records),
        cutoff=_cutoff(replace_before(records), clock),
        edits=tuple(edits),
        edits_unseen=records.unread_bootstrap is not None,
        image=hardware.image if hardware.pinned_field else newest_image(records),
        pinned=bool(hardware.pinned_field or pending),
        instance_types=frozenset(filter(None, hardware.instance_type.split(", "))),
        type_replaces=infra is not None and infra.type_replaces,
        old_ids=memory.old_ids if estimating else frozenset(),
        cloud_replaces=cloud_replaces(records, clock, memory),
    )


def cloud_replaces(records: PoolRecords, clock: Clock, memory: RolloutMemory) -> bool:
    """Whether the cloud can be expected to end this pool's outdated instances by itself."""
    behaviour, infra, cluster = behaviour_of(records), records.infra_pool, records.cluster
    if not (infra and behaviour.cloud_picks and behaviour.on_change == "replaces"):
        return False
    held = infra.pause_annotated or (cluster and cluster.paused) or provider_error_of(records, clock)
    return memory.taken_up or not held


def newest_image(records: PoolRecords) -> str:
    """The image that the provider looked up last. Empty unless the pool's machines run several."""
    infras = records.infra_machines.values()
    if records.hardware.pinned_field or len(set(map(attrgetter("hardware.image"), infras))) < 2:
        return ""
    first: dict[str, datetime] = {}
    last: dict[str, datetime] = {}
    for each in infras:
        created, image = each.meta.created, each.hardware.image
        if created and each.hardware.pinned_field:
            first[image] = min(created, first.get(image, created))
            # A terminated instance can get a second Machine, which is new though its image is not.
            if each.lifecycle == "running":
                last[image] = max(created, last.get(image, created))
    # It is the image of the newest machine. Of two that were listed together, it is the one that came later.
    return max(last, key=lambda image: (last[image], first[image]), default="") if len(first) > 1 else ""


@lru_cache(maxsize=1024)
def runs(kubelet: str, wanted: str, managed: bool = False) -> bool:
    """Whether a version satisfies the wanted one.

    Vendors pick the patch, and may upgrade but not downgrade.
    """
    if same_version(kubelet, wanted):
        ahead = builds_ahead(kubelet, wanted)
        return ahead == 0 or (managed and ahead > 0)
    have, want = parse_version(kubelet), parse_version(wanted)
    if not (have and want and have.order > want.order):
        return False
    return managed or (have[:2] == want[:2] and plain_version(kubelet).lstrip("v") != kubelet.lstrip("v"))


def has_old_kubelet(machine: Machine) -> bool:
    """The Machine asks for one version and its Node runs an older one, as when the image is an old one."""
    return _is_older(machine.kubelet_version, machine.version) and not _changing_in_place(machine)


@lru_cache(maxsize=1024)
def _is_older(kubelet: str, wanted: str) -> bool:
    have, want = parse_version(kubelet), parse_version(wanted)
    if not (have and want and have.major == want.major):
        return False
    return builds_ahead(kubelet, wanted) < 0 if same_version(kubelet, wanted) else have.order < want.order


def is_managed(records: PoolRecords) -> bool:
    return records.pool.hosted or (records.profile is not None and records.profile.machines == "never")


def wanted_kubelet(records: PoolRecords) -> str:
    """Empty where the pool's version says nothing about its kubelets."""
    if not behaviour_of(records).reads_version:
        return ""
    version = pending_version(records) or records.pool.version
    # A cloud that picks the patch is held to this one only once an instance shows that it has picked it.
    picked = plain_version(version) in map(plain_version, records.pool.versions)
    return version if picked else records.effective(version)


def current_set(records: PoolRecords, clock: Clock) -> MachineSet | None:
    """The set that a MachineDeployment is moving to. None until its controller has made one."""
    pool, sets = records.pool, records.machine_sets
    cutoff = _cutoff(pool.rollout_after, clock)
    for each in reversed(sets):
        if each.template.fingerprint == pool.template.fingerprint and not _before(each.meta.created, cutoff):
            return each
    return None


def turnover_applies(records: PoolRecords, memory: RolloutMemory, has_versions: bool) -> bool:
    """Whether the provider IDs that have gone since a change are the best evidence that there is."""
    if not (memory.origin and memory.old_ids):
        return False
    wanted = wanted_kubelet(records)
    return memory.replaces_all or not (
        has_versions and wanted and not same_version(memory.origin.version, wanted)
    )


def reports_model(records: PoolRecords) -> bool:
    return not {None}.issuperset(map(attrgetter("latest_model"), records.infra_machines.values()))


def _outdated_without_saying(records: PoolRecords) -> set[str]:
    """Some control planes put no verdict on their Machines, and report only how many are outdated."""
    pool, machines = records.pool, records.machines
    if pool.control is None or any(each.condition("UpToDate") for each in machines):
        return set()
    template = pool.template.infra.name if pool.template.infra else ""
    copied = {
        name for name, infra in records.infra_machines.items() if infra.cloned_from not in ("", template)
    }
    # The count lags behind the Machines, so it serves only where they show nothing themselves.
    if (template and copied) or any(
        each.version and not runs(each.version, pool.version) for each in machines
    ):
        return copied if template else set()
    dated = sorted((each.meta.created, each.name) for each in machines if each.meta.created)
    return {name for _, name in dated[: pool.control.outdated]}


def _for_instances(records: PoolRecords, memory: RolloutMemory, replacing: bool) -> InstanceRule:
    wanted, pool, managed = wanted_kubelet(records), records.pool, is_managed(records)
    if turnover_applies(records, memory, bool(records.nodes or pool.versions)):
        return InstanceRule(old_ids=memory.old_ids, cloud_replaces=replacing)
    # Counts by version do not say which instance is which, unless all agree and none is missing.
    verdicts = {runs(version, wanted, managed) for version in pool.versions}
    complete = len(verdicts) == 1 and sum(pool.versions.values()) == len(records.provider_ids)
    kept, asked = behaviour_of(records).on_change == "new-only", records.hardware.instance_type
    return InstanceRule(
        instance_type=asked if kept and ", " not in asked else "",
        wanted=wanted,
        managed=managed,
        of_all=verdicts.pop() if wanted and complete else None,
        cloud_replaces=replacing and not (records.hardware.pinned_field or pending_version(records)),
    )


def _changing_in_place(machine: Machine) -> bool:
    return bool(machine.meta.annotations) and machine.updating_in_place


def _cutoff(after: datetime | None, clock: Clock) -> datetime | None:
    return after if after and clock.passed(after) else None


def _before(created: datetime | None, cutoff: datetime | None) -> bool:
    return cutoff is not None and created is not None and created < cutoff

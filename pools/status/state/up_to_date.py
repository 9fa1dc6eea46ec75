"""Which of a pool's machines are up to date. A MachinePool's own counters are never consulted."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache

from pools.status.state.behaviour import behaviour_of
from pools.status.state.bootstrap import edited_bootstrap, predates
from pools.status.state.target import RolloutMemory, pending_version, replace_before
from topology.graph.joined import PoolRecords
from topology.records import Machine, MachineSet, PoolType
from topology.records.versions import builds_ahead, parse_version, plain_version, same_release, same_version

Judge = Callable[[Machine], bool | None]


def freshness(
    records: PoolRecords, now: datetime | None = None, memory: RolloutMemory | None = None
) -> dict[str, bool | None]:
    """Up to date, outdated or unknown, by Machine name; by provider ID in a pool without Machines."""
    if not records.has_machines:
        return _instances(records, memory)
    now = now or datetime.now(UTC)
    if records.pool.type is PoolType.DEPLOYMENT:
        judge = _by_machine_set(records, now)
    elif records.pool.type is PoolType.CONTROL_PLANE:
        judge = _by_control_plane(records, now)
    else:
        judge = _by_provider(records, memory)
    if wanted := pending_version(records):
        return {
            each.name: judge(each) if runs(each.kubelet_version or each.version, wanted) else False
            for each in records.machines
        }
    return {each.name: judge(each) for each in records.machines}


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
    return pending_version(records) or records.pool.version


def current_set(records: PoolRecords, now: datetime) -> MachineSet | None:
    """The set that a MachineDeployment is moving to. None until its controller has made one."""
    pool, sets = records.pool, records.machine_sets
    cutoff = _cutoff(pool.rollout_after, now)
    for each in reversed(sets):
        if each.template.fingerprint == pool.template.fingerprint and not _before(each.meta.created, cutoff):
            return each
    return None


def turnover_applies(records: PoolRecords, memory: RolloutMemory | None, has_versions: bool) -> bool:
    """Whether the provider IDs that have gone since a change are the best evidence that there is."""
    if not (memory and memory.origin and memory.old_ids):
        return False
    wanted = wanted_kubelet(records)
    return not (has_versions and wanted and not same_version(memory.origin.version, wanted))


def reports_model(records: PoolRecords) -> bool:
    return any(each.latest_model is not None for each in records.infra_machines.values())


def _by_machine_set(records: PoolRecords, now: datetime) -> Judge:
    current, sets = current_set(records, now), records.sets_of_machines
    current_uid, revision = current.uid if current else None, records.pool.revision

    def judge(machine: Machine) -> bool | None:
        owner = sets.get(machine.name)
        if owner and owner.meta.uid == current_uid:
            return not (_changing_in_place(machine) or has_old_kubelet(machine))
        # A MachineSet's update can arrive before that of its MachineDeployment.
        return None if owner is None or (revision and (owner.revision or 0) > revision) else False

    return judge


def _by_control_plane(records: PoolRecords, now: datetime) -> Judge:
    wanted, cutoff = records.pool.version, _cutoff(records.pool.rollout_after, now)
    outdated = _outdated_without_saying(records)

    def judge(machine: Machine) -> bool | None:
        if machine.name in outdated:
            return False
        if _before(machine.meta.created, cutoff) or _changing_in_place(machine) or has_old_kubelet(machine):
            return False
        if wanted and machine.version and not same_release(machine.version, wanted):
            return False
        # Only the controller can compare a Machine's bootstrap settings with the control plane's.
        condition = machine.condition("UpToDate")
        return not (condition and condition.status == "False" and "Deleting" not in condition.reason)

    return judge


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


def _by_provider(records: PoolRecords, memory: RolloutMemory | None) -> Judge:
    wanted, cutoff, hardware = wanted_kubelet(records), replace_before(records), records.hardware
    image = hardware.image if hardware.pinned_field else ""
    estimating = turnover_applies(records, memory, has_versions=True) and not reports_model(records)
    old_ids = memory.old_ids if memory and estimating else frozenset()
    config = edited_bootstrap(records)

    def judge(machine: Machine) -> bool | None:
        if (
            _before(machine.meta.created, cutoff)
            or machine.provider_id in old_ids
            or predates(machine, config)
        ):
            return False
        infra = records.infra_machines.get(machine.name)
        kubelet = machine.kubelet_version or machine.version or (infra.kubelet_version if infra else "")
        if wanted and kubelet and not runs(kubelet, wanted):
            return False
        if infra and infra.latest_model is not None:
            # The field is also unset on an instance that the provider has not looked at yet.
            return infra.latest_model or (False if infra.ready or machine.node else None)
        if image and infra and infra.hardware.pinned_field and infra.hardware.image != image:
            return False
        return True if (wanted and kubelet) or old_ids or cutoff else None

    return judge


def _instances(records: PoolRecords, memory: RolloutMemory | None) -> dict[str, bool | None]:
    wanted, pool, managed = wanted_kubelet(records), records.pool, is_managed(records)
    if memory and turnover_applies(records, memory, bool(records.nodes or pool.versions)):
        return {each: each not in memory.old_ids for each in pool.provider_ids}
    # Counts by version do not say which instance is which, unless all agree and none is missing.
    verdicts = {runs(version, wanted, managed) for version in pool.versions}
    complete = len(verdicts) == 1 and sum(pool.versions.values()) == len(pool.provider_ids)
    shared = verdicts.pop() if wanted and complete else None
    return {
        each: runs(node.kubelet_version, wanted, managed)
        if wanted and (node := records.nodes.get(each)) and node.kubelet_version
        else shared
        for each in pool.provider_ids
    }


def _changing_in_place(machine: Machine) -> bool:
    return bool(machine.meta.annotations) and machine.updating_in_place


def _cutoff(after: datetime | None, now: datetime) -> datetime | None:
    return after if after and after <= now else None


def _before(created: datetime | None, cutoff: datetime | None) -> bool:
    return cutoff is not None and created is not None and created < cutoff

"""Why a rollout that is due is not moving, where that is by design or by a setting."""

from datetime import datetime
from typing import Literal, NamedTuple

from pools.rollouts.measure.counts import MachineCounts
from pools.state.target import REPLACE_PAUSED, Memory, Target
from topology.graph.joined import PoolRecords
from topology.records import PoolType, Ref
from topology.records.versions import same_version


class Blocker(NamedTuple):
    state: Literal["waiting", "paused", "stalled"]
    code: str
    cause: str
    blocker: Ref | None = None


def find_blocker(
    records: PoolRecords, target: Target, census: MachineCounts, memory: Memory | None
) -> Blocker | None:
    if pause := _pause(records, target):
        return pause
    if census.coming or census.leaving:
        return _topology(records, target) if target.pending and not _begun(records, census) else None
    if target.pending:
        return _topology(records, target)
    if not census.old:
        return None
    if records.pool.type is PoolType.MACHINE_POOL:
        return _provider(records, target, census, memory)
    if records.pool.strategy.type == "OnDelete":
        cause = "This pool replaces a machine only when someone deletes it (its strategy is OnDelete)."
        return Blocker("waiting", "on-delete", cause)
    return _control_plane(records, "")


def is_scheduled(target: Target, now: datetime) -> bool:
    return target.after is not None and target.after > now


def _begun(records: PoolRecords, census: MachineCounts) -> bool:
    """An upgrade of several steps is still pending while it takes the first."""
    return bool(census.old_version) and not same_version(census.old_version, records.pool.version)


def _pause(records: PoolRecords, target: Target) -> Blocker | None:
    pool, cluster, infra = records.pool, records.cluster, records.infra_pool
    if cluster and (cluster.paused or (target.pending and cluster.pause_annotated)):
        return Blocker("paused", "cluster-paused", f"The cluster {cluster.name} is paused.", cluster.ref)
    if pool.meta.annotations.get(REPLACE_PAUSED) == "halted":
        cause = "The dashboard stopped replacing machines because one went wrong. Its action says which."
        return Blocker("stalled", "halted", cause)
    if pool.rollout_paused or REPLACE_PAUSED in pool.meta.annotations:
        return Blocker("paused", "rollout-paused", "Someone paused this rollout.")
    # Pausing a MachinePool does not stop its provider, which is what replaces its instances.
    stopped = infra if pool.type is PoolType.MACHINE_POOL else pool
    if stopped and stopped.pause_annotated:
        return Blocker("paused", "pool-paused", "The pool is paused.", stopped.ref)
    return None


def _topology(records: PoolRecords, target: Target) -> Blocker:
    entry, cluster = records.entry, records.cluster
    if entry and cluster and cluster.topology:
        if entry.deferred or entry.holds_sequence:
            return Blocker("waiting", "deferred", "Its upgrade has been deferred.", cluster.ref)
        for earlier in cluster.topology.entries:
            if earlier.type is entry.type and earlier.index < entry.index and earlier.holds_sequence:
                cause = f"Upgrades are on hold from the pool {earlier.name} onwards."
                return Blocker("waiting", "deferred", cause, cluster.ref)
    if hold := _control_plane(records, target.version):
        return hold
    if records.pool.type is PoolType.CONTROL_PLANE:
        return Blocker("waiting", "turn", "The cluster has not started its upgrade yet.")
    return Blocker(
        "waiting", "turn", "It is waiting for its turn: the cluster upgrades a few pools at a time."
    )


def _control_plane(records: PoolRecords, version: str) -> Blocker | None:
    control = records.control_plane
    if control is None or control.ref == records.pool.ref:
        return None
    wanted = version or control.version
    if wanted and control.observed_version and not same_version(control.observed_version, wanted):
        return Blocker("waiting", "control-plane", "The control plane is upgraded first.", control.ref)
    return None


def _provider(
    records: PoolRecords, target: Target, census: MachineCounts, memory: Memory | None
) -> Blocker | None:
    infra, profile = records.infra_pool, records.profile
    if infra is None or profile is None or target.after:
        return None
    unmanaged = profile.scale_down == "marked-at-once" and records.pool.replicas_managed_by is not None
    if infra.refresh_disabled or unmanaged or profile.version == "new-instances":
        cause = f"This {profile.title} does not replace running machines: only new ones get the change."
        return Blocker("waiting", "not-replaced", cause, infra.ref)
    if infra.hardware.pinned_field and _only_version_changed(records, target, census, memory):
        cause = (
            f"It will not start: {infra.kind} {infra.name} pins its image in {infra.hardware.pinned_field}, "
            f"so a new version replaces nothing. Set an image built for {target.version} there."
        )
        return Blocker("stalled", "pinned-image", cause, infra.ref)
    return None


def _only_version_changed(
    records: PoolRecords, target: Target, census: MachineCounts, memory: Memory | None
) -> bool:
    if census.updated or (memory and memory.origin and target.new_template(memory.origin)):
        return False
    for each in records.infra_machines.values():
        if each.latest_model is False or (each.hardware.pinned_field and each.hardware.image != target.image):
            return False
    before = census.old_version or (memory.origin.version if memory and memory.origin else "")
    return bool(before) and not same_version(before, target.version)

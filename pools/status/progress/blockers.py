"""Finds the pause or setting that keeps a pending rollout from progressing."""

from typing import Literal, NamedTuple

from pools.status.clock import Clock
from pools.status.progress.counts import MachineCounts
from pools.status.state.behaviour import behaviour_of
from pools.status.state.conditions import words_of
from pools.status.state.edits import describe_edit
from pools.status.state.etcd import unlocated_etcd_fault
from pools.status.state.members import Members
from pools.status.state.pauses import Work, freeze_of, is_paused, pause_stopping, paused_sets
from pools.status.state.quoting import says
from pools.status.state.target import REPLACE_PAUSED, PoolTarget, RolloutMemory, replace_before
from pools.status.state.topology_waits import (
    blocking_hook,
    deferring_entry,
    is_failing,
    is_upgrading,
    misses_a_node,
    pools_upgrading,
    unreconciled,
)
from pools.status.state.up_to_date import has_old_kubelet
from pools.status.wording import are, listed
from topology.graph.joined import PoolRecords
from topology.records import Machine, PoolType, Ref
from topology.records.versions import plain_version, same_version


class Blocker(NamedTuple):
    state: Literal["waiting", "paused", "stalled"]
    code: str
    cause: str
    blocker: Ref | None = None


def find_blocker(
    members: Members, target: PoolTarget, counts: MachineCounts, memory: RolloutMemory, clock: Clock
) -> Blocker | None:
    records = members.records
    if found := _pause(records, target, clock) or _paused_machines(members, counts) or _old_kubelets(members):
        return found
    if found := _only_later_machines(members, target):
        return found
    if counts.coming or counts.leaving:
        return _topology(records, target) if target.pending and not _begun(records, counts) else None
    if target.pending:
        return _topology(records, target)
    if not counts.old:
        fault = unlocated_etcd_fault(records)
        return Blocker("waiting", "etcd", fault, records.pool.ref) if fault else None
    if records.pool.type is PoolType.MACHINE_POOL:
        return _provider(records, target, counts, memory)
    if records.pool.standalone:
        return Blocker(
            "waiting", "on-delete", "A MachineSet replaces a machine only when someone deletes it."
        )
    if behaviour_of(records).on_change == "on-delete":
        cause = "This pool replaces a machine only when someone deletes it (its strategy is OnDelete)."
        return Blocker("waiting", "on-delete", cause)
    return _control_plane(records, "")


def is_scheduled(target: PoolTarget, clock: Clock) -> bool:
    return target.after is not None and not clock.passed(target.after)


def _begun(records: PoolRecords, counts: MachineCounts) -> bool:
    """An upgrade of several steps is still pending while it takes the first."""
    return bool(counts.old_version) and not same_version(counts.old_version, records.pool.version)


def _pause(records: PoolRecords, target: PoolTarget, clock: Clock) -> Blocker | None:
    pool, cluster, infra = records.pool, records.cluster, records.infra_pool
    if cluster and (cluster.paused or (target.pending and cluster.pause_annotated)):
        return Blocker("paused", "cluster-paused", f"The cluster {cluster.name} is paused.", cluster.ref)
    if pool.meta.annotations.get(REPLACE_PAUSED) == "halted":
        cause = "The dashboard stopped replacing machines because one went wrong. Its action says which."
        return Blocker("stalled", "halted", cause)
    if pool.rollout_paused or REPLACE_PAUSED in pool.meta.annotations:
        return Blocker("paused", "rollout-paused", "Someone paused this rollout.")
    if replace_before(records) and (hold := _held_replacement(records, clock)):
        return hold
    # Pausing a MachinePool does not stop its provider, which is what replaces its instances.
    stopped = infra if pool.type is PoolType.MACHINE_POOL else pool
    if stopped and stopped.pause_annotated:
        return Blocker("paused", "pool-paused", "The pool is paused.", stopped.ref)
    if sets := paused_sets(records):
        return Blocker("paused", "set-paused", f"MachineSet {sets[0].name} is paused.", sets[0].ref)
    return None


def _held_replacement(records: PoolRecords, clock: Clock) -> Blocker | None:
    """What keeps the dashboard from replacing a MachinePool's machines itself."""
    if pause := pause_stopping(records, Work.ROLLOUT):
        return Blocker("paused", "pool-paused", pause.sentence, pause.subject)
    if freeze := freeze_of(records.pool, records.cluster, clock=clock):
        return Blocker("paused", "frozen", freeze.sentence, freeze.holder.ref)
    return None


def _paused_machines(members: Members, counts: MachineCounts) -> Blocker | None:
    """A blocker for when every machine that the rollout still waits for is paused."""
    records = members.records
    if not any(each.paused for each in members.notable):
        return None
    # Controllers treat a paused machine as ready, and go on to replace the old ones.
    moving = [each for each in counts.moving if counts.states[each.name].state != "paused"]
    old = [each for each in records.machines if counts.up_to_date[each.name] is False]
    awaited = moving or old or counts.moving
    if not awaited or not all(is_paused(each, records) for each in awaited):
        return None
    cause = f"{are([each.name for each in awaited])} paused."
    return Blocker("paused", "machine-paused", cause, awaited[0].ref)


def with_old_kubelets(members: Members) -> list[Machine]:
    """The machines that were made for the pool's version, and run an older one."""
    wanted = members.records.pool.version
    return [
        each
        for each in members.notable_machines
        if has_old_kubelet(each) and same_version(each.version, wanted) and not each.deleting
    ]


def _old_kubelets(members: Members) -> Blocker | None:
    records = members.records
    machines = with_old_kubelets(members) if records.pool.type is not PoolType.MACHINE_POOL else []
    template = records.pool.template.infra
    if not machines:
        return None
    where = f" in {template.kind} {template.name}" if template else ""
    running = listed(sorted({plain_version(each.kubelet_version) for each in machines}))
    cause = (
        f"{are([each.name for each in machines])} on {running}, though made for {records.pool.version}. "
        f"The image{where} probably holds the old version."
    )
    return Blocker("stalled", "old-kubelets", cause, template)


def _topology(records: PoolRecords, target: PoolTarget) -> Blocker:
    cluster = records.cluster
    assert cluster
    if entry := deferring_entry(cluster, records.pool):
        own = entry == records.entry
        cause = f"Upgrades are on hold from the pool {entry.name} onwards."
        return Blocker("waiting", "deferred", "Its upgrade has been deferred." if own else cause, cluster.ref)
    if hook := blocking_hook(cluster):
        return Blocker("waiting", "hook", hook.sentence, cluster.ref)
    condition = unreconciled(cluster)
    if condition and is_failing(condition) and not misses_a_node(condition):
        cause = f"The topology is not being applied. {says('Cluster API', words_of(condition))}"
        return Blocker("waiting", "topology", cause, cluster.ref)
    if hold := _control_plane(records, target.version):
        return hold
    if ahead := [name for name in pools_upgrading(cluster) if name != records.pool.name]:
        return Blocker("waiting", "turn", f"It is waiting for its turn, after {listed(ahead)}.")
    if records.pool.type is PoolType.CONTROL_PLANE:
        return Blocker("waiting", "turn", "Cluster API has not passed the new version on to it yet.")
    return Blocker(
        "waiting", "turn", "It is waiting for its turn: the cluster upgrades a few pools at a time."
    )


def _control_plane(records: PoolRecords, version: str) -> Blocker | None:
    control = records.control_plane
    if control and control.ref != records.pool.ref and is_upgrading(control, version):
        return Blocker("waiting", "control-plane", "The control plane is upgraded first.", control.ref)
    return None


def _provider(
    records: PoolRecords, target: PoolTarget, counts: MachineCounts, memory: RolloutMemory
) -> Blocker | None:
    infra, profile = records.infra_pool, records.profile
    if infra is None or profile is None or target.after:
        return None
    if behaviour_of(records).on_change == "new-only":
        cause = f"This {profile.title} does not replace running machines: only new ones get the change."
        return Blocker("waiting", "not-replaced", cause, infra.ref)
    if infra.hardware.pinned_field and _only_version_changed(records, target, counts, memory):
        cause = (
            f"It will not start: {infra.kind} {infra.name} pins its image in {infra.hardware.pinned_field}, "
            f"so a new version replaces nothing. Set an image built for {target.version} there."
        )
        return Blocker("stalled", "pinned-image", cause, infra.ref)
    return None


def _only_later_machines(members: Members, target: PoolTarget) -> Blocker | None:
    """Unless the provider has a reason of its own to replace them."""
    records, infra = members.records, members.records.infra_pool
    outdated = [each for each in members.tally if each.up_to_date is False]
    if target.after or target.pending or not (outdated and all(each.kept for each in outdated)):
        return None
    if edit := max(
        members.edits, key=lambda each: (each.reached is None, each.reached or each.at), default=None
    ):
        return Blocker("waiting", "not-replaced", describe_edit(edit, records), edit.subject)
    cause = "The pool asks for other instance types. That replaces no machine: only later ones get them."
    return Blocker("waiting", "not-replaced", cause, infra.ref if infra else None)


def _only_version_changed(
    records: PoolRecords, target: PoolTarget, counts: MachineCounts, memory: RolloutMemory
) -> bool:
    if counts.updated or (memory.origin and target.new_template(memory.origin)):
        return False
    for each in records.infra_machines.values():
        if each.latest_model is False or (each.hardware.pinned_field and each.hardware.image != target.image):
            return False
    before = counts.old_version or (memory.origin.version if memory.origin else "")
    return bool(before) and not same_version(before, target.version)

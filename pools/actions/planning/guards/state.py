"""Guards that depend on a pool's current state."""

from datetime import datetime

from pools.actions.planning.action import Effect, GuardColumn
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.concern import Concern, Suggestion
from pools.actions.planning.situation import PoolSituation
from pools.actions.planning.victims.pool import active_sets
from pools.actions.planning.writes import kubectl
from pools.status.clock import Clock
from pools.status.pool_status import pool_status
from pools.status.state.controllers import REPAIR_WEBHOOK
from pools.status.state.pauses import Pause, Work, freeze_of, is_stopped_by, paused_by, paused_sets, pauses
from pools.status.state.target import NO_MEMORY, as_controllers_see, pending_version
from pools.status.state.working import is_broken
from pools.status.wording import are, listed
from topology.providers import BUILT_IN
from topology.records import BaseRecord, keys

REPLACE_INSTEAD = "Replace the machine instead: that names it by its UID, so no other can go."
_WORK: dict[GuardColumn | None, Work] = {
    GuardColumn.REPLACE: Work.REPLACE,
    GuardColumn.ROLLOUT: Work.ROLLOUT,
    GuardColumn.UPGRADE: Work.UPGRADE,
}


def incomplete_read(situation: PoolSituation, _: Effect) -> Concern | None:
    records, pool = situation.records, situation.pool
    infra = pool.template.infra
    needed = {"Machine", "MachineSet", "Cluster"}
    if infra and (records.profile or (infra.group, infra.kind) in BUILT_IN):
        needed |= {infra.kind, records.infra_pool.machine_kind if records.infra_pool else ""}
    if unseen := next((each for each in records.unseen if each.unseen_kind in needed), None):
        if unseen.webhook:
            return Concern(Code.WEBHOOK_FAILING, unseen.message, REPAIR_WEBHOOK)
        code = Code.NO_PERMISSION if unseen.reason == "forbidden" else Code.NO_FRESH_READ
        message = f"The dashboard cannot read this pool's {unseen.unseen_kind} objects ({unseen.reason})."
        return Concern(code, message, "Run capi-dashboard doctor to see what is missing.")
    if records.unreadable:
        broken = records.unreadable[0]
        problem = f"{broken.kind} {broken.name} cannot be understood: {broken.reason}."
    elif records.cluster is None:
        problem = f"Its Cluster, {pool.meta.cluster}, does not exist, so no controller runs this pool."
    elif infra and infra.kind in needed and records.infra_pool is None:
        problem = f"Its {infra.kind}, {infra.name}, does not exist."
    elif pool.topology_owned and records.cluster.topology and records.entry is None:
        problem = "The Cluster's topology has no entry for this pool any more."
    else:
        return None
    return Concern(Code.NO_FRESH_READ, problem, "Put that right first.")


def pool_deleting(situation: PoolSituation, _: Effect) -> Concern | None:
    records = situation.records
    return being_deleted(records.cluster, records.pool, records.infra_pool)


def being_deleted(*records: BaseRecord | None) -> Concern | None:
    if going := next((each for each in records if each and each.deleting), None):
        instead = "Let the deletion finish. If a machine is stuck draining, skip its drain."
        return Concern(Code.POOL_DELETING, f"{going.kind} {going.name} is being deleted.", instead)
    return None


def target_deleting(situation: PoolSituation, _: Effect) -> Concern | None:
    if names := [machine.name for machine in situation.targets if machine.deleting]:
        instead = "Wait for it to go. If its drain is stuck, skip the drain."
        return Concern(
            Code.TARGET_DELETING, f"{are(names)} already being deleted.", instead, offer=Suggestion.SKIP_DRAIN
        )
    return None


def paused(situation: PoolSituation, effect: Effect) -> Concern | None:
    for pause in pauses(situation.records):
        if _stops(pause, situation, effect):
            return Concern(Code.PAUSED, pause.sentence, f"Resume {pause.subject.name} first.")
    records = situation.records
    holders = [paused_by(each, records.infra_machines.get(each.name)) for each in situation.targets]
    held = next(filter(None, [*holders, *paused_sets(records)]), None)
    return paused_by_annotation(held) if held else None


def paused_by_annotation(record: BaseRecord) -> Concern:
    return Concern(
        Code.PAUSED,
        f"{record.kind} {record.name} is paused, so its controller leaves it alone.",
        "Remove its pause annotation first.",
        snippet=kubectl("annotate", record, f"{keys.PAUSED}-"),
    )


def _stops(pause: Pause, situation: PoolSituation, effect: Effect) -> bool:
    return is_stopped_by(pause, situation.records, _WORK.get(effect.column, Work.SCALE))


def partly_paused(situation: PoolSituation, effect: Effect) -> Concern | None:
    for pause in pauses(situation.records):
        if pause.kind == "pool" and not _stops(pause, situation, effect):
            return Concern(
                Code.PARTLY_PAUSED, f"{pause.sentence} {pause.carries_on}".strip(), "Resume it first."
            )
    return None


def upgrade_pending(situation: PoolSituation, effect: Effect) -> Concern | None:
    version = pending_version(situation.records)
    if not version or not (situation.scaled_by_topology or effect.whole_pool):
        return None
    message = f"This pool is waiting for its upgrade to {version}, and changes to its entry wait with it."
    if effect.column is GuardColumn.REMOVE:
        return Concern(Code.UPGRADE_PENDING, message, REPLACE_INSTEAD, offer=Suggestion.REPLACE)
    return Concern(Code.UPGRADE_PENDING, message, "Let the upgrade reach it, which replaces every machine.")


def sibling_marked(situation: PoolSituation, _: Effect) -> Concern | None:
    names = [
        each.name for each in situation.siblings if situation.records.is_marked(each) and not each.deleting
    ]
    if not names:
        return None
    message = f"{are(names)} already marked for deletion, and first in line when the pool shrinks."
    return Concern(
        Code.SIBLING_MARKED,
        message,
        f"Unmark {listed(names)} first. {REPLACE_INSTEAD}",
        offer=Suggestion.REPLACE,
    )


def sibling_deleting(situation: PoolSituation, effect: Effect) -> Concern | None:
    records = situation.records
    # A scale set does not count a failed instance as a replica, so deleting it does not use up the
    # scale-down.
    uncounted = {name for name, infra in records.infra_machines.items() if infra.lifecycle == "failed"}
    names = [
        each.name
        for each in situation.siblings
        if each.deleting and not (situation.marks_delete_at_once and each.name in uncounted)
    ]
    if not names:
        return None
    shrinks = effect.column in (GuardColumn.SCALE_DOWN, GuardColumn.REMOVE)
    result = "which changes what a scale-down deletes" if shrinks else "so the pool is already short"
    message = f"{are(names)} being deleted, {result}."
    return Concern(
        Code.SIBLING_DELETING,
        message,
        f"Wait until that is over. {REPLACE_INSTEAD}",
        offer=Suggestion.REPLACE,
    )


def rollout_under_way(situation: PoolSituation, effect: Effect) -> Concern | None:
    records, sets = situation.records, active_sets(situation.records)
    # Waiting for an upgrade, or for a new image, is no rollout, but must not hide one that is already going.
    going = (
        pool_status(as_controllers_see(records), situation.now, NO_MEMORY).progress
        if pending_version(records) or situation.progress.code == "old-kubelets"
        else situation.progress
    )
    if len(sets) > 1:
        message = f"A rollout is under way: {listed([each.name for each in sets])} each have replicas."
    elif situation.rolling:
        message = "The dashboard is already replacing this pool's machines."
    elif going.under_way and going.code != "not-replaced":
        message = f"A rollout is under way: {going.sentence}. {going.cause}".strip()
    else:
        return None
    if effect.column is GuardColumn.REMOVE:
        message += " Lowering replicas now could take another machine."
        return Concern(Code.ROLLOUT_UNDER_WAY, message, REPLACE_INSTEAD, offer=Suggestion.REPLACE)
    return Concern(
        Code.ROLLOUT_UNDER_WAY, message, "Let it finish. If it has stalled, deal with what holds it."
    )


def frozen(situation: PoolSituation, _: Effect) -> Concern | None:
    return freeze_on(situation.pool, situation.records.cluster, now=situation.now)


def frozen_and_working(situation: PoolSituation, effect: Effect) -> Concern | None:
    """A freeze must not keep on-call from replacing a machine that is known to be broken."""
    broken = all(is_broken(each, situation.states[each.name]) for each in situation.targets)
    return None if broken else frozen(situation, effect)


def freeze_on(*records: BaseRecord | None, now: datetime) -> Concern | None:
    freeze = freeze_of(*records, clock=Clock(now))
    if freeze is None:
        return None
    lift = kubectl("annotate", freeze.holder, f"{keys.FREEZE}-")
    return Concern(Code.FROZEN, freeze.sentence, "Ask whoever froze it to lift the freeze.", snippet=lift)

"""Replaces every machine of a pool, with no change to its settings."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect, GuardColumn
from pools.actions.planning.actions import rollout_machine_pool as machine_pool
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.pace import pace_of
from pools.actions.planning.plan import ActionOutcome, Guard, Plan, Write
from pools.actions.planning.situation import PoolSituation
from pools.actions.planning.writes import timestamp
from pools.status.wording import counted
from topology.records import PoolType, fields

# Up to Cluster API v1.12, a MachineSet made in the very second of the trigger stays outdated permanently.
BACKDATE = timedelta(seconds=2)


def taken_at_once(situation: PoolSituation) -> int:
    """How many working machines the pool's own strategy gives up before their replacements are ready."""
    if situation.behaviour.on_change in ("on-delete", "new-only"):
        return 0
    return pace_of(situation.records, situation.replicas or 0).unavailable


def effect(situation: PoolSituation) -> Effect:
    if situation.pool.type is PoolType.MACHINE_POOL:
        return Effect(GuardColumn.ROLLOUT, unavailable=machine_pool.taken_at_once(situation))
    return Effect(GuardColumn.ROLLOUT, unavailable=taken_at_once(situation))


def check(situation: PoolSituation, _: Effect) -> Iterator[Guard]:
    pool, records = situation.pool, situation.records
    if situation.params and not machine_pool.by_worker(situation):
        message = "This pool rolls at the pace of its own strategy, which max_unavailable does not change."
        yield block(Code.UNSUPPORTED, message, "Leave max_unavailable out.")
    if pool.type is PoolType.MACHINE_POOL:
        yield from machine_pool.check(situation)
    elif not records.has_machines or _own_field(situation) is None:
        message = f"This {pool.kind} has no field that starts a rollout."
        yield block(Code.UNSUPPORTED, message, "Use its provider's tools, or upgrade it.")
        return
    if not (records.machines or pool.provider_ids):
        yield block(
            Code.NO_CHANGE, "The pool has no machines to replace.", "Scale it up instead.", offer="scale"
        )
    entry = records.entry
    if entry and entry.rollout_after and _entry_would_jam(situation):
        message = (
            f"The Cluster sets {'.'.join(fields.entry_rollout_after(entry))}, which a {pool.kind} cannot "
            "take. No change to the topology reaches any pool until that field is removed."
        )
        yield warn(Code.TOPOLOGY_STUCK, message)
    elif entry and entry.rollout_after and entry.rollout_after != pool.rollout_after:
        message = "A rollout has been asked for in the topology, and has not reached the pool yet."
        yield block(Code.ROLLOUT_UNDER_WAY, message, "Let it start.")
    yield from on_delete(situation)


def on_delete(situation: PoolSituation) -> Iterator[Guard]:
    if situation.behaviour.on_change == "on-delete":
        message = "This pool's strategy is OnDelete: a machine is replaced only when someone deletes it."
        yield warn(Code.ON_DELETE, message, "Replace its machines afterwards, at your own pace.")


def _own_field(situation: PoolSituation) -> fields.Path | None:
    return next((path for path in fields.rollout_after(situation.pool) if _has(situation, path)), None)


def _has(situation: PoolSituation, path: fields.Path) -> bool:
    pool = situation.pool
    # Records from the mirror come with no schema, so a control plane's profile stands in for it.
    if pool.control and situation.value(pool, ("kind",)) is None:
        return ".".join(path) in pool.control.rollout_paths
    return situation.has_field(pool.ref, path)


def _entry_would_jam(situation: PoolSituation) -> bool:
    """The topology copies its entry's time to one fixed field, and stops at a control plane that lacks it."""
    entry, cluster = situation.records.entry, situation.records.cluster
    if not (entry and cluster and situation.pool.control):
        return False
    return situation.has_field(cluster.ref, fields.entry_rollout_after(entry)) and not _has(
        situation, fields.ROLLOUT_AFTER
    )


def _overlooks(situation: PoolSituation) -> list[str]:
    """Git holds the Cluster, and not the generated control plane that is written in its place."""
    return [Code.GITOPS] if _entry_would_jam(situation) and not situation.pool.gitops else []


def draft(situation: PoolSituation, effect: Effect) -> Draft:
    pool = situation.pool
    if pool.type is PoolType.MACHINE_POOL:
        return machine_pool.draft(situation)
    write = _trigger(situation, timestamp(situation.now - BACKDATE))
    machines = counted(len(situation.records.machines), "machine")
    sentence = f"Replace the {machines} of {pool.name}, with the same settings. {pace(situation, effect)}"
    copied = "The class's strategy is copied into the topology's entry, which would otherwise lose it."
    return Draft(sentence, (write,), (copied,) if len(write.changes) > 1 else (), destructive=True)


def pace(situation: PoolSituation, effect: Effect) -> str:
    if situation.behaviour.on_change == "on-delete":
        return "Each waits until someone deletes it."
    if effect.unavailable:
        return f"Up to {effect.unavailable} may be unavailable at a time."
    return "Each old machine goes only once a new one is ready."


def _trigger(situation: PoolSituation, after: str) -> Write:
    records = situation.records
    entry, cluster, worker_class = records.entry, records.cluster, records.worker_class
    summary = f"Replace the machines made before {after}"
    # If the class cannot be read, the entry's strategy cannot be preserved, so write the pool's own field.
    # The topology does not overwrite it unless the entry sets it.
    if (
        entry
        and cluster
        and (worker_class or entry.rollout_after)
        and situation.has_field(cluster.ref, fields.entry_rollout_after(entry))
        and not _entry_would_jam(situation)
    ):
        values: dict[fields.Path, Any] = {fields.entry_rollout_after(entry): after}
        # Any rollout setting on an entry replaces its class's whole strategy.
        if worker_class and worker_class.raw_strategy and not entry.own_strategy:
            values[fields.entry_strategy(entry, cluster)] = worker_class.raw_strategy
        return situation.patch(cluster, values, summary)
    path = _own_field(situation)
    assert path
    return situation.patch(records.pool, {path: after}, summary)


def judge(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    if plan.members:
        spared = _made_since(plan, situation)
        members = [each for each in plan.members if each.uid not in spared]
        old, total = len(outcome_checks.remaining(members, situation)), len(members)
    else:
        old, total = len(set(plan.instances) & set(situation.pool.provider_ids)), len(plan.instances)
    return outcome_checks.judge_rolled(plan, situation, overdue, old=old, total=total)


def _made_since(plan: Plan, situation: PoolSituation) -> set[str]:
    """A control plane keeps each machine that is newer than the time, which a commit may bring much later."""
    if situation.pool.type is not PoolType.CONTROL_PLANE:
        return set()
    asked_at = datetime.fromisoformat(plan.writes[0].changes[0].after) + BACKDATE
    return {each.uid for each in situation.records.machines if (each.meta.created or asked_at) > asked_at}


ACTION = ActionType[PoolSituation](
    name="rollout",
    target="pool",
    label="Roll out",
    description="Replace every machine with a fresh one, a few at a time.",
    role=Role.OPERATOR,
    destructive=True,
    params=(machine_pool.MAX_UNAVAILABLE,),
    effect=effect,
    check=check,
    draft=draft,
    judge=judge,
    form=lambda situation: [machine_pool.MAX_UNAVAILABLE] if machine_pool.by_worker(situation) else [],
    overlooks=_overlooks,
    replaces_all=True,
)

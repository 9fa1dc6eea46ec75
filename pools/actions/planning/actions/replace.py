"""Deletes Machines by UID, so that each is drained and its pool makes another."""

from collections.abc import Iterator

from pools.access.roles import Role
from pools.actions.planning import outcome_checks, writes
from pools.actions.planning.action import ActionType, Draft, Effect, GuardColumn
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.drains import drain_and
from pools.actions.planning.guards.replacement import none_can_come
from pools.actions.planning.plan import Guard
from pools.actions.planning.situation import PoolSituation
from pools.actions.planning.victims.choice import Victims
from pools.status.wording import counted, duration, listed
from topology.records import PoolType, keys


def effect(situation: PoolSituation) -> Effect:
    return Effect(GuardColumn.REPLACE, Victims(frozenset(situation.names)))


def check(situation: PoolSituation, _: Effect) -> Iterator[Guard]:
    records, replicas = situation.records, situation.replicas or 0
    loose = [name for name in situation.names if name not in records.sets_of_machines]
    if loose and records.pool.type is PoolType.DEPLOYMENT:
        message = f"No MachineSet owns {listed(loose)}, so nothing would make a replacement."
        yield block(Code.NO_POOL, message, "Delete it with kubectl if it is not wanted.")
    staying = sum(not machine.deleting for machine in records.machines)
    if situation.targets and replicas == 0:
        message = "Replicas is 0, so nothing would make a replacement."
        yield block(Code.UNSUPPORTED, message, "Scale up first, or wait for the pool to empty.")
    elif staying > replicas and not situation.progress.under_way:
        message = f"The pool has {counted(staying, 'machine')} and needs {replicas}, so it may make no other."
        yield warn(Code.UNSETTLED, message)


def draft(situation: PoolSituation, effect: Effect) -> Draft:
    new = "a new machine" if len(situation.targets) == 1 else "new machines"
    delete = drain_and("delete", situation.records)
    then = "may get no new machine for now" if none_can_come(situation, effect) else f"then makes {new}"
    sentence = f"{delete} {listed(situation.names)}. {situation.pool.name} {then}."
    deletions = tuple(map(writes.delete, situation.targets))
    return Draft(sentence, deletions, tuple(_drain_notes(situation)), destructive=True)


def _drain_notes(situation: PoolSituation) -> Iterator[str]:
    if not situation.records.drains:
        return
    drained = [
        each for each in situation.targets if each.node and keys.SKIP_DRAIN not in each.meta.annotations
    ]
    if undrained := [each.name for each in situation.targets if each not in drained]:
        yield f"{listed(undrained)} will not be drained: there is no Node, or its drain is turned off."
    if any(not machine.drain_timeout for machine in drained):
        yield "The drain has no time limit, so a disruption budget can hold it until someone skips it."
    elif drained:
        yield f"The drain gives up after {duration(max(each.drain_timeout or 0 for each in drained))}."


ACTION = ActionType[PoolSituation](
    name="replace",
    target="machine",
    label="Replace",
    description="Drain and delete this machine. The pool makes a new one.",
    role=Role.ON_CALL,
    destructive=True,
    several=True,
    effect=effect,
    check=check,
    draft=draft,
    judge=outcome_checks.judge_replaced,
)

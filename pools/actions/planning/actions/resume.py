"""Lifts every pause that is on a pool itself, or on a Cluster itself."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect
from pools.actions.planning.actions.pause import ANNOTATION
from pools.actions.planning.guards import other_writers, state
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.table import warning
from pools.actions.planning.plan import ActionOutcome, Guard, Plan, Write
from pools.actions.planning.situation import ClusterSituation, PoolSituation, Situation
from pools.status.state.moves import is_unchecked_copy, may_be_moving_in
from pools.status.wording import listed
from topology.records import BaseRecord, Cluster, Pool, fields


def _pauses_on(record: BaseRecord) -> dict[fields.Path, Any]:
    by_field = (isinstance(record, Pool) and record.rollout_paused) or (
        isinstance(record, Cluster) and record.paused
    )
    return {
        path: None for path, on in ((fields.PAUSED, by_field), (ANNOTATION, record.pause_annotated)) if on
    }


def _paused(situation: PoolSituation) -> list[BaseRecord]:
    return [each for each in (situation.pool, situation.records.infra_pool) if each and _pauses_on(each)]


def _lift(situation: Situation, record: BaseRecord) -> Write:
    return situation.patch(record, _pauses_on(record), f"Resume {record.kind} {record.name}")


def _has_work_waiting(situation: PoolSituation) -> bool:
    """Whether resuming would delete one of the pool's machines."""
    records = situation.records
    present = len(records.machines if records.has_machines else records.pool.provider_ids)
    marked = situation.marks_delete_at_once and any(map(records.is_marked, records.machines))
    doomed = records.pool.deleting or any(machine.deleting for machine in records.machines)
    return situation.progress.under_way or present > (situation.replicas or 0) or marked or doomed


def _warnings(now: datetime, pools: list[PoolSituation], *holders: BaseRecord | None) -> Iterator[Guard]:
    if names := [each.pool.name for each in pools if _has_work_waiting(each)]:
        message = f"Changes have been waiting in {listed(names)}, and machines will be deleted on resuming."
        yield warn(Code.RESUME_STARTS_WORK, message)
    if frozen := state.freeze_on(*holders, now=now):
        yield warn(Code.FROZEN, frozen.message)


def _check_move(pools: list[PoolSituation], cluster: Cluster | None) -> Iterator[Guard]:
    copied = any(
        is_unchecked_copy(machine, may_be_moving_in(cluster))
        for each in pools
        for machine in each.records.machines
    )
    if not (copied or may_be_moving_in(cluster)):
        return
    message = (
        "Some of its objects have no status, so a move or a restore to here may be unfinished. "
        "If so, Cluster API makes new machines for those not copied, and two management clusters may run it."
    )
    short = [
        f"{each.pool.name} has {len(each.records.machines)} of {each.replicas} Machines"
        for each in pools
        if each.records.has_machines and len(each.records.machines) < (each.replicas or 0)
    ]
    yield warn(Code.MOVE_UNFINISHED, f"{message} Here, {listed(short)}." if short else message)


def check(situation: PoolSituation, _: Effect) -> Iterator[Guard]:
    pool, cluster = situation.pool, situation.records.cluster
    held = f"Its Cluster, {cluster.name}, is paused." if cluster and cluster.paused else ""
    if not _paused(situation):
        instead = "Resume the Cluster instead." if held else "There is nothing to do."
        yield block(Code.NO_CHANGE, f"{pool.name} is not paused itself. {held}".strip(), instead)
    elif held:
        yield warn(Code.PAUSED, f"{held} Nothing moves until that is resumed too.")
    yield from warning(other_writers.also_writes(pool, "paused"))
    yield from _check_move([situation], cluster)
    yield from _warnings(situation.now, [situation], pool, cluster)


def draft(situation: PoolSituation, _: Effect) -> Draft:
    sentence = f"Resume {situation.pool.name}. Whatever was changed in the meantime takes effect."
    writes = tuple(_lift(situation, each) for each in _paused(situation))
    return Draft(sentence, writes, destructive=_has_work_waiting(situation))


def judge(plan: Plan, situation: Situation, _: bool) -> ActionOutcome:
    return outcome_checks.written(f"{plan.target_name} is no longer paused.", plan, situation)


def check_cluster(situation: ClusterSituation, _: Effect) -> Iterator[Guard]:
    cluster = situation.cluster
    if not _pauses_on(cluster):
        yield block(Code.NO_CHANGE, f"{cluster.name} is not paused.", "There is nothing to do.")
    yield from warning(other_writers.also_writes(cluster, "paused"))
    yield from _check_move(list(situation.pools), cluster)
    yield from _warnings(situation.now, list(situation.pools), cluster)


def draft_cluster(situation: ClusterSituation, _: Effect) -> Draft:
    cluster = situation.cluster
    still = [each.pool.name for each in situation.pools if _paused(each)]
    return Draft(
        f"Resume Cluster {cluster.name}. Whatever was changed or deleted in the meantime takes effect.",
        (_lift(situation, cluster),),
        (f"These have a pause of their own, which stays: {listed(still, 20)}.",) if still else (),
        destructive=cluster.deleting or any(map(_has_work_waiting, situation.pools)),
    )


ACTION = ActionType[PoolSituation](
    name="resume",
    target="pool",
    label="Resume",
    description="Let this pool's controllers carry on.",
    role=Role.OPERATOR,
    check=check,
    draft=draft,
    judge=judge,
    shown=lambda situation: bool(_paused(situation)),
)
CLUSTER_ACTION = ActionType[ClusterSituation](
    name="resume",
    target="cluster",
    label="Resume",
    description="Let Cluster API carry on with this cluster.",
    role=Role.OPERATOR,
    check=check_cluster,
    draft=draft_cluster,
    judge=judge,
    shown=lambda situation: bool(_pauses_on(situation.cluster)),
    reads_pools=True,
)

"""Pauses a pool or a Cluster, using the mechanism that works for its kind."""

from collections.abc import Iterator
from typing import Any

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect
from pools.actions.planning.guards import other_writers, state
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.table import blocking, warning
from pools.actions.planning.plan import ActionOutcome, Guard, Plan
from pools.actions.planning.situation import ClusterSituation, PoolSituation, Situation
from pools.actions.planning.writes import timestamp
from topology.records import Cluster, InfraPool, Pool, PoolType, fields, keys

ANNOTATION = fields.annotation(keys.PAUSED)

_WHAT_STOPS = {
    PoolType.DEPLOYMENT: (
        "Its rollouts stop where they are.",
        "Scaling carries on, and deleted machines are still replaced.",
    ),
    PoolType.MACHINE_SET: (
        "It stops scaling, and replacing machines.",
        "A machine that is already being deleted is still drained.",
    ),
    PoolType.CONTROL_PLANE: (
        "It stops scaling, rolling and repairing itself.",
        "A machine that is already being deleted is still drained.",
    ),
    PoolType.MACHINE_POOL: (
        "The provider stops scaling it and replacing its instances.",
        "The cloud's own autoscaling, repairs and refreshes carry on, as do drains that have begun.",
    ),
}


def _unpaused(situation: PoolSituation) -> list[Pool | InfraPool]:
    """A MachinePool's provider looks only at its own object, so that one comes first."""
    pool = situation.pool
    if pool.type is PoolType.DEPLOYMENT:
        return [] if pool.rollout_paused else [pool]
    return [each for each in (situation.records.infra_pool, pool) if each and not each.pause_annotated]


def _check_any(*records: Cluster | Pool | InfraPool) -> Iterator[Guard]:
    yield from blocking(state.being_deleted(*records))
    yield from warning(*(other_writers.also_writes(each, "paused") for each in records))


def check(situation: PoolSituation, _: Effect) -> Iterator[Guard]:
    pool = situation.pool
    yield from _check_any(pool)
    if pool.type is PoolType.MACHINE_POOL and situation.records.infra_pool is None:
        message = "Its infrastructure pool cannot be read, and pausing the MachinePool alone stops nothing."
        yield block(Code.NO_FRESH_READ, message, "Pause the Cluster instead.")
    elif not _unpaused(situation):
        yield block(Code.NO_CHANGE, f"{pool.name} is already paused.", "There is nothing to do.")
    elif pool.type is PoolType.MACHINE_POOL and situation.records.profile is None:
        yield warn(
            Code.UNKNOWN_PROVIDER, "The dashboard does not know whether this provider honours a pause."
        )


def draft(situation: PoolSituation, _: Effect) -> Draft:
    pool = situation.pool
    by_field = pool.type is PoolType.DEPLOYMENT
    values: dict[fields.Path, Any] = (
        {fields.PAUSED: True} if by_field else {ANNOTATION: timestamp(situation.now)}
    )
    writes = tuple(
        situation.patch(each, values, f"Pause {each.kind} {each.name}", reversible=True)
        for each in _unpaused(situation)
    )
    stops, carries_on = _WHAT_STOPS[pool.type]
    return Draft(f"Pause {pool.name}. {stops}", writes, (carries_on,))


def needs_role(situation: PoolSituation, _: Effect) -> Role:
    """On-call may pause a rollout. A MachineDeployment's pause stops nothing else."""
    rolling = situation.rolling or situation.progress.under_way
    return Role.ON_CALL if rolling or situation.pool.type is PoolType.DEPLOYMENT else Role.OPERATOR


def judge(plan: Plan, situation: Situation, _: bool) -> ActionOutcome:
    return outcome_checks.written(f"{plan.target_name} is paused.", plan, situation)


def check_cluster(situation: ClusterSituation, _: Effect) -> Iterator[Guard]:
    yield from _check_any(situation.cluster)
    if situation.cluster.paused:
        yield block(Code.NO_CHANGE, f"{situation.cluster.name} is already paused.", "There is nothing to do.")


def draft_cluster(situation: ClusterSituation, _: Effect) -> Draft:
    cluster = situation.cluster
    return Draft(
        f"Pause Cluster {cluster.name}. Nothing in it is scaled, replaced or deleted until it is resumed.",
        (situation.patch(cluster, {fields.PAUSED: True}, f"Pause Cluster {cluster.name}"),),
        (
            "Workloads and the cloud's own autoscaling carry on. Node health is no longer refreshed.",
            "Edits are still accepted, and take effect on resume.",
        ),
    )


ACTION = ActionType[PoolSituation](
    name="pause",
    target="pool",
    label="Pause",
    description="Stop this pool's rollouts until it is resumed.",
    role=Role.ON_CALL,
    check=check,
    draft=draft,
    needs_controllers=False,
    judge=judge,
    needs_role=needs_role,
    shown=lambda situation: bool(_unpaused(situation)),
    exempt=lambda situation, effect: True,
)
CLUSTER_ACTION = ActionType[ClusterSituation](
    name="pause",
    target="cluster",
    label="Pause",
    description="Stop all of Cluster API's work on this cluster until it is resumed.",
    role=Role.OPERATOR,
    check=check_cluster,
    draft=draft_cluster,
    needs_controllers=False,
    judge=judge,
    shown=lambda situation: not situation.cluster.paused,
    exempt=lambda situation, effect: True,
)

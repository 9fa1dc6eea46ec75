"""Why a machine was deleted, from evidence. If two causes would look the same, the answer is `unknown`."""

from collections.abc import Sequence
from datetime import timedelta

from pools.history.gaps import ObservedTime
from pools.history.machines.changes import FollowedPool
from pools.history.machines.lives import FollowedMachine
from pools.history.models import GoneBecause
from pools.status.state.target import replace_before
from pools.status.state.thresholds import SKEW
from topology.graph.joined import PoolRecords
from topology.records import PoolType

# A controller acts on lowered replicas within this long.
REACTS_WITHIN = timedelta(seconds=15)
# A provider reports the end of an instance within this long.
REPORTED_WITHIN = timedelta(minutes=5)
# Machines go this soon after a pool that vanishes at once. One that stays longer was orphaned on purpose.
COLLECTED_WITHIN = timedelta(minutes=2)

_CERTAIN = (GoneBecause.REMEDIATION, GoneBecause.POOL_DELETED)
_NOT_OF_THE_POOL = (GoneBecause.UNKNOWN, GoneBecause.DELETED, GoneBecause.INSTANCE_LOST)
_BY_THE_OWNER = (GoneBecause.ROLLOUT, GoneBecause.SCALE_DOWN)


def explain(
    life: FollowedMachine,
    pool: FollowedPool | None,
    records: PoolRecords | None,
    staying: Sequence[FollowedMachine],
    when: ObservedTime,
    leaving: Sequence[FollowedMachine] = (),
) -> None:
    """Gives a leaving machine its best reason so far. After `SKEW` that is final."""
    assert life.noticed_at
    if life.gone_because and (when.since or when.at - life.noticed_at > SKEW):
        life.decided = True
        return
    reason = _stated_reason(life, records)
    if reason is None and (life.gone_because in _BY_THE_OWNER or _was_replaced(life, [*staying, *leaving])):
        return
    if reason is None and life.witnessed:
        reason = _inferred(life, pool, records, staying, when)
    life.gone_because = (reason or GoneBecause.UNKNOWN).value
    life.decided = reason in _CERTAIN or not life.witnessed
    life.by = ""
    if pool and reason is GoneBecause.SCALE_DOWN:
        pool.to_remove, life.by = pool.to_remove - 1, pool.lowered_by


def reconsider(life: FollowedMachine, pool: FollowedPool | None, records: PoolRecords | None) -> None:
    """A provider deletes a Machine first, and shows a little later that the cloud had ended its instance."""
    if (
        life.gone_because in _NOT_OF_THE_POOL
        and pool
        and records
        and _taken_by_a_rollout(life, pool, records)
    ):
        life.gone_because, life.decided = GoneBecause.ROLLOUT.value, True


def _taken_by_a_rollout(life: FollowedMachine, pool: FollowedPool, records: PoolRecords) -> bool:
    began, noticed = pool.rolling_since, life.noticed_at
    if not (records.infra_pool and life.witnessed and began and noticed) or began > noticed + SKEW:
        return False
    other_cause = life.down_at or life.failing_check or life.in_scale_down or pool.to_remove
    if other_cause or not _is_outdated(life, pool, records):
        return False
    # The dashboard's own rollout deletes Machines whose instances are still running.
    if replace_before(records):
        return not life.instance_down
    return not life.uid or life.instance_down or life.provider_id not in records.infra_pool.provider_ids


def _was_replaced(life: FollowedMachine, machines: Sequence[FollowedMachine]) -> bool:
    """Its MachineSet has replaced it, so a later scale-down, even of the replacement, did not delete it."""
    others = (each for each in machines if each is not life)
    siblings = (each for each in others if each.machine_set and each.machine_set == life.machine_set)
    return life.gone_because == GoneBecause.DELETED and any(not _came_first(each, life) for each in siblings)


def _stated_reason(life: FollowedMachine, records: PoolRecords | None) -> GoneBecause | None:
    """The reason that the objects state themselves, which holds even after a gap in our data."""
    if life.remediated:
        return GoneBecause.REMEDIATION
    began = life.leaving_at or life.gone_after or life.gone_at
    owners = (records.pool, records.cluster) if records else ()
    if began and any(each and each.meta.deleted and each.meta.deleted <= began for each in owners):
        return GoneBecause.POOL_DELETED
    if (
        began
        and life.pool_deleted_at
        and (not life.leaving_at or began - life.pool_deleted_at < COLLECTED_WITHIN)
    ):
        # A pool that vanishes is dated by when we saw it go, so compare that with when we saw this.
        seen = max(began, life.noticed_at) if life.witnessed and life.noticed_at else began
        return GoneBecause.POOL_DELETED if life.pool_deleted_at <= seen + SKEW else None
    return None


def _inferred(
    life: FollowedMachine,
    pool: FollowedPool | None,
    records: PoolRecords | None,
    staying: Sequence[FollowedMachine],
    when: ObservedTime,
) -> GoneBecause | None:
    if life.unowned:
        return _deleted(life)
    if (
        pool is None
        or records is None
        or records.pool.desired is None
        or records.pool.type is PoolType.MACHINES
    ):
        return None
    wanted, others = records.pool.desired, [each for each in staying if _came_first(each, life)]
    if life.machine_set:
        machine_set = next((each for each in records.machine_sets if each.name == life.machine_set), None)
        if machine_set is None or machine_set.deleting:
            return None
        wanted, others = (
            machine_set.desired,
            [each for each in others if each.machine_set == life.machine_set],
        )
    if len(others) >= wanted:
        return _surplus_reason(life, pool, records, staying, when)
    if pool.to_remove:
        return None
    if records.pool.type is PoolType.MACHINE_POOL:
        return _taken_from_a_cloud_pool(life, pool, records)
    # A control plane that may not surge deletes an old machine first, just as a person would.
    no_surge = records.pool.type is PoolType.CONTROL_PLANE and records.pool.strategy.max_surge in (0, "0")
    return None if no_surge and life.outdated else _deleted(life)


def _surplus_reason(
    life: FollowedMachine,
    pool: FollowedPool,
    records: PoolRecords,
    staying: Sequence[FollowedMachine],
    when: ObservedTime,
) -> GoneBecause | None:
    """Its owner wanted fewer machines than it had."""
    outdated, late = _is_outdated(life, pool, records), when.at != life.noticed_at
    if pool.to_remove and pool.lowered_at:
        life.in_scale_down = True
        # Where the cloud sets the replicas, they follow a lost instance down too.
        if _cloud_sets_replicas(records) and life.noticed_at and pool.lowered_at >= life.noticed_at:
            return None
        # A cloud's rollout ends an old instance before any new one has come.
        refreshing = records.infra_pool is not None and pool.rolling_since is not None
        rolling = outdated and (refreshing or any(not _is_outdated(each, pool, records) for each in staying))
        return None if rolling and when.at - pool.lowered_at > REACTS_WITHIN else GoneBecause.SCALE_DOWN
    if records.pool.strategy.type == "OnDelete":
        return _deleted(life) if outdated else None
    # A rollout also shrinks its old set in answer to someone's deletion, so the order matters.
    replacing = pool.rolling_since is not None or records.pool.type is not PoolType.MACHINE_POOL
    return GoneBecause.ROLLOUT if outdated and replacing and not late else None


def _taken_from_a_cloud_pool(
    life: FollowedMachine, pool: FollowedPool, records: PoolRecords
) -> GoneBecause | None:
    if _taken_by_a_rollout(life, pool, records):
        return GoneBecause.ROLLOUT
    # Clouds' autoscalers tell us late.
    if (pool.rolling_since and _is_outdated(life, pool, records)) or _cloud_sets_replicas(records):
        return None
    # The cloud may have acted on a scale-down that was taken back before its provider reported that.
    if pool.raised_again_at and life.noticed_at and life.noticed_at - pool.raised_again_at < REPORTED_WITHIN:
        return None
    if not life.uid:
        return None if life.cordoned else GoneBecause.INSTANCE_LOST
    listed = (records.infra_pool or records.pool).provider_ids
    if life.instance_down or (life.provider_id and life.provider_id not in listed):
        # A deleted Machine's instance leaves the list too, but only after its drain.
        first = life.instance_down or not life.gone_because
        return GoneBecause.INSTANCE_LOST if first else GoneBecause(life.gone_because)
    return None if life.down_at else _deleted(life)


def _deleted(life: FollowedMachine) -> GoneBecause | None:
    """A remediation that we did not see, such as an external one, also deletes a failing machine."""
    return None if life.failing_check else GoneBecause.DELETED


def _came_first(other: FollowedMachine, life: FollowedMachine) -> bool:
    """A replacement is made at once, and must not make the machine that it replaces look like a surplus."""
    if other.created_at and life.leaving_at and other.created_at < life.leaving_at:
        return True
    return life.noticed_at is not None and other.first_seen < life.noticed_at


def _is_outdated(life: FollowedMachine, pool: FollowedPool, records: PoolRecords) -> bool:
    if life.outdated or records.pool.type is not PoolType.MACHINE_POOL:
        return life.outdated
    return pool.rolling_since is not None and life.first_seen < pool.rolling_since


def _cloud_sets_replicas(records: PoolRecords) -> bool:
    infra = records.infra_pool
    return records.pool.replicas_managed_by is not None or (infra is not None and infra.cloud_autoscales)

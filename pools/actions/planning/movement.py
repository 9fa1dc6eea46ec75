"""Whether a change is still being worked on, which earns it more time than its deadline gives."""

from datetime import datetime, timedelta

from pools.actions.planning.plan import Plan
from pools.actions.planning.situation import PoolSituation
from pools.status.progress.progress import RolloutState
from pools.status.state.conditions import complaint_of
from pools.status.state.movement import activities, at_work
from pools.status.state.pauses import pauses
from pools.status.state.thresholds import latest, thresholds

# A provider that never clears its condition must not keep an action open for ever.
LONGEST_ACTIVITY = timedelta(days=1)


def provider_has_begun(plan: Plan, situation: PoolSituation) -> bool:
    """Whether the provider of a pool without Machines says that it is at work, or has since tried."""
    records, pool = situation.records, situation.pool
    if records.has_machines:
        return False
    # Some hosted control planes have no condition at all, and only stop being ready.
    if at_work(records) or (pool.hosted and not (pool.conditions or pool.provisioned)):
        return True
    holder = pool if pool.hosted else records.infra_pool
    reports = filter(None, (complaint_of(holder), *(each for _, each in activities(records))))
    return any(each.since and each.since >= plan.at for each in reports)


def provider_is_working(plan: Plan, situation: PoolSituation) -> bool:
    """A condition is only as fresh as its controller, so one that is stopped or paused proves nothing."""
    records = situation.records
    if records.has_machines or records.stopped_controllers or pauses(records):
        return False
    return any(
        situation.now - max(plan.at, each.since or plan.at) < LONGEST_ACTIVITY for _, each in at_work(records)
    )


def last_moved(situation: PoolSituation) -> datetime | None:
    """When a machine last came, went or was updated in place, or the pool last got a version."""
    records = situation.records
    times = [each.time for each in records.pool.writers if "version" in each.fields]
    times += [each.since for _, each in activities(records)]
    for machine in records.machines:
        times.append(machine.meta.deleted or machine.meta.created)
        times += [each.since for each in map(machine.condition, ("UpToDate", "Updating")) if each]
    if not records.has_machines and records.pool.provider_ids:
        times.append(records.pool.written)
    return latest(*times)


def is_moving(plan: Plan, situation: PoolSituation) -> bool:
    """A large pool takes longer than any fixed deadline, and is not failing for as long as it moves."""
    records = situation.records
    if not (records.has_machines or records.pool.provider_ids):
        return False
    quiet = situation.clock.lasted(latest(plan.at, last_moved(situation)), thresholds().rollout)
    return situation.progress.state is RolloutState.ROLLING and not quiet

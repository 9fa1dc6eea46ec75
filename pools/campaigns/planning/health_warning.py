"""What a campaign must have accepted before it changes a pool that is not known to be well."""

from pools.actions.planning.plan import Guard
from pools.campaigns.states import UNHEALTHY, UNVERIFIED
from pools.status.health.findings import Health
from pools.status.summary import PoolSummary


def health_warning(pool: PoolSummary) -> Guard | None:
    if pool.health is Health.UNVERIFIED:
        return Guard(UNVERIFIED, "warn", f"{pool.name} is unverified. {pool.reason}.")
    if pool.needs_attention:
        return Guard(UNHEALTHY, "warn", f"{pool.name} is {pool.health} already. {pool.reason}.")
    return None

"""Guards for a controller that is down, and for a webhook that fails."""

from collections.abc import Iterable

from pools.actions.planning.action import Effect
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.concern import Concern
from pools.actions.planning.situation import ClusterSituation, PoolSituation, Situation
from pools.status.state.controllers import REPAIR_WEBHOOK, how_to_revive, is_down
from topology.records import Controller


def core_down(situation: PoolSituation, _: Effect) -> Concern | None:
    found = (each for each in situation.records.stopped_controllers if each.is_core)
    return _down(found, "Nothing would act on this change until it is back.")


def provider_down(situation: PoolSituation, _: Effect) -> Concern | None:
    found = (each for each in situation.records.stopped_controllers if not each.is_core)
    return _down(found, "Until it is back, a machine may be drained, but none can be removed or added.")


def any_down(situation: Situation) -> Concern | None:
    """For an action that is outside the table."""
    pools = situation.pools if isinstance(situation, ClusterSituation) else [situation]
    found = {
        each.ref: each
        for pool in pools
        if isinstance(pool, PoolSituation)
        for each in pool.records.stopped_controllers
    }
    return _down(found.values(), "This may have no effect until it is back.")


def webhook_failing(situation: PoolSituation, _: Effect) -> Concern | None:
    failing = next((each for each in situation.records.unseen if each.webhook), None)
    return Concern(Code.WEBHOOK_FAILING, failing.message, REPAIR_WEBHOOK) if failing else None


def _down(controllers: Iterable[Controller], effect: str) -> Concern | None:
    found = list(controllers)
    if not found:
        return None
    causes = " ".join(f"{is_down(each)} {each.reason}" for each in found)
    return Concern(Code.CONTROLLER_DOWN, f"{causes} {effect}", how_to_revive(found[0]))

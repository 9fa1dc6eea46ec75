"""Which actions make sense for machines that no MachineDeployment, MachinePool or control plane owns."""

from typing import Any

from pools.actions.planning.action import ActionType
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.concern import Concern
from pools.actions.planning.situation import PoolSituation, Situation
from topology.records import PoolType


def out_of_place(action: ActionType[Any], situation: Situation) -> Concern | None:
    """Why this sort of pool can never take the action. Such an action gets no button."""
    if not isinstance(situation, PoolSituation):
        return None
    pool = situation.pool
    if pool.type is PoolType.MACHINES and action.needs_pool:
        return nothing_manages(pool.name)
    if pool.type is PoolType.MACHINE_SET and action.effect(situation).whole_pool:
        message = f"{pool.name} is a MachineSet, which replaces no machine when its template changes."
        return Concern(Code.UNSUPPORTED, message, "Change its template, then replace its machines.")
    return None


def nothing_manages(name: str) -> Concern:
    message = (
        f"{name} has no owner that the dashboard can work with. Nothing is known to replace a machine or "
        "read a mark on it, and it may be a member of etcd or of the control plane."
    )
    return Concern(Code.NO_POOL, message, "Use the tool that made it, or look into it with kubectl.")

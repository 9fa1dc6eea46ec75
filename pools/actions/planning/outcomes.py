"""Finds out how an action has turned out so far."""

from pools.actions.planning.fresh_reads import Reader
from pools.actions.planning.load_situation import (
    Undecidable,
    look_at_cluster,
    look_at_machine,
    look_at_pool,
    pool_named,
)
from pools.actions.planning.plan import ActionOutcome, Plan, TargetNotFound
from pools.actions.planning.request import action_for
from pools.actions.planning.situation import AnySituation, ClusterSituation, MachineSituation, Situation
from topology.kube.client import Client
from topology.providers import Profiles


def verify(client: Client, plan: Plan, *, profiles: Profiles, overdue: bool) -> ActionOutcome:
    """Reads afresh. Once overdue, only a rollout that is still moving is left as verifying."""
    request, action = plan.request, action_for(plan.request)
    reader, base = Reader(client, request.namespace, profiles), Situation(now=client.server_time())
    try:
        if not action.needs_pool:
            # A Machine can outlast its pool.
            return judge(plan, look_at_machine(reader, request.names[0], base), overdue=overdue)
        if plan.pool is None:
            situation = look_at_cluster(reader, plan.cluster, base, with_pools=action.reads_pools)
            return judge(plan, situation, overdue=overdue)
        pool = pool_named(reader, plan.pool.kind, plan.pool.name)
        return judge(plan, look_at_pool(reader, pool, base), overdue=overdue)
    except TargetNotFound:
        return action.when_gone(plan)
    except Undecidable as error:
        return ActionOutcome("failed" if overdue else "verifying", str(error))


def judge(plan: Plan, situation: AnySituation, *, overdue: bool) -> ActionOutcome:
    if not isinstance(situation, MachineSituation):
        subject = situation.cluster if isinstance(situation, ClusterSituation) else situation.pool
        if subject.uid != plan.uids[0]:
            return action_for(plan.request).when_gone(plan)
    return action_for(plan.request).judge(plan, situation, overdue)

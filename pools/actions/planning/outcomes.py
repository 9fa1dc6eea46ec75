"""Finds out how an action has turned out so far."""

from pools.actions.planning.fresh_reads import Reader
from pools.actions.planning.load_situation import Undecidable, look, look_at_cluster, look_at_machine
from pools.actions.planning.plan import ActionOutcome, Plan, Request, TargetNotFound
from pools.actions.planning.request import action_for
from pools.actions.planning.situation import AnySituation, ClusterSituation, MachineSituation, Situation
from topology.kube.client import Client
from topology.providers import Profiles


def verify(client: Client, plan: Plan, *, profiles: Profiles, overdue: bool) -> ActionOutcome:
    """Reads afresh. Once overdue, only a rollout that is still moving is left as verifying."""
    request = plan.request
    reader, base = Reader(client, request.namespace, profiles), Situation(now=client.server_time())
    try:
        if request.action == "skip-drain":
            # A Machine can outlast its pool.
            return judge(plan, look_at_machine(reader, request.names[0], base), overdue=overdue)
        if plan.pool is None:
            situation = look_at_cluster(reader, plan.cluster, base, with_pools=request.action == "upgrade")
            return judge(plan, situation, overdue=overdue)
        of_pool = Request("scale", request.management, request.namespace, plan.pool.kind, (plan.pool.name,))
        return judge(plan, look(reader, of_pool, base), overdue=overdue)
    except TargetNotFound:
        return _gone(plan)
    except Undecidable as error:
        return ActionOutcome("failed" if overdue else "verifying", str(error))


def judge(plan: Plan, situation: AnySituation, *, overdue: bool) -> ActionOutcome:
    if not isinstance(situation, MachineSituation):
        subject = situation.cluster if isinstance(situation, ClusterSituation) else situation.pool
        if subject.uid != plan.uids[0]:
            return _gone(plan)
    return action_for(plan.request).judge(plan, situation, overdue)


def _gone(plan: Plan) -> ActionOutcome:
    if plan.request.action == "skip-drain":
        return ActionOutcome("succeeded", f"{plan.target_name} has gone.")
    name = plan.pool.name if plan.pool else plan.cluster
    return ActionOutcome("diverged", f"{name} was deleted in the meantime.")

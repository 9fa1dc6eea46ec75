"""The steps that give one cluster's pools new bounds."""

from collections.abc import Sequence
from datetime import datetime

from pools.actions.planning.actions import set_bounds
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.plan import Request
from pools.actions.planning.situation import PoolSituation
from pools.actions.returns import waiting_returns
from pools.campaigns.new_values import NewBounds
from pools.campaigns.planning.drafts import StepDraft, WaveChooser
from pools.campaigns.states import NO_BOUNDS, NO_CHANGE
from pools.campaigns.values import as_texts
from pools.status.state.replica_owners import bounds_of
from topology.graph.joined import PoolRecords
from topology.records import PoolType

NO_RETURN_IN_GIT = "GitOps applies it, so the dashboard could not bring the old bounds back."


def bounds_steps(
    management: str, pools: Sequence[PoolRecords], bounds: NewBounds, waves: WaveChooser, now: datetime
) -> list[StepDraft]:
    return [_of_pool(management, wave, each, bounds, now) for each in pools if (wave := waves.of_pool(each))]


def _of_pool(management: str, wave: int, records: PoolRecords, bounds: NewBounds, now: datetime) -> StepDraft:
    step = StepDraft(wave=wave, verb="set-bounds", target=records.pool, pools=[records], params=bounds.params)
    if records.pool.type is PoolType.CONTROL_PLANE:
        return step.skip(NO_BOUNDS, "A control plane has no bounds.")
    if not (present := bounds_of(records)):
        instead = "To give it some, use Set bounds on its own page."
        return step.skip(NO_BOUNDS, "It has no bounds, and new ones could hand it to an autoscaler.", instead)
    step.before = as_texts({name: getattr(present, name) for name in ("min", "max") if name in step.params})
    step.check(set_bounds.ACTION, PoolSituation(now=now, params=step.params, records=records))
    namespace, kind, name = records.key
    is_same = step.skipped and step.skipped.code == NO_CHANGE
    # The same bounds may still move or cancel a return, which only the step's checks can tell.
    if is_same and waiting_returns(Request(step.verb, management, namespace, kind, (name,))):
        step.guards = [each for each in step.guards if each.code != NO_CHANGE]
    if step.gitops and bounds.until and not step.skipped:
        step.skip(Code.GITOPS, NO_RETURN_IN_GIT, "Leave out until, and commit the return yourself.")
    return step

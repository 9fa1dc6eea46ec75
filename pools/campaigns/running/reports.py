"""How a step that is under way is getting on, by its action."""

from collections.abc import Sequence

from pools.actions.models import Action, ActionState
from pools.actions.planning.guards.codes import Code
from pools.campaigns import state_changes
from pools.campaigns.models import CampaignStep
from pools.campaigns.running.fleet_checks import RECREATED, FleetChecks
from pools.campaigns.running.next_moves import Objection, StepChange
from pools.campaigns.states import COMMIT, COMMIT_HELD, DELETED, StepState

MOST_ATTEMPTS = 3


def report_of(
    step: CampaignStep, fleet: FleetChecks | None, objections: Sequence[Objection]
) -> StepChange | None:
    """Needs the campaign's lease. A step that is still `starting` was then left by a worker that died."""
    action = step.action
    if action is None:
        return StepChange(StepState.PENDING)
    if action.confirmed_at is None:
        state_changes.withdraw_unconfirmed(step.campaign)
        action.refresh_from_db()
    if action.state == ActionState.SUCCEEDED:
        # Success comes from fresh reads, but harm to the cluster shows in the mirror, which must catch up.
        is_early = fleet and fleet.is_behind(step, action.finished_at)
        return StepChange(StepState.RUNNING if is_early else StepState.SUCCEEDED, "", action.outcome)
    if gone := _gone_once_resumed(step, objections):
        return StepChange(StepState.SKIPPED, gone.code, gone.message)
    if action.state == ActionState.AWAITING_COMMIT:
        return None if step.arrived_at else _awaiting(action, objections)
    if action.is_open and action.state != ActionState.HALTED:
        return StepChange(StepState.RUNNING, "", action.outcome)
    untouched = action.written_at is None and not action.steps.exclude(status="skipped").exists()
    if untouched and step.attempts < MOST_ATTEMPTS:
        return StepChange(StepState.PENDING, "retry", action.outcome)
    return StepChange(StepState.FAILED, action.state, action.outcome)


def _awaiting(action: Action, objections: Sequence[Objection]) -> StepChange:
    """The mirror shows a freeze sooner than the action's next check does."""
    if frozen := next((each for each in objections if each.code == Code.FROZEN), None):
        return StepChange(StepState.AWAITING_COMMIT, frozen.code, frozen.message)
    if action.commit_hold:
        return StepChange(StepState.AWAITING_COMMIT, COMMIT_HELD, action.commit_hold)
    return StepChange(StepState.AWAITING_COMMIT, COMMIT, "Its change is due in Git.")


def _gone_once_resumed(step: CampaignStep, objections: Sequence[Objection]) -> Objection | None:
    """A step that is only watched again would otherwise fail again, at each resume."""
    resumed = step.campaign.cleared_at
    was_resumed = step.sets_values and step.arrived_at and resumed and step.arrived_at < resumed
    if not was_resumed or any(each.calls_for == "doubt" for each in objections):
        return None
    return next((each for each in objections if each.code in (DELETED, RECREATED.code)), None)

"""Whether a change that awaits its commit is due. Pages, the API and the exports all ask here.

A commit starts a rollout, so none is asked for while no other step could start. The answer is worked out
when it is read, so that a pause, or the end of a window, counts at once.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from pools.actions.commits import why_not_due
from pools.actions.models import Action, ActionState
from pools.actions.planning.guards.codes import Code
from pools.campaigns.models import CampaignStep
from pools.campaigns.running.next_moves import why_closed
from pools.campaigns.states import ADVANCING, COMMIT_HELD, IN_DOUBT, NOT_BEFORE, CampaignState, StepState
from pools.status.wording import moment


class CommitHold(NamedTuple):
    code: str
    message: str  # names no other step, since its reader may not see that one


def hold_of_step(step: CampaignStep, now: datetime) -> CommitHold | None:
    """None if its change is to be committed now."""
    campaign, action = step.campaign, step.action
    if campaign.state not in (CampaignState.PLANNED, *ADVANCING):
        return CommitHold(campaign.state, f"Its campaign is {campaign.state}.")
    if start := campaign.starts_at(now):
        return CommitHold(NOT_BEFORE, f"No step starts before {moment(start)}.")
    unapproved = {gate.wave for gate in campaign.gates.all() if gate.approved_at is None}
    if closed := why_closed(campaign.waves, unapproved, step.wave, now):
        return CommitHold(closed.code, closed.cause)
    if action is None or step.state not in (StepState.STARTING, StepState.AWAITING_COMMIT):
        return CommitHold("next", "It is not its turn.")
    if action.state != ActionState.AWAITING_COMMIT:
        return CommitHold("next", action.outcome)
    if step.code == Code.FROZEN:
        return CommitHold(step.code, step.message)
    if message := why_not_due(action, now):
        return CommitHold(COMMIT_HELD, message)
    if campaign.state == CampaignState.WAITING and campaign.code in IN_DOUBT:
        return CommitHold(campaign.code, "The health of a pool that its campaign changes is in doubt.")
    return None


def holds_of_actions(actions: Sequence[Action], now: datetime) -> dict[Action, str]:
    """For each, why its change must not be committed now, or "" if it is due."""
    holds = {action: why_not_due(action, now) for action in actions}
    of_campaigns = {each.pk: each for each in actions if each.campaign}
    steps = CampaignStep.objects.filter(action__in=of_campaigns).defer("machines", "to_commit")
    for step in steps.prefetch_related("campaign__gates"):
        assert step.action_id
        step.action = action = of_campaigns[step.action_id]
        holds[action] = hold.message if (hold := hold_of_step(step, now)) else ""
    return holds

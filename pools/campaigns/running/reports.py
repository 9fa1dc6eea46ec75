"""How a step that is under way is getting on: by its action, or by the commit that it asked for."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec
from django.conf import settings

from pools.actions.authorization import client_as
from pools.actions.models import Action, ActionState
from pools.actions.planning import outcome_checks, outcomes
from pools.actions.planning.plan import Plan
from pools.actions.planning.situation import Situation
from pools.campaigns import journal
from pools.campaigns.models import CampaignStep
from pools.campaigns.running.next_moves import Sign, StepChange
from pools.campaigns.states import NO_CHANGE, StepState
from pools.connections import profiles
from topology.kube.errors import KubeError

MOST_ATTEMPTS = 3
COMMIT_CHECK_EVERY = timedelta(seconds=5)


def report_of(step: CampaignStep, signs: Sequence[Sign], now: datetime) -> StepChange | None:
    """Call it while holding the campaign's claim, so that a step that is starting has no live starter."""
    if step.action_id:
        return _of_action(step, Action.objects.defer("preview").get(pk=step.action_id))
    if step.state == StepState.STARTING:
        return StepChange(StepState.PENDING)
    return _of_commit(step, signs, now)


def _of_action(step: CampaignStep, action: Action) -> StepChange:
    if action.confirmed_at is None:
        journal.withdraw_unconfirmed(step.campaign)
        action.refresh_from_db()
    if action.state == ActionState.SUCCEEDED:
        return StepChange(StepState.SUCCEEDED, "", action.outcome)
    if action.is_open and action.state != ActionState.HALTED:
        return StepChange(StepState.RUNNING, "", action.outcome)
    untouched = action.written_at is None and not action.steps.exclude(status="skipped").exists()
    if untouched and step.attempts < MOST_ATTEMPTS:
        return StepChange(StepState.PENDING, "retry", action.outcome)
    return StepChange(StepState.FAILED, action.state, action.outcome)


def _of_commit(step: CampaignStep, signs: Sequence[Sign], now: datetime) -> StepChange | None:
    if step.state == StepState.AWAITING_COMMIT:
        for sign in signs:
            if sign.code == "changed" or (sign.calls_for == "skip" and sign.code != NO_CHANGE):
                state = StepState.HELD if sign.calls_for == "hold" else StepState.SKIPPED
                return StepChange(state, sign.code, sign.message)
    if step.not_before and now < step.not_before:
        return None
    journal.update(step, not_before=now + COMMIT_CHECK_EVERY)
    plan = msgspec.json.decode(step.commit_plan, type=Plan)
    try:
        client = client_as(step.management, ())
        if step.arrived_at is None:
            refs = (write.ref for write in plan.writes)
            raw = {
                ref: client.get(client.resource(ref.group, ref.kind), ref.namespace, ref.name) for ref in refs
            }
            if outcome_checks.overwritten(plan, Situation(now=now, raw=raw)):
                return None
            journal.update(step, arrived_at=now)
        overdue = now - (step.arrived_at or now) > timedelta(seconds=settings.ACTION_DEADLINE)
        outcome = outcomes.verify(client, plan, profiles=profiles(), overdue=overdue)
    except KubeError:
        return None
    if outcome.state == "verifying":
        return StepChange(StepState.RUNNING, "", outcome.message)
    if outcome.state == "succeeded":
        return StepChange(StepState.SUCCEEDED, "", outcome.message)
    return StepChange(StepState.FAILED, outcome.state, outcome.message)

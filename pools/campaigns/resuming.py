"""Ends a pause or a halt, for each of the controls that can."""

import contextlib
from collections.abc import Collection

from django.utils import timezone
from redis import RedisError

from pools.access.principal import Principal
from pools.actions.execution.pool_rollout.controls import control_rollout
from pools.actions.execution.verify import watch_again
from pools.actions.models import Action, ActionState
from pools.actions.previews import signature
from pools.campaigns import notifications, state_changes
from pools.campaigns.control_checks import steps_of, with_reason
from pools.campaigns.models import Campaign
from pools.campaigns.running.fleet_checks import FleetChecks
from pools.campaigns.running.rollbacks import find_rollback, note_arrivals
from pools.campaigns.states import NEEDS_A_PERSON, CampaignState, StepState


def read_fleet() -> FleetChecks | None:
    """None without Redis. The controls must work all the same."""
    with contextlib.suppress(RedisError):
        return FleetChecks(timezone.now())
    return None


def unnoticed_rollbacks(campaign: Campaign, fleet: FleetChecks | None) -> dict[int, str]:
    """Of the steps that it has halted on, since a person can roll back and click before the next pass.

    This may read from a cluster, so call it before taking the lock.
    """
    if fleet is None:
        return {}
    steps = [
        step
        for step in steps_of(campaign)
        if step.state in NEEDS_A_PERSON or step.number == campaign.cause_step
    ]
    note_arrivals(steps)
    found = {step.number: find_rollback(step, fleet) for step in steps}
    return {number: each.message for number, each in found.items() if each and each.calls_for == "undo"}


def record_rollbacks(campaign: Campaign, found: dict[int, str]) -> None:
    for step in campaign.steps.filter(number__in=found, arrived_at__isnull=False):
        if step.state != StepState.ROLLED_BACK:
            state_changes.roll_back(step, found[step.number])


def resume(
    principal: Principal,
    campaign: Campaign,
    reason: str,
    accepted: Collection[str],
    fleet: FleetChecks | None,
) -> None:
    """Ending a halt accepts the present findings. Without `fleet`, only the earlier ones stay accepted."""
    steps, by = steps_of(campaign), signature(principal)
    state_changes.update(campaign, sponsor=by, sponsor_id=principal.id)
    if campaign.state == CampaignState.HALTED:
        notifications.resolve_halt(campaign)
        state_changes.update(campaign, cleared_at=timezone.now(), soak_until=None)
        for step in steps:
            if fleet and step.started_at:
                state_changes.update(step, known_findings=fleet.known_findings(step))
    stopped = Action.objects.filter(
        campaign=str(campaign.id), state__in=[ActionState.PAUSED, ActionState.HALTED]
    )
    resumed = set()
    for action in stopped:
        control_rollout(principal, action, "resume", reason)
        resumed.add(action.pk)
    for step in steps:
        if step.state in NEEDS_A_PERSON:
            state_changes.update(step, attempts=0, not_before=None)
            # Values that are written prove nothing, so that step is watched until they have had an effect.
            if step.action and step.state == StepState.FAILED and step.has_written_values:
                watch_again(step.action, by)
                resumed.add(step.action.pk)
            goes_on = step.action_id in resumed
            state_changes.move_step(step, StepState.RUNNING if goes_on else StepState.PENDING)
    state_changes.update(
        campaign,
        state=CampaignState.WAITING,
        code="worker",
        cause=state_changes.FOR_A_WORKER,
        cause_step=None,
    )
    also = f" Accepted: {', '.join(accepted)}." if accepted else ""
    state_changes.note(campaign, "resumed", with_reason(f"Resumed.{also}", reason), by)

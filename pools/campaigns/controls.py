"""What people do to a campaign. These need only SQL, so they work during any other outage."""

from collections.abc import Collection, Iterable

from django.db import IntegrityError
from django.utils import timezone

from pools.access.approvals import TOKEN_MAY_NOT_APPROVE, same_person
from pools.access.principal import Principal
from pools.access.roles import Role
from pools.actions.execution.pool_rollout.controls import control_rollout
from pools.actions.models import ROLLING_STATES, Action
from pools.actions.previews import signature
from pools.campaigns import consent, state_changes
from pools.campaigns.control_checks import (
    changing,
    holds_role,
    holds_role_on,
    require_reason,
    require_role,
    require_runnable,
    steps_of,
    with_reason,
)
from pools.campaigns.models import Campaign, CampaignStep
from pools.campaigns.resuming import read_fleet, record_rollbacks, resume, unnoticed_rollbacks
from pools.campaigns.schedules.controls import set_up_schedule
from pools.campaigns.schedules.runs import omissions_among
from pools.campaigns.states import (
    ADVANCING,
    NOT_CHECKED,
    NOTHING_TO_DO,
    OVER,
    SOME_SKIPPED,
    STOPPED,
    UNDER_WAY,
    UNFINISHED,
    CampaignState,
    StepState,
)
from pools.fleet.errors import AnswerError, ConflictError, ForbiddenError

CHANGED_SINCE = "The campaign has changed since you read it. Read it again first."
_STEPS_CHANGED = "The checks have since skipped steps. Read it again, and confirm without not-checked."


def confirm_campaign(
    principal: Principal, campaign: Campaign, reason: str, name: str, acknowledged: Collection[str]
) -> None:
    if principal.id != campaign.author_id:
        raise ForbiddenError(f"Only {campaign.author}, who made this plan, can confirm it.", "not_author")
    if campaign.confirmed_at:
        raise ConflictError("This plan has been confirmed already, and runs only once.", "already_confirmed")
    steps = steps_of(campaign)
    require_role(principal, campaign.role, steps)
    require_runnable(campaign)
    if blocks := [guard.message for guard in campaign.guards if guard.level == "block"]:
        raise ConflictError(" ".join(blocks), "blocked")
    if timezone.now() >= campaign.expires_at:
        raise ConflictError("This preview is over 30 minutes old, so it has expired.", "expired")
    require_reason(reason)
    if " ".join(name.split()) != campaign.name:
        raise AnswerError(f"To confirm, type the name {campaign.name} exactly.", "name_mismatch")
    try:
        with changing(campaign, [CampaignState.PLANNED]):
            if NOT_CHECKED in acknowledged and campaign.steps.filter(left_out=True, checked=True).exists():
                raise ConflictError(_STEPS_CHANGED, "changed")
            steps = steps_of(campaign)  # They may have changed before the lock was taken.
            consent.accept(campaign, steps, acknowledged)
            state_changes.begin(campaign, steps, reason)
            state_changes.note(campaign, "confirmed", with_reason("Confirmed.", reason), campaign.author)
            if campaign.intent.repeat:
                _set_up_later_runs(principal, campaign)
    except IntegrityError:
        message = "Another campaign now holds one of these pools. Plan this one again."
        raise ConflictError(message, "busy") from None


def _set_up_later_runs(principal: Principal, campaign: Campaign) -> None:
    """A first run with no step ends here, unannounced, since its author is looking at it."""
    steps = list(campaign.steps.defer("machines"))
    set_up_schedule(principal, campaign, steps)
    if all(step.left_out for step in steps):
        code = SOME_SKIPPED if omissions_among(steps) else NOTHING_TO_DO
        cause = "This run had no step. Its schedule is set up."
        state_changes.update(campaign, state=CampaignState.SUCCEEDED, code=code, cause=cause)
        state_changes.update(campaign, finished_at=timezone.now(), due=None)


def pause_campaign(principal: Principal, campaign: Campaign, reason: str) -> None:
    """Whoever is on call for any of its clusters may pause it, and needs no reason."""
    if not may_pause(principal, steps_of(campaign)):
        raise ForbiddenError("This needs the on-call role for one of the campaign's clusters.")
    require_reason(reason, optional=True)
    with changing(campaign, ADVANCING):
        state_changes.withdraw_unconfirmed(campaign)
        by = signature(principal)
        state_changes.move(
            campaign, CampaignState.PAUSED, "paused", with_reason(f"Paused by {by}.", reason), by=by
        )


def resume_campaign(
    principal: Principal, campaign: Campaign, reason: str, acknowledged: Collection[str]
) -> None:
    """Failed and held steps are tried again, unless they were rolled back. The caller becomes the sponsor."""
    require_role(principal, campaign.role, steps_of(campaign))
    require_runnable(campaign)
    require_reason(reason, optional=True)
    fleet = read_fleet() if campaign.state == CampaignState.HALTED else None
    read, rollbacks = campaign.revision, unnoticed_rollbacks(campaign, fleet)
    with changing(campaign, STOPPED):
        if campaign.revision != read + 1:
            raise ConflictError(CHANGED_SINCE, "changed")
        record_rollbacks(campaign, rollbacks)
        resume(principal, campaign, reason, consent.accept(campaign, steps_of(campaign), acknowledged), fleet)


def cancel_campaign(principal: Principal, campaign: Campaign, reason: str) -> None:
    require_role(principal, campaign.role, steps_of(campaign))
    require_reason(reason, optional=True)
    with changing(campaign, UNFINISHED):
        by = signature(principal)
        state_changes.withdraw_unconfirmed(campaign)
        for action in Action.objects.filter(campaign=str(campaign.id), state__in=ROLLING_STATES):
            control_rollout(principal, action, "cancel", reason)
        campaign.steps.update(still_rolling=False)
        for step in campaign.steps.filter(state__in=UNDER_WAY):
            message = "The campaign no longer follows it. Whatever was written carries on."
            state_changes.move_step(step, StepState.CANCELLED, "", message, by)
        waiting = campaign.steps.filter(state__in=[StepState.PENDING, StepState.HELD])
        waiting.update(state=StepState.CANCELLED, finished_at=timezone.now())
        cause = with_reason(f"Cancelled by {by}.", reason)
        state_changes.move(campaign, CampaignState.CANCELLED, "cancelled", cause, by=by)


def approve_wave(principal: Principal, campaign: Campaign, reason: str, wave: int | None) -> None:
    """Without a number, the next wave that needs it, so that a repeated request approves no further one."""
    require_reason(reason, optional=True)
    with changing(campaign, UNFINISHED):
        gates = campaign.gates.filter(approved_at=None)
        gate = (gates.filter(wave=wave) if wave else gates).first()
        steps = [step for step in steps_of(campaign) if gate is None or step.wave == gate.wave]
        if fault := why_cannot_approve(principal, campaign, steps):
            raise fault
        if gate is None:
            raise ConflictError("No such wave is waiting for approval.", "wrong_state")
        if not wave and (earlier := _approved_and_unfinished(campaign, before=gate.wave)):
            message = (
                f"Wave {earlier} is approved already. To approve wave {gate.wave} ahead, give its number."
            )
            raise ConflictError(message, "wrong_state")
        by = signature(principal)
        gates.filter(pk=gate.pk).update(approved_by=by, approved_at=timezone.now())
        state_changes.note(campaign, "approved", with_reason(f"Wave {gate.wave} is approved.", reason), by)


def may_pause(principal: Principal, steps: Iterable[CampaignStep]) -> bool:
    return any(holds_role_on(principal, Role.ON_CALL, step) for step in steps)


def why_cannot_approve(
    principal: Principal, campaign: Campaign, steps: Iterable[CampaignStep]
) -> ForbiddenError | None:
    if not holds_role(principal, Role.OPERATOR, steps):
        return ForbiddenError("This needs the operator role for every cluster of the wave.")
    # Only the author chose the change. Resuming makes someone its sponsor, and leaves them a second person.
    if same_person(principal.id, campaign.author_id):
        message = f"A second operator must approve: not its author, {campaign.author}, nor a token of theirs."
        return ForbiddenError(message, "own_campaign")
    if not principal.may_approve:
        return ForbiddenError(TOKEN_MAY_NOT_APPROVE, "token_may_not_approve")
    return None


def _approved_and_unfinished(campaign: Campaign, *, before: int) -> int | None:
    approved = campaign.gates.filter(wave__lt=before).values("wave")
    step = campaign.steps.filter(wave__in=approved).exclude(state__in=OVER).last()
    return step.wave if step else None

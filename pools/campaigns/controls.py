"""What people do to a campaign. These need only SQL, so they work during any other outage."""

import contextlib
from collections.abc import Collection, Iterable, Iterator

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import F
from django.utils import timezone
from redis import RedisError

from pools.access.principal import Principal
from pools.access.roles import Role
from pools.actions.authorization import READ_ONLY, missing_role
from pools.actions.execution.confirm import reason_fault
from pools.actions.execution.pool_rollout.controls import control_rollout
from pools.actions.models import ROLLING_STATES, Action, ActionState
from pools.actions.previews import signature
from pools.campaigns import consent, notifications, state_changes
from pools.campaigns.approvals import TOKEN_MAY_NOT_APPROVE, same_person
from pools.campaigns.models import Campaign, CampaignStep, PoolHold
from pools.campaigns.running.fleet_checks import FleetChecks
from pools.campaigns.states import (
    ADVANCING,
    BY_HAND,
    NEEDS_A_PERSON,
    OVER,
    STOPPED,
    UNDER_WAY,
    UNFINISHED,
    CampaignState,
    StepState,
)
from pools.fleet.errors import AnswerError, ConflictError, ForbiddenError

CHANGED_SINCE = "The campaign has changed since you read it. Read it again first."
_FOR_A_WORKER = "It is waiting for a worker."


def confirm_campaign(
    principal: Principal, campaign: Campaign, reason: str, name: str, acknowledged: Collection[str]
) -> None:
    if principal.id != campaign.author_id:
        raise ForbiddenError(f"Only {campaign.author}, who made this plan, can confirm it.", "not_author")
    if campaign.confirmed_at:
        raise ConflictError("This plan has been confirmed already, and runs only once.", "already_confirmed")
    _require_writable()
    steps = _steps(campaign)
    if blocks := [guard.message for guard in campaign.guards if guard.level == "block"]:
        raise ConflictError(" ".join(blocks), "blocked")
    if timezone.now() >= campaign.expires_at:
        raise ConflictError("This preview is over 30 minutes old, so it has expired.", "expired")
    _require_role(principal, campaign.role, steps)
    _require_reason(reason)
    if " ".join(name.split()) != campaign.name:
        raise AnswerError(f"To confirm, type the name {campaign.name} exactly.", "name_mismatch")
    try:
        with _changing(campaign, [CampaignState.PLANNED]):
            steps = _steps(campaign)  # They may have changed before the lock was taken.
            consent.accept(campaign, steps, acknowledged)
            pools = sorted({name for step in steps for name in step.hold_names})
            PoolHold.objects.bulk_create(PoolHold(campaign=campaign, pool=each) for each in pools)
            now = timezone.now()
            state_changes.update(campaign, reason=reason.strip(), confirmed_at=now, due=now)
            state_changes.update(campaign, state=CampaignState.WAITING, code="worker", cause=_FOR_A_WORKER)
            state_changes.note(campaign, "confirmed", _with_reason("Confirmed.", reason), campaign.author)
    except IntegrityError:
        message = "Another campaign now holds one of these pools. Plan this one again."
        raise ConflictError(message, "busy") from None


def pause_campaign(principal: Principal, campaign: Campaign, reason: str) -> None:
    """Whoever is on call for any of its clusters may pause it, and needs no reason."""
    if not may_pause(principal, _steps(campaign)):
        raise ForbiddenError("This needs the on-call role for one of the campaign's clusters.")
    _require_reason(reason, optional=True)
    with _changing(campaign, ADVANCING):
        state_changes.withdraw_unconfirmed(campaign)
        by = signature(principal)
        state_changes.move(
            campaign, CampaignState.PAUSED, "paused", _with_reason(f"Paused by {by}.", reason), by=by
        )


def resume_campaign(
    principal: Principal, campaign: Campaign, reason: str, acknowledged: Collection[str]
) -> None:
    """Failed and held steps are tried again. The caller becomes the sponsor."""
    _require_writable()
    _require_role(principal, campaign.role, _steps(campaign))
    _require_reason(reason, optional=True)
    fleet, read = _fleet_if_halted(campaign), campaign.revision
    with _changing(campaign, STOPPED):
        if campaign.revision != read + 1:
            raise ConflictError(CHANGED_SINCE, "changed")
        _resume(principal, campaign, reason, consent.accept(campaign, _steps(campaign), acknowledged), fleet)


def skip_step(principal: Principal, campaign: Campaign, reason: str, number: int | None) -> None:
    """Without a number, the step that the campaign's cause names. Skipping that one ends a halt.

    A skip can move the cause to another step, which a repeated request must not skip too.
    """
    _require_role(principal, campaign.role, _steps(campaign))
    _require_reason(reason)
    fleet = _fleet_if_halted(campaign)
    with _changing(campaign, UNFINISHED):
        step = campaign.steps.filter(number=number or campaign.cause_step or 0, left_out=False).first()
        if step is None:
            raise AnswerError("Give the number of the step to skip.", "invalid")
        if not number and _last_act(campaign) in ("step-skipped", "step-passed"):
            message = f"A step was skipped before this. To skip step {step.number} too, give its number."
            raise ConflictError(message, "wrong_state")
        is_cause = step.number == campaign.cause_step
        if step.state in OVER and not is_cause:
            raise ConflictError(f"Step {step.number} is already {step.state}.", "wrong_state")
        by = signature(principal)
        state_changes.withdraw_unconfirmed(campaign)
        _cancel_rollouts(principal, Action.objects.filter(pk=step.action_id), reason)
        message = _with_reason(f"Skipped by {by}.", reason)
        if step.state == StepState.SUCCEEDED:
            # The step was carried out, so the campaign only stops watching its pools.
            state_changes.update(step, code=BY_HAND)
            state_changes.note(campaign, "step-passed", f"{step}: {message}", by, step.number)
        else:
            state_changes.move_step(step, StepState.SKIPPED, BY_HAND, message, by)
        if campaign.state != CampaignState.HALTED or not is_cause:
            return
        if other := campaign.steps.filter(state__in=NEEDS_A_PERSON).first():
            state_changes.move(
                campaign,
                CampaignState.HALTED,
                f"step-{other.state}",
                f"{other}: {other.message}",
                other.number,
            )
        else:
            _require_writable()
            _resume(principal, campaign, "", (), fleet)


def cancel_campaign(principal: Principal, campaign: Campaign, reason: str) -> None:
    _require_role(principal, campaign.role, _steps(campaign))
    _require_reason(reason, optional=True)
    with _changing(campaign, UNFINISHED):
        by = signature(principal)
        state_changes.withdraw_unconfirmed(campaign)
        _cancel_rollouts(principal, Action.objects.filter(campaign=str(campaign.id)), reason)
        for step in campaign.steps.filter(state__in=UNDER_WAY):
            message = "The campaign no longer follows it. Whatever was written carries on."
            state_changes.move_step(step, StepState.CANCELLED, "", message, by)
        waiting = campaign.steps.filter(state__in=[StepState.PENDING, StepState.HELD])
        waiting.update(state=StepState.CANCELLED, finished_at=timezone.now())
        cause = _with_reason(f"Cancelled by {by}.", reason)
        state_changes.move(campaign, CampaignState.CANCELLED, "cancelled", cause, by=by)


def approve_wave(principal: Principal, campaign: Campaign, reason: str, wave: int | None) -> None:
    """Without a number, the next wave that needs it, so that a repeated request approves no further one."""
    _require_reason(reason, optional=True)
    with _changing(campaign, UNFINISHED):
        gates = campaign.gates.filter(approved_at=None)
        gate = (gates.filter(wave=wave) if wave else gates).first()
        steps = [step for step in _steps(campaign) if gate is None or step.wave == gate.wave]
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
        state_changes.note(campaign, "approved", _with_reason(f"Wave {gate.wave} is approved.", reason), by)


def may_pause(principal: Principal, steps: Iterable[CampaignStep]) -> bool:
    return any(not missing_role(principal, Role.ON_CALL, each.management, each.namespace) for each in steps)


def holds_role(principal: Principal, role: Role, steps: Iterable[CampaignStep]) -> bool:
    places = {(step.management, step.namespace) for step in steps}
    return not any(missing_role(principal, role, *place) for place in places)


def why_cannot_approve(
    principal: Principal, campaign: Campaign, steps: Iterable[CampaignStep]
) -> ForbiddenError | None:
    if not holds_role(principal, Role.OPERATOR, steps):
        return ForbiddenError("This needs the operator role for every cluster of the wave.")
    if any(same_person(principal.id, each) for each in {campaign.author_id, campaign.sponsor_id}):
        message = "A second operator must approve: not its author or sponsor, nor a token that they made."
        return ForbiddenError(message, "own_campaign")
    if not principal.may_approve:
        return ForbiddenError(TOKEN_MAY_NOT_APPROVE, "token_may_not_approve")
    return None


@contextlib.contextmanager
def _changing(campaign: Campaign, starts_from: Collection[CampaignState]) -> Iterator[None]:
    """Locks its row, and stops any pass that began before now from saving."""
    try:
        with transaction.atomic():
            row = Campaign.objects.filter(pk=campaign.pk)
            if not row.filter(state__in=starts_from).update(revision=F("revision") + 1):
                raise ConflictError(
                    f"That is for a campaign that is {' or '.join(starts_from)}.", "wrong_state"
                )
            row.filter(runner="", due__isnull=False).update(due=timezone.now())
            campaign.refresh_from_db()
            yield
    finally:
        campaign.refresh_from_db()


def _resume(
    principal: Principal,
    campaign: Campaign,
    reason: str,
    accepted: Collection[str],
    fleet: FleetChecks | None,
) -> None:
    steps, by = _steps(campaign), signature(principal)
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
            state_changes.move_step(
                step, StepState.RUNNING if step.action_id in resumed else StepState.PENDING
            )
    state_changes.update(
        campaign, state=CampaignState.WAITING, code="worker", cause=_FOR_A_WORKER, cause_step=None
    )
    also = f" Accepted: {', '.join(accepted)}." if accepted else ""
    state_changes.note(campaign, "resumed", _with_reason(f"Resumed.{also}", reason), by)


def _last_act(campaign: Campaign) -> str | None:
    """The code of the last entry that a person made. Resuming is left out, since a skip can do that too."""
    return campaign.timeline.exclude(by="").exclude(code="resumed").values_list("code", flat=True).last()


def _approved_and_unfinished(campaign: Campaign, *, before: int) -> int | None:
    approved = campaign.gates.filter(wave__lt=before).values("wave")
    step = campaign.steps.filter(wave__in=approved).exclude(state__in=OVER).last()
    return step.wave if step else None


def _fleet_if_halted(campaign: Campaign) -> FleetChecks | None:
    """Resuming a halt accepts the present findings. Without Redis, only the earlier ones stay accepted."""
    with contextlib.suppress(RedisError):
        return FleetChecks(timezone.now()) if campaign.state == CampaignState.HALTED else None
    return None


def _cancel_rollouts(principal: Principal, actions: Iterable[Action], reason: str) -> None:
    for action in actions:
        if action.state in ROLLING_STATES:
            control_rollout(principal, action, "cancel", reason)


def _steps(campaign: Campaign) -> list[CampaignStep]:
    return list(campaign.steps.filter(left_out=False).defer("machines", "to_commit", "commit_plan"))


def _require_writable() -> None:
    if settings.READ_ONLY:
        raise ForbiddenError(READ_ONLY, "read_only")


def _require_role(principal: Principal, role: Role, steps: Iterable[CampaignStep]) -> None:
    # The message names no namespace, since the one at fault may be beyond the caller's scope.
    if not holds_role(principal, role, steps):
        raise ForbiddenError(f"This needs the {role} role for every cluster of the campaign.")


def _require_reason(reason: str, optional: bool = False) -> None:
    if (reason.strip() or not optional) and (fault := reason_fault(reason)):
        raise AnswerError(fault, "reason_required")


def _with_reason(message: str, reason: str) -> str:
    return f"{message} Reason: {reason.strip()}" if reason.strip() else message

"""What people do to one step of a running campaign: skip it, repeat it, or stop waiting for it."""

from pools.access.principal import Principal
from pools.actions.execution.pool_rollout.controls import control_rollout
from pools.actions.models import ROLLING_STATES
from pools.actions.previews import signature
from pools.campaigns import state_changes
from pools.campaigns.control_checks import (
    changing,
    require_reason,
    require_role,
    require_runnable,
    steps_of,
    with_reason,
)
from pools.campaigns.models import Campaign, CampaignStep
from pools.campaigns.resuming import read_fleet, record_rollbacks, resume, unnoticed_rollbacks
from pools.campaigns.running.fleet_checks import FleetChecks
from pools.campaigns.running.rollbacks import note_arrivals
from pools.campaigns.states import (
    BY_HAND,
    CONTROL_PLANE_SKIPPED,
    NEEDS_A_PERSON,
    OVER,
    STEP_STALLED,
    UNFINISHED,
    CampaignState,
    StepState,
)
from pools.fleet.errors import AnswerError, ConflictError


def skip_step(principal: Principal, campaign: Campaign, reason: str, number: int | None) -> None:
    """Without a number, the step that the campaign's cause names. Skipping that one ends a halt.

    A skip can move the cause to another step, which a repeated request must not skip too.
    """
    fleet = _prepare(principal, campaign, reason)
    rollbacks = unnoticed_rollbacks(campaign, fleet) if campaign.state == CampaignState.HALTED else {}
    with changing(campaign, UNFINISHED):
        record_rollbacks(campaign, rollbacks)
        step, by = _step(campaign, number or campaign.cause_step, "skip"), signature(principal)
        if not number and _last_act(campaign) in ("step-skipped", "step-passed", "step-released"):
            message = f"A step was skipped before this. To skip step {step.number} too, give its number."
            raise ConflictError(message, "wrong_state")
        is_cause = step.number == campaign.cause_step
        # A repeated request must not give up on a step that the first one has only just skipped.
        is_halt = is_cause and campaign.state == CampaignState.HALTED
        if step.state in OVER and not (is_halt if step.still_rolling else is_cause):
            advice = " To stop waiting for its rollout, release it." * step.still_rolling
            raise ConflictError(f"Step {step.number} is already {_in_words(step)}.{advice}", "wrong_state")
        state_changes.withdraw_unconfirmed(campaign)
        if step.action and step.action.state in ROLLING_STATES:
            control_rollout(principal, step.action, "cancel", reason)
        message = with_reason(f"Skipped by {by}.", reason)
        if step.state in OVER and step.still_rolling and campaign.code == STEP_STALLED:
            _release(step, reason, by)
        elif step.state in (StepState.SUCCEEDED, StepState.ROLLED_BACK):
            # Its state stays true, so the campaign only stops watching its pools' health.
            state_changes.update(step, code=BY_HAND)
            state_changes.note(campaign, "step-passed", f"{step}: {message}", by, step.number)
        else:
            was_over = step.state in OVER
            state_changes.move_step(step, StepState.SKIPPED, BY_HAND, message, by)
            if not was_over:
                note_arrivals([step])  # Its action may have seen the commit since the last pass.
                has_begun = step.arrived_at if step.gitops else step.started_at
                state_changes.update(step, still_rolling=step.still_rolling or bool(has_begun))
        _carry_on(principal, campaign, step, fleet)


def release_step(principal: Principal, campaign: Campaign, reason: str, number: int | None) -> None:
    """Stops waiting for the rollout of a step that was skipped or rolled back."""
    fleet = _prepare(principal, campaign, reason)
    with changing(campaign, UNFINISHED):
        step = _step(campaign, number, "release")
        if not step.still_rolling:
            message = (
                f"That is for a skipped or rolled back step that is still rolling. Step {number} is not."
            )
            raise ConflictError(message, "wrong_state")
        _release(step, reason, signature(principal))
        if campaign.code == STEP_STALLED:
            _carry_on(principal, campaign, step, fleet)


def repeat_step(principal: Principal, campaign: Campaign, reason: str, number: int | None) -> None:
    """Gives a rolled back step another turn, with the pools that were skipped because of it."""
    fleet = _prepare(principal, campaign, reason)
    with changing(campaign, UNFINISHED):
        step, by = _step(campaign, number, "repeat"), signature(principal)
        if step.state != StepState.ROLLED_BACK:
            message = f"That is for a step that was rolled back. Step {number} is {_in_words(step)}."
            raise ConflictError(message, "wrong_state")
        if fleet and (put_back := fleet.pools_put_back(step)):
            pool, move = put_back[0]
            message = f"{step} still has the new {move.what}, which {pool.name} overrides."
            raise ConflictError(f"{message} Use Change on that pool first.", "wrong_state")
        if step.verb != "change":  # That one still takes only its old values.
            present = fleet.settings_of(step) if fleet else {}
            state_changes.update(
                step, before={key: present.get(key, old) for key, old in step.before.items()}
            )
        state_changes.update(step, started_at=None, arrived_at=None, action=None)
        state_changes.update(step, attempts=0, not_before=None)
        message = with_reason(f"{by} chose to {step.word} it again.", reason)
        state_changes.move_step(step, StepState.PENDING, "", message, by)
        for each in campaign.steps.filter(left_out=False, code=CONTROL_PLANE_SKIPPED):
            if each.follows(step):
                state_changes.move_step(each, StepState.PENDING)
        require_runnable(campaign)
        state_changes.update(
            campaign, soaked_stage=min(campaign.soaked_stage, step.stage - 1), soak_until=None
        )
        _carry_on(principal, campaign, step, fleet)


def _prepare(principal: Principal, campaign: Campaign, reason: str) -> FleetChecks | None:
    require_role(principal, campaign.role, steps_of(campaign))
    require_reason(reason)
    return read_fleet()


def _step(campaign: Campaign, number: int | None, verb: str) -> CampaignStep:
    step = campaign.steps.filter(number=number or 0, left_out=False).first()
    if step is None:
        raise AnswerError(f"Give the number of the step to {verb}.", "invalid")
    return step


def _in_words(step: CampaignStep) -> str:
    return StepState(step.state).label.lower()


def _release(step: CampaignStep, reason: str, by: str) -> None:
    note = "The campaign stopped waiting for its rollout."
    state_changes.update(step, still_rolling=False)
    if step.state in OVER:
        state_changes.update(step, code=BY_HAND, message=f"{step.message.rstrip('.')}. {note}")
    message = with_reason(f"{step}: {note}", reason)
    state_changes.note(step.campaign, "step-released", message, by, step.number)


def _carry_on(
    principal: Principal, campaign: Campaign, step: CampaignStep, fleet: FleetChecks | None
) -> None:
    """Ends a halt on this step, unless another step needs a person too."""
    if campaign.state != CampaignState.HALTED or step.number != campaign.cause_step:
        return
    if other := campaign.steps.filter(state__in=NEEDS_A_PERSON).first():
        cause = f"{other}: {other.message}"
        state_changes.move(campaign, CampaignState.HALTED, f"step-{other.state}", cause, other.number)
    else:
        require_runnable(campaign)
        resume(principal, campaign, "", (), fleet)


def _last_act(campaign: Campaign) -> str | None:
    """The code of the last entry that a person made. Resuming is left out, since a skip can do that too."""
    return campaign.timeline.exclude(by="").exclude(code="resumed").values_list("code", flat=True).last()

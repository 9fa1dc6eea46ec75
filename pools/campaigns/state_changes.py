"""Changes and announces a campaign's state. Call these inside the transaction that makes the change."""

import logging
from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.utils import timezone

from pools.actions import log_writer
from pools.actions.execution.await_commit import end_wait
from pools.actions.models import Action, ActionState
from pools.campaigns import notifications
from pools.campaigns.models import Campaign, CampaignEntry, CampaignStep, PoolHold
from pools.campaigns.states import (
    ADVANCING,
    BY_HAND,
    NEEDS_A_PERSON,
    OVER,
    SOME_SKIPPED,
    UNDER_WAY,
    UNDONE,
    UNFINISHED,
    CampaignState,
    StepState,
)
from pools.fleet.changes import publish_change

logger = logging.getLogger(__name__)

FOR_A_WORKER = "It is waiting for a worker."
_REPEATS_WITHIN = 3


def update(row: Campaign | CampaignStep, **fields: Any) -> None:
    type(row)._default_manager.filter(pk=row.pk).update(**fields)
    for name, value in fields.items():
        setattr(row, name, value)
    publish_change("campaigns")


def note(campaign: Campaign, code: str, message: str, by: str = "", step: int | None = None) -> None:
    if not _is_repeat(campaign, code, message):
        CampaignEntry.objects.create(campaign=campaign, code=code, message=message, by=by, step=step)
        publish_change("campaigns")
        details = {"campaign_id": str(campaign.id), "event": code}
        transaction.on_commit(lambda: logger.info("Campaign %s: %s", campaign, message, extra=details))


def begin(campaign: Campaign, steps: Iterable[CampaignStep], reason: str) -> None:
    """Hands it to the workers. Raises IntegrityError if another campaign holds one of its pools."""
    pools = sorted({name for step in steps for name in step.hold_names})
    PoolHold.objects.bulk_create(PoolHold(campaign=campaign, pool=each) for each in pools)
    now = timezone.now()
    update(campaign, reason=reason.strip(), confirmed_at=now, due=now)
    update(campaign, state=CampaignState.WAITING, code="worker", cause=FOR_A_WORKER)


def move_step(step: CampaignStep, state: StepState, code: str = "", message: str = "", by: str = "") -> None:
    if (state, code, message) == (step.state, step.code, step.message):
        return
    is_news = state != step.state and (state != StepState.PENDING or bool(message))
    if step.gitops and step.action and step.state in UNDER_WAY and state not in UNDER_WAY:
        end_wait(step.action, f"Its step is {state.label.lower()}.", by)
    finished_at = timezone.now() if state in OVER else None
    update(step, state=state, code=code, message=message, finished_at=finished_at)
    if is_news and state in NEEDS_A_PERSON:
        _outdate_pages(step.campaign)
    if is_news:
        note(
            step.campaign,
            f"step-{state}",
            f"{step}: {state.label.lower()}. {message}".strip(),
            by,
            step.number,
        )


def roll_back(step: CampaignStep, message: str) -> None:
    """A halt on this step takes the rollback as its cause, and is not announced again."""
    campaign = step.campaign
    update(step, still_rolling=True)
    move_step(step, StepState.ROLLED_BACK, BY_HAND if step.code == BY_HAND else UNDONE, message)
    if campaign.state != CampaignState.HALTED:
        return
    if campaign.cause_step == step.number:
        earlier = campaign.cause.removeprefix(f"{step}: ")
        update(campaign, code=UNDONE, cause=f"{step}: {message} It had halted on this: {earlier}")
    else:
        _outdate_pages(campaign)


def move(
    campaign: Campaign,
    state: CampaignState,
    code: str = "",
    cause: str = "",
    step: int | None = None,
    by: str = "",
) -> None:
    if (state, code, cause, step) == (campaign.state, campaign.code, campaign.cause, campaign.cause_step):
        return
    is_news = (state, code, step) != (campaign.state, campaign.code, campaign.cause_step)
    if is_news and campaign.state == CampaignState.HALTED:
        notifications.resolve_halt(campaign)
    if state not in ADVANCING:
        notifications.end_doubts(campaign)
    update(campaign, state=state, code=code, cause=cause, cause_step=step)
    if state not in UNFINISHED:
        update(campaign, finished_at=timezone.now(), due=None)
        campaign.holds.all().delete()
    if not is_news:
        return
    if state == CampaignState.HALTED:
        _outdate_pages(campaign)
    entry = f"Ended incomplete. {cause}" if code == SOME_SKIPPED else cause or f"{state.label}."
    note(campaign, state.value, entry, by, step)
    if state in (CampaignState.HALTED, CampaignState.SUCCEEDED) or code in ("approval", "commit"):
        notifications.announce_state(campaign)
    if state in (CampaignState.HALTED, CampaignState.PAUSED):
        pause_pool_rollouts(campaign, by)


def pause_pool_rollouts(campaign: Campaign, by: str = "") -> None:
    """The worker rolls a MachinePool itself, so that rollout can stop with the campaign. No other can."""
    for action in Action.objects.filter(campaign=str(campaign.id), state=ActionState.ROLLING):
        if Action.objects.filter(pk=action.pk, state=ActionState.ROLLING).update(state=ActionState.PAUSED):
            log_writer.move(action, ActionState.PAUSED, f"Its campaign is {campaign.state}.", by)


@transaction.atomic
def withdraw_unconfirmed(campaign: Campaign) -> None:
    """Uses up the one confirmation of a step that is starting, so that a slow worker cannot make it."""
    now = timezone.now()
    for action in Action.objects.filter(campaign=str(campaign.id), confirmed_at=None):
        taken = Action.objects.filter(pk=action.pk, confirmed_at=None).update(confirmed_at=now, at=now)
        if taken and action.state != ActionState.REFUSED:
            log_writer.move(action, ActionState.CANCELLED, "It was interrupted before it was confirmed.")


def _outdate_pages(campaign: Campaign) -> None:
    update(campaign, revision=campaign.revision + 1)


def _is_repeat(campaign: Campaign, code: str, message: str) -> bool:
    """A step that is tried every few seconds must not bury the timeline."""
    latest = campaign.timeline.order_by("-id").values_list("code", "message")[:_REPEATS_WITHIN]
    return code in ("waiting", "running", "step-pending") and (code, message) in latest

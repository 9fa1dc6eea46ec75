"""Sets a schedule up, and stops it. These need only SQL."""

from collections.abc import Sequence

import msgspec
from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from pools.access.principal import Principal
from pools.access.roles import Role
from pools.actions.previews import signature
from pools.campaigns.control_checks import require_reason
from pools.campaigns.models import Campaign, CampaignStep, Schedule
from pools.campaigns.schedules.notifications import resolve_missed
from pools.campaigns.schedules.runs import clusters_covered, omissions_among, record_run, why_nothing_to_do
from pools.campaigns.states import RunOutcome
from pools.fleet.changes import publish_change
from pools.fleet.errors import ConflictError, ForbiddenError


def set_up_schedule(owner: Principal, campaign: Campaign, steps: Sequence[CampaignStep]) -> None:
    """The confirmed campaign is its first run. Call it in the transaction that confirms."""
    intent, now = campaign.intent, timezone.now()
    # While it matches no cluster, it belongs to the scopes in which it could.
    scopes = {
        (each.scope.management, each.scope.namespace, "")
        for each in owner.scoped_roles
        if each.role >= Role.OPERATOR
    }
    if not scopes:
        raise ForbiddenError("This campaign needs the operator role.")
    next_at = intent.next_run(now)
    schedule = Schedule.objects.create(
        name=campaign.name,
        encoded_intent=msgspec.json.encode(replace(intent, not_before=None)).decode(),
        reason=campaign.reason,
        owner=campaign.author,
        owner_id=campaign.author_id,
        clusters=sorted(clusters_covered(owner, steps) or scopes),
        created_at=now,
        next_at=next_at,
        due=next_at,
    )
    if all(step.left_out for step in steps):
        outcome, message = RunOutcome.NOTHING_TO_DO, why_nothing_to_do(steps)
    else:
        outcome, message = RunOutcome.STARTED, ""
    record_run(schedule, now, outcome, message, campaign=campaign, omissions=omissions_among(steps))


def may_stop(principal: Principal, schedule: Schedule) -> bool:
    judged = schedule.judged(principal)
    holds_role = all(judged.holds(Role.OPERATOR, *each) for each in schedule.cluster_ids)
    return holds_role or principal.id == schedule.owner_id


def stop_schedule(principal: Principal, schedule: Schedule, reason: str) -> None:
    """A run that is open carries on."""
    if not may_stop(principal, schedule):
        raise ForbiddenError("This needs the operator role for every cluster of the schedule.")
    require_reason(reason, optional=True)
    with transaction.atomic():
        stopped = Schedule.objects.filter(pk=schedule.pk, stopped_at=None).update(
            stopped_at=timezone.now(),
            stopped_by=signature(principal),
            stop_reason=reason.strip(),
            next_at=None,
            due=None,
            waiting_since=None,
        )
        if not stopped:
            raise ConflictError("This schedule has been stopped already.", "wrong_state")
        resolve_missed(schedule)
        publish_change("campaigns")
    schedule.refresh_from_db()

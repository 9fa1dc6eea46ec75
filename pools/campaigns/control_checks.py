"""What every control of a campaign does first: checks the caller, and locks the campaign."""

import contextlib
from collections.abc import Collection, Iterable, Iterator

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from pools.access.principal import Principal
from pools.access.roles import Role
from pools.actions.execution.confirm import reason_fault
from pools.campaigns.models import Campaign, CampaignStep
from pools.campaigns.read_only import why_read_only
from pools.campaigns.states import CampaignState
from pools.fleet.changes import publish_change
from pools.fleet.errors import AnswerError, ConflictError, ForbiddenError


@contextlib.contextmanager
def changing(campaign: Campaign, starts_from: Collection[CampaignState]) -> Iterator[None]:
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
            publish_change("campaigns")
            yield
    finally:
        campaign.refresh_from_db()


def holds_role(principal: Principal, role: Role, steps: Iterable[CampaignStep]) -> bool:
    return all(
        holds_role_on(principal, role, step) for step in {each.cluster_id: each for each in steps}.values()
    )


def holds_role_on(principal: Principal, role: Role, step: CampaignStep) -> bool:
    """On the Cluster that the preview showed, though another may have its name now."""
    judged = principal.as_of(step.campaign.planned_at) if principal.has_selector else principal
    return judged.holds(role, *step.cluster_id)


def steps_of(campaign: Campaign) -> list[CampaignStep]:
    return list(campaign.steps.filter(left_out=False).defer("machines", "to_commit"))


def require_runnable(campaign: Campaign) -> None:
    """Check the caller's role first, since the refusal names steps."""
    if message := why_read_only(steps_of(campaign)):
        raise ForbiddenError(message, "read_only")


def require_role(principal: Principal, role: Role, steps: Iterable[CampaignStep]) -> None:
    # The message names no cluster, since the one at fault may be beyond the caller's scope.
    if not holds_role(principal, role, steps):
        raise ForbiddenError(f"This needs the {role} role for every cluster of the campaign.")


def require_reason(reason: str, optional: bool = False) -> None:
    if (reason.strip() or not optional) and (fault := reason_fault(reason)):
        raise AnswerError(fault, "reason_required")


def with_reason(message: str, reason: str) -> str:
    return f"{message} Reason: {reason.strip()}" if reason.strip() else message

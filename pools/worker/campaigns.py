"""Worker tasks for campaigns. SQL says which are due."""

from celery import shared_task
from django.db import InterfaceError, OperationalError
from django.utils import timezone

from pools.campaigns.models import Campaign
from pools.campaigns.running.claims import CampaignClaim
from pools.campaigns.running.run_pass import run_pass


@shared_task(name="pools.campaigns.tasks.advance_campaigns")  # type: ignore[untyped-decorator]
def advance_campaigns() -> None:
    """Starts a task for each, so that a hung management cluster delays only the campaigns that touch it."""
    try:
        due = list(Campaign.objects.filter(due__lte=timezone.now()).values_list("id", flat=True))
    except (OperationalError, InterfaceError):
        return  # The actions' task logs the outage.
    for campaign_id in due:
        advance_campaign.apply_async([str(campaign_id)], expires=5)


@shared_task(name="pools.campaigns.tasks.advance_campaign")  # type: ignore[untyped-decorator]
def advance_campaign(campaign_id: str) -> None:
    claim = CampaignClaim(campaign_id)
    if claim.take_if_due():
        with claim.held():
            run_pass(claim)

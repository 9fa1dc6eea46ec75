"""Worker tasks for campaigns. SQL says which are due."""

from celery import shared_task

from pools.campaigns.models import Campaign
from pools.campaigns.running.run_pass import run_pass_if_due
from pools.worker.periodic import start_each_due


@shared_task(name="pools.campaigns.tasks.advance_campaigns")  # type: ignore[untyped-decorator]
def advance_campaigns() -> None:
    start_each_due(Campaign, advance_campaign)


@shared_task(name="pools.campaigns.tasks.advance_campaign")  # type: ignore[untyped-decorator]
def advance_campaign(campaign_id: str) -> None:
    run_pass_if_due(Campaign.objects.get(pk=campaign_id))

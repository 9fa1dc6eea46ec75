"""Worker tasks for campaigns. SQL says which are due."""

from celery import shared_task

from pools.campaigns.models import Campaign, Schedule
from pools.campaigns.running.run_pass import run_pass_if_due
from pools.campaigns.schedules.start_run import start_run_if_due
from pools.worker.periodic import start_each_due


@shared_task(name="pools.campaigns.tasks.advance_campaigns")  # type: ignore[untyped-decorator]
def advance_campaigns() -> None:
    start_each_due(Campaign, advance_campaign)
    start_each_due(Schedule, start_run)


@shared_task(name="pools.campaigns.tasks.advance_campaign")  # type: ignore[untyped-decorator]
def advance_campaign(campaign_id: str) -> None:
    run_pass_if_due(Campaign.objects.get(pk=campaign_id))


@shared_task(name="pools.campaigns.tasks.start_run")  # type: ignore[untyped-decorator]
def start_run(schedule_id: str) -> None:
    start_run_if_due(Schedule.objects.get(pk=schedule_id))

from celery import shared_task
from django.utils import timezone

from pools.timeline.problems.notifications import announce_problems
from pools.webhooks.delivery import deliver_due


@shared_task(ignore_result=True)  # type: ignore[untyped-decorator]
def deliver_webhooks() -> None:
    try:
        announce_problems(timezone.now())
    finally:
        deliver_due()

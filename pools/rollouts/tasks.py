from celery import shared_task
from django.utils import timezone

from pools.rollouts.recording.retention import prune
from pools.timeline import retention as timeline


@shared_task(ignore_result=True)  # type: ignore[untyped-decorator]
def prune_history() -> None:
    now = timezone.now()
    prune(now)
    timeline.prune(now)

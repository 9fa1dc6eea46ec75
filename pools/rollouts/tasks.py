from celery import shared_task
from django.utils import timezone

from pools.rollouts.recording.retention import prune


@shared_task(ignore_result=True)  # type: ignore[untyped-decorator]
def prune_history() -> None:
    prune(timezone.now())

from celery import shared_task
from django.utils import timezone

from pools.history import retention as timeline
from pools.history.rollouts.retention import prune


@shared_task(name="pools.rollouts.tasks.prune_history")  # type: ignore[untyped-decorator]
def prune_history() -> None:
    now = timezone.now()
    prune(now)
    timeline.prune(now)

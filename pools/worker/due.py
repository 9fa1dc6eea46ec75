"""Starts a task for each action or campaign that SQL says is due."""

import logging
import time

from celery import Task
from django.db import InterfaceError, OperationalError
from django.utils import timezone

from pools.actions.models import Action
from pools.campaigns.models import Campaign

AFTER_A_DATABASE_FAULT = 10.0

logger = logging.getLogger(__name__)
_quiet_until = 0.0


def start_due(model: type[Action | Campaign], task: Task) -> None:
    """Each has its own task, so that a hung management cluster delays only those that touch it."""
    global _quiet_until
    if time.monotonic() < _quiet_until:
        return
    try:
        due = list(model._default_manager.filter(due__lte=timezone.now()).values_list("id", flat=True))
    except (OperationalError, InterfaceError) as error:
        _quiet_until = time.monotonic() + AFTER_A_DATABASE_FAULT
        logger.warning("Actions and campaigns wait, because the database cannot be used: %s", error)
        return
    for each in due:
        task.apply_async([str(each)], expires=5)

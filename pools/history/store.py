"""Loads and saves one management cluster's history."""

import time
from datetime import datetime

from django.db import DataError, Error, IntegrityError, transaction
from msgspec.structs import replace

from pools.fleet.changes import publish_change
from pools.history import actions_and_rollouts
from pools.history.batch import HistoryBatch, Remembered
from pools.history.entries import lock_until_commit
from pools.history.machines import store as machines
from pools.history.models import RecordedUntil
from pools.history.problems import store as problems
from pools.history.rollouts import store as rollouts
from pools.history.rollouts.models import Watch

_PROGRAM_LIMIT_EXCEEDED = "54"  # PostgreSQL's class of errors for a value that is too large
ROWS_AT_ONCE = 2000
# One transaction spends about this long at most on a backlog of problems.
SECONDS_AT_ONCE = 0.5
# A writer that waits for SQLite's lock tries again every 100 ms.
LET_OTHERS_WRITE = 0.12


@transaction.atomic
def load(management: str) -> Remembered:
    until = RecordedUntil.objects.filter(management=management).values_list("at", flat=True).first()
    remembered = Remembered(until)
    machines.load(management, remembered)
    rollouts.load(management, remembered)
    return remembered


def save(management: str, batch: HistoryBatch) -> None:
    """Saving a batch again does no harm, even from another worker at the same time.

    The very first holds the whole fleet, and one after an outage a long backlog. In one transaction either
    would keep every other writer waiting.
    """
    is_large = len(batch.entries) + len(batch.machines) > ROWS_AT_ONCE
    if is_large and not RecordedUntil.objects.filter(management=management).exists():
        _save_in_parts(management, HistoryBatch(entries=batch.entries, machines=batch.machines))
        batch = replace(batch, entries={}, machines={})
    elif len(batch.entries) > ROWS_AT_ONCE:
        _save_in_parts(management, HistoryBatch(entries=batch.entries))
        batch = replace(batch, entries={})
    _save_whole(management, batch)


def _save_in_parts(management: str, batch: HistoryBatch) -> None:
    if len(batch) > ROWS_AT_ONCE:
        for half in batch.halves():
            _save_in_parts(management, half)
    else:
        _save_whole(management, batch)
        time.sleep(LET_OTHERS_WRITE)


def _save_whole(management: str, batch: HistoryBatch) -> None:
    """The times with live data go last, so that they never vouch for rows that are not stored."""
    backlog, namespaces, first = problems.Backlog(batch), batch.namespaces(), True
    while True:
        with transaction.atomic():
            lock_until_commit("history", management)
            if first:
                machines.save(management, batch)
                rollouts.save(management, batch)
            publish_change("history", management, namespaces)
            if backlog.save_some(SECONDS_AT_ONCE):
                for start, end in batch.watches.items():
                    _save_watch(management, start, end)
                return
        first = False
        time.sleep(LET_OTHERS_WRITE)


def is_refusal(error: Exception) -> bool:
    """Whether the rows are at fault. Any other error is the database's, and waiting may cure it."""
    if isinstance(error, DataError | IntegrityError) or not isinstance(error, Error | OSError | MemoryError):
        return True
    return str(getattr(error.__cause__, "sqlstate", "")).startswith(_PROGRAM_LIMIT_EXCEEDED)


def _save_watch(management: str, start: datetime, end: datetime) -> None:
    if not Watch.objects.filter(management=management, start=start, end__lt=end).update(end=end):
        Watch.objects.get_or_create(management=management, start=start, defaults={"end": end})
    if not RecordedUntil.objects.filter(management=management, at__lt=end).update(at=end):
        _, first = RecordedUntil.objects.get_or_create(management=management, defaults={"at": end})
        if first:
            actions_and_rollouts.copy_earlier(management, end)

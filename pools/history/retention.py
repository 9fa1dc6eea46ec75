"""Keeps the timeline within HISTORY_DAYS, and within fixed sizes however much the fleet churns."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Count, QuerySet

from pools.history.entries import CHUNK
from pools.history.known_clusters import forget_clusters
from pools.history.models import HistoryEntry, LastSeen, MachineAlias, MachineLife, Place, RecordedUntil
from pools.history.problems.models import Fault

# The limits for one pool come first, so that a pool that churns does not push out the history of the others.
MAX_DEPARTED_PER_POOL = 5_000
MAX_ENTRIES_PER_POOL = 50_000
MAX_FAULTS_PER_POOL = 5_000
MAX_FAULTS = 250_000
MAX_DEPARTED = 250_000
MAX_ENTRIES = 2_500_000


def prune(now: datetime) -> None:
    cutoff = now - timedelta(days=settings.HISTORY_DAYS)
    for management in list(RecordedUntil.objects.filter(at__lt=cutoff).values_list("management", flat=True)):
        # It is no longer mirrored, so its machines will never be seen to go.
        _delete_machines(MachineLife.objects.filter(place__management=management))
        _delete(Fault.states.filter(place__management=management))
        LastSeen.objects.filter(management=management).delete()
        RecordedUntil.objects.filter(management=management).delete()

    departed = MachineLife.objects.filter(gone_at__isnull=False)
    _delete_machines(departed.filter(gone_at__lt=cutoff))
    for rows in _surplus(departed, "gone_at", MAX_DEPARTED_PER_POOL, MAX_DEPARTED):
        _delete_machines(rows)
    _delete(HistoryEntry.objects.filter(at__lt=cutoff))
    for rows in _surplus(HistoryEntry.objects.all(), "at", MAX_ENTRIES_PER_POOL, MAX_ENTRIES):
        _delete(rows)
    for faults, end in ((Fault.objects, "closed_at"), (Fault.states, "valid_until")):
        _delete(faults.filter(**{f"{end}__lt": cutoff}))
        for rows in _surplus(faults.exclude(**{end: None}), end, MAX_FAULTS_PER_POOL, MAX_FAULTS):
            _delete(rows)

    forget_clusters(cutoff)

    # A place that was used lately may be about to get a row from a transaction that has not committed.
    unused = Place.objects.filter(used_at__lt=now - timedelta(hours=1))
    for model in (MachineLife, HistoryEntry, Fault):
        unused = unused.exclude(id__in=model._base_manager.values("place").distinct())
    unused.delete()


def _surplus(rows: QuerySet[Any], time: str, per_pool: int, in_all: int) -> Iterator[QuerySet[Any]]:
    """The oldest rows of each pool that has too many, and then of the whole table."""
    sizes = rows.exclude(pool_id=None).values("pool_id").annotate(count=Count("*"))
    for pool in list(sizes.filter(count__gt=per_pool)):
        yield rows.filter(pool_id=pool["pool_id"]).order_by(f"-{time}")[per_pool:]
    yield rows.order_by(f"-{time}")[in_all:]


def _chunks(rows: QuerySet[Any]) -> Iterator[list[int]]:
    """Each delete is its own short transaction, so that no action waits for one."""
    ids = list(rows.values_list("pk", flat=True))
    return (ids[start : start + CHUNK] for start in range(0, len(ids), CHUNK))


def _delete(rows: QuerySet[Any]) -> None:
    for ids in _chunks(rows):
        rows.model._base_manager.filter(id__in=ids).delete()


def _delete_machines(rows: QuerySet[MachineLife]) -> None:
    for ids in _chunks(rows):
        with transaction.atomic():
            HistoryEntry.objects.filter(machine_id__in=ids).delete()
            MachineAlias.objects.filter(life_id__in=ids).delete()
            MachineLife.objects.filter(id__in=ids).delete()

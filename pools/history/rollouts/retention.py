"""Keeps history within HISTORY_DAYS, and within fixed sizes however much a pool churns."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from django.conf import settings
from django.db.models import Count, Min, Q, QuerySet

from pools.history.rollouts.models import POOL, KnownPool, Rollout, SizeSample, VersionSample, Watch
from pools.notifications.events import LASTING_EVENTS
from pools.notifications.models import Delivery

MAX_ROLLOUTS_PER_POOL = 200
MAX_SAMPLES_PER_SERIES = 2000
DELIVERY_DAYS = 7
INCIDENT_DAYS = 365  # a stall or a halt can outlast a week, and its delivery says which pagers to resolve
CHUNK = 500  # each delete is its own short transaction, so that no action waits for one


def prune(now: datetime) -> None:
    cutoff = now - timedelta(days=settings.HISTORY_DAYS)
    # A management cluster with no Watch row left is no longer mirrored, so delete all of its history.
    Watch.objects.filter(end__lt=cutoff).delete()
    abandoned = ~Q(management__in=Watch.objects.values("management"))
    KnownPool.objects.filter(abandoned, observed_at__lt=cutoff).delete()
    Rollout.objects.filter(Q(ended_at__lt=cutoff) | abandoned & Q(observed_at__lt=cutoff)).delete()
    _cap_rollouts()
    for samples, series in ((SizeSample.objects, POOL), (VersionSample.objects, POOL[:2])):
        samples.filter(abandoned, at__lt=cutoff).delete()
        _thin(samples.all(), series, cutoff)
    SizeSample.objects.filter(gone=True, at__lt=cutoff).delete()
    VersionSample.objects.filter(machines={}, at__lt=cutoff).delete()
    old = Delivery.objects.filter(created_at__lt=now - timedelta(days=DELIVERY_DAYS))
    old.exclude(event__in=LASTING_EVENTS, created_at__gte=now - timedelta(days=INCIDENT_DAYS)).delete()


def _cap_rollouts() -> None:
    ended = Rollout.objects.filter(ended_at__isnull=False)
    for pool in list(ended.values(*POOL).annotate(count=Count("pk")).filter(count__gt=MAX_ROLLOUTS_PER_POOL)):
        rows = ended.filter(**{name: pool[name] for name in POOL}).order_by("-ended_at")
        _delete(ended, list(rows.values_list("pk", flat=True))[MAX_ROLLOUTS_PER_POOL:])


def _thin(samples: QuerySet[Any], series: Sequence[str], cutoff: datetime) -> None:
    sizes = samples.values(*series).annotate(count=Count("pk"), first=Min("at"))
    for each in list(sizes.filter(Q(count__gt=MAX_SAMPLES_PER_SERIES) | Q(count__gt=1, first__lt=cutoff))):
        rows = samples.filter(**{name: each[name] for name in series}).order_by("at")
        times = list(rows.values_list("pk", "at"))
        kept = _worth_keeping(times, cutoff)
        _delete(samples, [pk for pk, _ in times if pk not in kept])


def _worth_keeping(rows: list[tuple[int, datetime]], cutoff: datetime) -> set[int]:
    """Keeps the last expired sample, which is valid until the next. Older samples are thinned the most."""
    expired = sum(at < cutoff for _, at in rows)
    rows = rows[max(0, expired - 1) :]
    older, recent = rows[: -MAX_SAMPLES_PER_SERIES // 2], rows[-MAX_SAMPLES_PER_SERIES // 2 :]
    seconds = 60
    while len(older) + len(recent) > MAX_SAMPLES_PER_SERIES:
        older, seconds = _last_of_each(older, seconds), seconds * 2
    return {pk for pk, _ in (*older, *recent)}


def _last_of_each(rows: list[tuple[int, datetime]], seconds: int) -> list[tuple[int, datetime]]:
    return [list(step)[-1] for _, step in groupby(rows, key=lambda row: row[1].timestamp() // seconds)]


def _delete(rows: QuerySet[Any], keys: Sequence[object]) -> None:
    for start in range(0, len(keys), CHUNK):
        rows.filter(pk__in=keys[start : start + CHUNK]).delete()

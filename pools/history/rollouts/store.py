"""Reads and writes the recorder's state. Saving a batch is atomic and idempotent."""

import logging
from dataclasses import dataclass, field, fields
from datetime import datetime

import msgspec
from django.db import transaction
from django.db.models import Max

from pools.history.rollouts.detector import Known, RolloutDetector
from pools.history.rollouts.models import POOL, KnownPool, Rollout, SizeSample, VersionSample, Watch
from pools.history.rollouts.notifications import Notice, send_notice
from pools.history.rollouts.rollout_record import RolloutRecord
from pools.history.rollouts.starting_action import NOTICED_WITHIN, starter_of
from topology.records import PoolKey

logger = logging.getLogger(__name__)

# While the database is down, the oldest size samples are dropped first. Rollouts and notices never are.
MAX_WAITING_SAMPLES = 100_000


@dataclass
class UnsavedRows:
    """Unsaved rows. A later version of a row takes the place of an earlier one."""

    rollouts: dict[str, Rollout] = field(default_factory=dict)
    pools: dict[PoolKey, KnownPool | None] = field(default_factory=dict)  # None forgets the pool
    sizes: dict[tuple[PoolKey, datetime], SizeSample] = field(default_factory=dict)
    versions: dict[tuple[str, datetime], VersionSample] = field(default_factory=dict)
    watches: dict[datetime, Watch] = field(default_factory=dict)
    notices: dict[tuple[str, str], Notice] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(getattr(self, each.name) for each in fields(self))

    def absorb(self, later: "UnsavedRows") -> None:
        for each in fields(self):
            getattr(self, each.name).update(getattr(later, each.name))
        for key in list(self.sizes)[:-MAX_WAITING_SAMPLES] if len(self.sizes) > MAX_WAITING_SAMPLES else ():
            del self.sizes[key]


@dataclass
class Stored:
    followers: dict[PoolKey, RolloutDetector]
    namespaces: set[str]  # those with version samples


def rollout_row(management: str, record: RolloutRecord) -> Rollout:
    progress = record.progress
    return Rollout(
        id=record.id,
        management=management,
        **record.key._asdict(),
        cluster=_storable(record.cluster)[:253],
        state=record.outcome or progress.state,
        change=_storable(progress.change),
        updated=progress.updated,
        total=progress.total,
        started_at=record.started_at,
        ended_at=record.ended_at,
        observed_at=record.observed_at,
        witnessed=record.witnessed,
        started_by=_storable(record.started_by),
        detail=msgspec.json.encode(record),
    )


def _storable(text: str) -> str:
    """PostgreSQL refuses this character, and one refused row would hold up all that follow."""
    return text.replace("\0", "")


def known_row(management: str, known: Known, now: datetime) -> KnownPool:
    detail = msgspec.json.encode(known)
    return KnownPool(management=management, **known.key._asdict(), observed_at=now, detail=detail)


def load(management: str) -> Stored:
    with transaction.atomic():
        pools = list(KnownPool.objects.filter(management=management))
        rows = Rollout.objects.filter(management=management, ended_at=None).order_by("started_at")
        open_rollouts = {row.key: row for row in rows}
        watched_until = Watch.objects.filter(management=management).aggregate(end=Max("end"))["end"]
        samples = VersionSample.objects.filter(management=management)
        namespaces = set(samples.values_list("namespace", flat=True).distinct())
    detectors = {}
    for pool in pools:
        try:
            known = msgspec.json.decode(bytes(pool.detail), type=Known)
            row = open_rollouts.get(known.key)
            detector = detectors[known.key] = RolloutDetector(management, known, row.record if row else None)
            detector.unwatched_since = max(watched_until or pool.observed_at, pool.observed_at)
        except msgspec.DecodeError as error:
            logger.warning("What was stored about the pool %s cannot be read: %s", pool.name, error)
    return Stored(detectors, namespaces)


@transaction.atomic
def save(management: str, batch: UnsavedRows) -> None:
    _save_rollouts(batch)
    _save_pools(management, batch)
    SizeSample.objects.bulk_create(
        batch.sizes.values(),
        batch_size=500,
        update_conflicts=True,
        unique_fields=[*POOL, "at"],
        update_fields=["desired", "ready", "gone"],
    )
    VersionSample.objects.bulk_create(
        batch.versions.values(),
        batch_size=500,
        update_conflicts=True,
        unique_fields=["management", "namespace", "at"],
        update_fields=["machines"],
    )
    for watch in batch.watches.values():
        Watch.objects.update_or_create(management=management, start=watch.start, defaults={"end": watch.end})
    for notice in batch.notices.values():
        send_notice(notice, Rollout.objects.defer("detail").get(id=notice.rollout))


def _save_rollouts(batch: UnsavedRows) -> None:
    stored = Rollout.objects.defer("detail").in_bulk(batch.rollouts)
    for row in batch.rollouts.values():
        earlier = stored.get(row.id)
        if earlier and earlier.observed_at > row.observed_at:
            continue  # a worker that has since taken over has newer data
        if earlier and earlier.action_id:
            row.action_id, row.started_by = earlier.action_id, earlier.started_by
        elif _may_yet_be_explained(row, earlier) and (starter := starter_of(row)):
            row.action_id, row.started_by = starter
        row.save()
        if earlier is None:
            _close_strays(row)


def _close_strays(row: Rollout) -> None:
    """A pool has one rollout at a time, even if two workers once disagreed about it."""
    same_pool = Rollout.objects.filter(**{name: getattr(row, name) for name in POOL})
    strays = same_pool.filter(ended_at=None, observed_at__lt=row.observed_at).exclude(id=row.id)
    strays.update(state="superseded", ended_at=row.observed_at)


def _may_yet_be_explained(row: Rollout, earlier: Rollout | None) -> bool:
    return earlier is None or earlier.observed_at - row.started_at < NOTICED_WITHIN


def _save_pools(management: str, batch: UnsavedRows) -> None:
    stored = KnownPool.objects.filter(management=management)
    rows = [row for row in batch.pools.values() if row]
    if rows:
        newer = stored.filter(observed_at__gt=min(row.observed_at for row in rows))
        times = {PoolKey(*each[:3]): each[3] for each in newer.values_list(*POOL[1:], "observed_at")}
        KnownPool.objects.bulk_create(
            [
                row
                for key, row in batch.pools.items()
                if row and times.get(key, row.observed_at) <= row.observed_at
            ],
            batch_size=200,
            update_conflicts=True,
            unique_fields=POOL,
            update_fields=["observed_at", "detail"],
        )
    for key, row in batch.pools.items():
        if row is None:
            stored.filter(**key._asdict()).delete()

"""Loads and saves rollouts, the pools' targets, and the samples of sizes and versions."""

import logging

import msgspec
from django.db import transaction
from django.db.models import Q

from pools.actions.models import Action
from pools.fleet.changes import publish_change
from pools.fleet.narrowing import encode_labels
from pools.history.actions_and_rollouts import copy_rollout
from pools.history.batch import HistoryBatch, Remembered
from pools.history.rollouts.known import Known
from pools.history.rollouts.models import POOL, KnownPool, Rollout, SizeSample, VersionSample
from pools.history.rollouts.notifications import resolve_stall, send_notice
from pools.history.rollouts.rollout_record import RolloutRecord
from pools.history.rollouts.starting_action import NOTICED_WITHIN, starter_of
from topology.records import PoolKey

logger = logging.getLogger(__name__)


def _row(management: str, record: RolloutRecord) -> Rollout:
    progress = record.progress
    row = Rollout(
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
    row.record = record
    return row


def _storable(text: str) -> str:
    """PostgreSQL refuses this character, and one refused row would hold up all that follow."""
    return text.replace("\0", "")


def load(management: str, into: Remembered) -> None:
    rows = Rollout.objects.filter(management=management, ended_at=None).order_by("started_at")
    open_rollouts = {row.key: row for row in rows}
    for pool in KnownPool.objects.filter(management=management):
        try:
            known = msgspec.json.decode(bytes(pool.detail), type=Known)
            if row := open_rollouts.get(known.key):
                into.rollouts.append(row.record)
            into.known[known.key] = (pool.observed_at, known)
        except msgspec.DecodeError as error:
            logger.warning("What was stored about the pool %s cannot be read: %s", pool.name, error)
    samples = VersionSample.objects.filter(management=management)
    into.namespaces.update(samples.values_list("namespace", flat=True).distinct())


def save(management: str, batch: HistoryBatch) -> None:
    _save_rollouts(management, batch)
    _save_pools(management, batch)
    SizeSample.objects.bulk_create(
        (
            SizeSample(management=management, **key._asdict(), at=at, **size._asdict())
            for (key, at), size in batch.sizes.items()
        ),
        batch_size=500,
        update_conflicts=True,
        unique_fields=[*POOL, "at"],
        update_fields=["desired", "ready", "gone"],
    )
    VersionSample.objects.bulk_create(
        (
            VersionSample(management=management, namespace=namespace, at=at, **sample._asdict())
            for (namespace, at), sample in batch.versions.items()
        ),
        batch_size=500,
        update_conflicts=True,
        unique_fields=["management", "namespace", "at"],
        update_fields=["machines", "labels"],
    )
    for notice in batch.notices.values():
        send_notice(notice, Rollout.objects.defer("detail").get(id=notice.rollout))


def _save_rollouts(management: str, batch: HistoryBatch) -> None:
    stored = Rollout.objects.defer("detail").in_bulk(batch.rollouts)
    for record, labels in batch.rollouts.values():
        row, earlier = _row(management, record), stored.get(record.id)
        if earlier and earlier.observed_at > row.observed_at:
            continue  # a worker that has since taken over has newer data
        if earlier and earlier.action_id:
            row.action_id, row.started_by = earlier.action_id, earlier.started_by
        elif _may_yet_be_explained(row, earlier) and (starter := starter_of(row)):
            row.action_id, row.started_by = starter
        if labels is None:  # the pool was deleted before this worker saw it
            row.labels = earlier.labels if earlier else ""
        else:
            row.labels = encode_labels(dict(labels))
        row.save()
        copy_rollout(row)
        if earlier is None:
            _close_strays(row)


@transaction.atomic
def attribute_rollouts(action: Action) -> None:
    """A commit is noticed after the rollout that it starts, which may by then be saved for the last time.

    That rollout may also have been put down to the action before, as when this one rolls that back.
    """
    assert action.written_at
    cluster = {"management": action.management, "namespace": action.namespace, "cluster": action.cluster}
    unexplained = Q(action_id="", started_at__gte=action.at)
    since = Q(started_at__gte=action.written_at.replace(microsecond=0))
    for row in Rollout.objects.filter(unexplained | since, **cluster):
        if starter := starter_of(row):
            row.action_id, row.started_by = starter
            row.save(update_fields=["action_id", "started_by"])
            copy_rollout(row)
            publish_change("history", action.management, [action.namespace])


def _close_strays(row: Rollout) -> None:
    """A pool has one rollout at a time, even if two workers once disagreed about it."""
    same_pool = Rollout.objects.filter(**{name: getattr(row, name) for name in POOL})
    strays = same_pool.filter(ended_at=None, observed_at__lt=row.observed_at).exclude(id=row.id)
    for stray in strays.values_list("id", flat=True):
        resolve_stall(stray)
    strays.update(state="superseded", ended_at=row.observed_at)


def _may_yet_be_explained(row: Rollout, earlier: Rollout | None) -> bool:
    return earlier is None or earlier.observed_at - row.started_at < NOTICED_WITHIN


def _save_pools(management: str, batch: HistoryBatch) -> None:
    stored = KnownPool.objects.filter(management=management)
    rows = [
        KnownPool(management=management, **key._asdict(), observed_at=at, detail=msgspec.json.encode(known))
        for key, (at, known) in batch.known.items()
        if known
    ]
    if rows:
        newer = stored.filter(observed_at__gt=min(row.observed_at for row in rows))
        times = {PoolKey(*each[:3]): each[3] for each in newer.values_list(*POOL[1:], "observed_at")}
        KnownPool.objects.bulk_create(
            [row for row in rows if times.get(row.key, row.observed_at) <= row.observed_at],
            batch_size=200,
            update_conflicts=True,
            unique_fields=POOL,
            update_fields=["observed_at", "detail"],
        )
    for key, (at, known) in batch.known.items():
        if known is None:
            stored.filter(**key._asdict(), observed_at__lte=at).delete()

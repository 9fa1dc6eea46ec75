"""Stores each Cluster's own labels, which decide who sees its past."""

from collections import defaultdict
from datetime import datetime, timedelta
from itertools import pairwise
from secrets import randbits
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef

from pools.access.models import KnownCluster
from pools.actions.models import Action
from pools.fleet.changes import publish_change
from pools.fleet.narrowing import encode_labels
from pools.history.entries import CHUNK, lock_until_commit
from pools.history.location import cluster_id
from topology.mirror.commit import Commit
from topology.records import ClusterKey

# A Cluster's pools and machines are watched apart from it, so they may be seen to come or go this much apart.
_STRAGGLERS = timedelta(seconds=10)
_STATE = ("labels", "gone_at", "observed_at", "since", "clear_since", "until")


class _Seen(NamedTuple):
    key: ClusterKey
    labels: str
    created_at: datetime
    observed_at: datetime
    gone_at: datetime | None = None


class KnownClusters:
    """`follow` is for the mirror's thread, and `save` for the recorder's."""

    def __init__(self, management: str) -> None:
        self._management = management
        self._living: dict[ClusterKey, str] = {}
        self._seen: dict[str, _Seen] = {}  # by UID; one that is gone stays until it is saved
        self._saved: dict[str, _Seen] = {}
        self._listed_at: datetime | None = None
        self._compared = False

    def follow(self, commit: Commit) -> bool:
        """Whether there is now something to save."""
        changed = False
        for key, transition in commit.clusters.items():
            cluster = transition.after.records.cluster if transition.after else None
            if (uid := self._living.get(key)) and not (cluster and cluster.uid == uid):
                del self._living[key]
                self._seen[uid] = self._seen[uid]._replace(observed_at=commit.at, gone_at=commit.at)
                changed = True
            if cluster is None:
                continue
            last, labels = self._seen.get(cluster.uid), encode_labels(cluster.meta.labels)
            if key not in self._living or (last and last.labels != labels):
                self._living[key] = cluster.uid
                created_at = min(cluster.meta.created or commit.at, commit.at)
                self._seen[cluster.uid] = _Seen(key, labels, created_at, commit.at)
                changed = True
        if commit.live and self._listed_at is None:
            self._listed_at, changed = commit.at, True
        if changed:
            saved, seen = self._saved, self._seen.items()
            self._seen = {uid: each for uid, each in seen if not (each.gone_at and saved.get(uid) is each)}
        return changed

    def save(self) -> None:
        """If this raises, nothing is lost: the next call saves it."""
        listed_at, seen = None if self._compared else self._listed_at, self._seen.copy()
        unsaved = {uid: each for uid, each in seen.items() if self._saved.get(uid) is not each}
        if unsaved or listed_at:
            with transaction.atomic():
                self._store(unsaved, listed_at, set(seen))
        self._saved, self._compared = seen, self._compared or listed_at is not None

    def _store(self, unsaved: dict[str, _Seen], listed_at: datetime | None, seen: set[str]) -> None:
        lock_until_commit("clusters", self._management)
        rows = KnownCluster.objects.filter(management=self._management)
        if not listed_at:
            rows = rows.filter(name__in={each.key.name for each in unsaved.values()})
        stored = {row.uid: row for row in rows}
        before = {uid: _state(row) for uid, row in stored.items()}
        for uid, each in unsaved.items():
            if (row := stored.get(uid)) is None:
                row = stored[uid] = self._new_row(uid, each)
            # A worker that has handed over may still be saving what it saw.
            if (row.labels, row.gone_at) != (
                each.labels,
                each.gone_at,
            ) and row.observed_at <= each.observed_at:
                row.labels, row.gone_at, row.observed_at = each.labels, each.gone_at, each.observed_at
        namesakes = defaultdict(list)
        for row in stored.values():
            if listed_at and row.uid not in seen and row.gone_at is None and row.observed_at <= listed_at:
                row.gone_at = row.observed_at = listed_at  # It went while no worker watched.
            namesakes[row.history_id].append(row)
        for group in namesakes.values():
            _divide_time(sorted(group, key=KnownCluster.turn))
        changed = [row for uid, row in stored.items() if _state(row) != before.get(uid)]
        for row in changed:
            row.stamp = randbits(31)
        KnownCluster.objects.bulk_update([row for row in changed if row.pk], [*_STATE, "stamp"], CHUNK)
        KnownCluster.objects.bulk_create([row for row in changed if not row.pk], CHUNK)
        publish_change("history", self._management, {row.namespace for row in changed})

    def _new_row(self, uid: str, seen: _Seen) -> KnownCluster:
        return KnownCluster(
            management=self._management,
            uid=uid,
            **seen.key._asdict(),
            history_id=cluster_id(self._management, *seen.key),
            created_at=seen.created_at,
            observed_at=seen.observed_at,
        )


def _state(row: KnownCluster) -> list[object]:
    return [getattr(row, name) for name in _STATE]


def _divide_time(namesakes: list[KnownCluster]) -> None:
    """Gives each the time in which rows with that name are surely its. Any other time is nobody's."""
    for row in namesakes:
        row.since = row.clear_since = row.created_at.replace(microsecond=0)  # as entries are dated
        row.until = row.gone_at and row.gone_at + _STRAGGLERS
    for earlier, later in pairwise(namesakes):
        # Both seem to live only until the worker's first list is saved.
        gone_at = earlier.gone_at or later.observed_at
        overlaps = later.created_at < gone_at
        earlier.until = min(gone_at + _STRAGGLERS, later.since - _STRAGGLERS * overlaps)
        later.since, later.clear_since = max(later.since, gone_at), max(later.since, gone_at + _STRAGGLERS)


def forget_clusters(gone_before: datetime) -> None:
    """The action log is never pruned, so a Cluster that it names is kept."""
    same = {name: OuterRef(name) for name in ("management", "namespace")}
    logged = Action.objects.filter(cluster=OuterRef("name"), **same)
    KnownCluster.objects.filter(~Exists(logged), gone_at__lt=gone_before).delete()

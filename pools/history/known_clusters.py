"""Stores each Cluster's own labels, which decide who sees its past."""

from datetime import datetime
from typing import NamedTuple

from django.db import transaction

from pools.access.models import KnownCluster
from pools.fleet.narrowing import encode_labels
from topology.mirror.commit import Commit
from topology.records import ClusterKey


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
        rows = KnownCluster.objects.filter(management=self._management)
        stored = {row.uid: row for row in (rows if listed_at else rows.filter(uid__in=unsaved))}
        new = []
        for uid, each in unsaved.items():
            state = {"labels": each.labels, "gone_at": each.gone_at, "observed_at": each.observed_at}
            if (row := stored.get(uid)) is None:
                names = {"management": self._management, **each.key._asdict()}
                new.append(KnownCluster(uid=uid, created_at=each.created_at, **names, **state))
            elif (row.labels, row.gone_at) != (each.labels, each.gone_at):
                # A worker that has handed over may still be saving what it saw.
                rows.filter(pk=row.pk, observed_at__lte=each.observed_at).update(**state)
        KnownCluster.objects.bulk_create(new, ignore_conflicts=True)
        # These went while no worker watched.
        if listed_at and (missing := [row.pk for row in stored.values() if row.uid not in seen]):
            rows.filter(pk__in=missing, gone_at=None, observed_at__lte=listed_at).update(
                gone_at=listed_at, observed_at=listed_at
            )

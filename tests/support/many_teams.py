"""Fills SQL with the past of 2,000 clusters that share a namespace, and reads it as their teams do."""

import json
import uuid
from datetime import timedelta

from django.db import connection
from django.test import Client
from django.utils import timezone

from pools.access.models import KnownCluster
from pools.actions.models import Action
from pools.history.entries import save_places
from pools.history.location import Location, ids_of
from pools.history.models import HistoryEntry
from tests.support.people import bearer, selecting

CLUSTERS = 2000
# By how many clusters each matches.
SELECTORS = {1: "number=7", 1000: "half=1"}
_SHARED = {"management": "local", "namespace": "shared"}


class ManyTeams:
    def __init__(self):
        self._now, self.size = timezone.now(), 0
        self._places = [
            Location("local", "shared", f"c{n}", "machinepool", f"c{n}-web") for n in range(CLUSTERS)
        ]
        save_places(self._places)
        KnownCluster.objects.bulk_create(map(self._cluster, range(CLUSTERS)))
        self.teams = {
            count: Client(headers=bearer("viewer", selecting(text), f"team-{count}"))
            for count, text in SELECTORS.items()
        }

    def grow_to(self, entries):
        """With a fifth as many actions."""
        HistoryEntry.objects.bulk_create(map(self._entry, range(self.size, entries)), batch_size=2000)
        Action.objects.bulk_create(map(self._action, range(self.size // 5, entries // 5)), batch_size=500)
        self.size = entries
        if connection.vendor == "postgresql":  # as autovacuum would
            with connection.cursor() as cursor:
                cursor.execute("ANALYZE")
        return self

    def _cluster(self, number):
        labels = {"number": number, "half": number % 2}
        return KnownCluster(
            **_SHARED,
            name=f"c{number}",
            uid=str(number),
            labels=json.dumps({key: str(value) for key, value in labels.items()}),
            history_id=ids_of(self._places[number]).cluster_id,
            stamp=uuid.uuid4().int % 2**31,
            **dict.fromkeys(
                ("created_at", "observed_at", "since", "clear_since"), self._now - timedelta(days=99)
            ),
        )

    def _when_and_where(self, number):
        return self._now - timedelta(seconds=10 * number), self._places[number % CLUSTERS]

    def _entry(self, number):
        at, place = self._when_and_where(number)
        return HistoryEntry(key=number, at=at, kind="paused", text="Paused.", **ids_of(place)._asdict())

    def _action(self, number):
        at, place = self._when_and_where(number)
        return Action(
            preview=" " * 3000,
            **_SHARED,
            cluster=place.cluster,
            pool_kind=place.pool_kind,
            pool_name=place.pool_name,
            action=("pause", "resume", "rollout")[number % 3],
            kind=place.pool_kind,
            **dict.fromkeys(("planned_at", "at", "finished_at"), at),
            names=[place.pool_name],
            state="succeeded" if number % 7 else "failed",
        )

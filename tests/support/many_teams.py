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
from pools.history.models import HistoryEntry, MachineLife
from pools.history.rollouts.models import Rollout
from tests.support.people import bearer, selecting

CLUSTERS = 2000
# By how many clusters each matches.
SELECTORS = {1: "number=7", 20: "hundredth=7", 100: "twentieth=7", 1000: "half=1"}
PATHS = (
    *("/timeline", "/api/v1/timeline", "/activity", "/activity?state=failed", "/api/v1/actions"),
    *("/api/v1/machines?gone=true", "/rollouts", "/problems", "/campaigns", "/metrics"),
)
_SHARED = {"management": "local", "namespace": "shared"}


class ManyTeams:
    def __init__(self):
        self._now, self.size = timezone.now(), 0
        self._places = [
            Location("local", "shared", f"c{n}", "machinepool", f"c{n}-web") for n in range(CLUSTERS)
        ]
        save_places(self._places)
        KnownCluster.objects.bulk_create(map(self._cluster, range(CLUSTERS)))
        self.admin = Client(headers=bearer("admin"))
        self.teams = {
            count: Client(headers=bearer("viewer", selecting(text), f"team-{count}"))
            for count, text in SELECTORS.items()
        }

    def grow_to(self, entries):
        """With a fifth as many actions and departed machines, and a fiftieth as many rollouts."""
        numbers, self.size = range(self.size, entries), entries
        HistoryEntry.objects.bulk_create(map(self._entry, numbers), batch_size=2000)
        for model, make, share in (
            (Action, self._action, 5),
            (MachineLife, self._life, 5),
            (Rollout, self._rollout, 50),
        ):
            model.objects.bulk_create(
                map(make, range(numbers.start // share, entries // share)), batch_size=500
            )
        if connection.vendor == "postgresql":  # as autovacuum would
            with connection.cursor() as cursor:
                cursor.execute("ANALYZE")
        return self

    def _cluster(self, number):
        labels = {"number": number, "hundredth": number % 100, "twentieth": number % 20, "half": number % 2}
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

    def _life(self, number):
        at, place = self._when_and_where(number)
        times = {"gone_at": at, "observed_at": at}
        return MachineLife(id=number, name=f"{place.pool_name}-{number}", **times, **ids_of(place)._asdict())

    def _action(self, number):
        at, place = self._when_and_where(number)
        return Action(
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

    def _rollout(self, number):
        at, place = self._when_and_where(number)
        return Rollout(
            **_SHARED,
            cluster=place.cluster,
            kind=place.pool_kind,
            name=place.pool_name,
            **dict.fromkeys(("started_at", "ended_at", "observed_at"), at),
            id=f"{number:016x}",
            state="finished",
        )

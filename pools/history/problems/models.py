"""A problem is the faults that share a `problem_id`, so each reader sees one made of their own part."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property
from secrets import randbits
from typing import Any, ClassVar

import msgspec
from django.db import models

from pools.actions.models import MaybeTime, Text, Time
from pools.fleet.problems import Sighting
from pools.history.entries import CHUNK, lock_until_commit
from pools.history.location import stable_id
from pools.history.models import Bytes, Id, MaybeId, Placed

# A fault that comes back within this time is the same fault.
FLICKER = timedelta(minutes=10)
_CURRENT = models.Q(valid_until=None)


class Ending(models.TextChoices):
    RECOVERED = "recovered", "It recovered"
    MACHINE_REMOVED = "machine-removed", "The machine was removed"
    CHANGED = "changed", "It turned into another problem"
    PAUSED = "paused", "Its pool was paused"
    DELETED = "deleted", "What it affected was deleted"


class _CurrentFaults(models.Manager["Fault"]):
    def get_queryset(self) -> "models.QuerySet[Fault]":
        return super().get_queryset().filter(_CURRENT)


class Fault(Placed):
    """One alarming finding about one machine, pool, cluster or controller.

    Before a fault changes in a way that a past moment would show, its state is kept as a further row.
    """

    id: Id = models.BigIntegerField(primary_key=True)
    place_id: int
    valid_from: Time = models.DateTimeField()
    valid_until: MaybeTime = models.DateTimeField(null=True)  # set in an earlier state

    key: Id = models.BigIntegerField(
        db_index=True
    )  # the same each time that this goes wrong with this subject
    encoded: Bytes = models.BinaryField()  # the sighting at `valid_from`
    reworded: "models.Field[Any, Any]" = models.BinaryField(
        null=True
    )  # the latest, if its words have changed
    worst_rank: Id = models.SmallIntegerField()

    problem_id: Id = models.BigIntegerField(db_index=True)
    # The problems that it was in before a burst took it in.
    moved_from: "models.JSONField[list[int], list[int]]" = models.JSONField(default=list)
    cause: Id = models.BigIntegerField()  # of the sighting's `cause`
    likeness: Id = models.BigIntegerField(default=0)  # of its `likeness`; 0 in a row of release 0.2.0
    onset: MaybeTime = models.DateTimeField(null=True)  # of its latest opening; None if that is not known
    in_burst: "models.Field[bool, bool]" = models.BooleanField(default=False)

    opened_at: Time = models.DateTimeField()  # from the objects, where they say
    noticed_at: Time = models.DateTimeField()  # when we first saw it
    raised_at: Time = models.DateTimeField()  # when we last saw it open, reopen or worsen
    # When it last became news in its problem. It is later than for any fault that the problem had before.
    listed_at: Time = models.DateTimeField()
    observed_at: Time = models.DateTimeField()
    out_of_sight: "models.Field[bool, bool]" = models.BooleanField(default=False)
    closed_at: MaybeTime = models.DateTimeField(null=True)
    # Set if it ended while we could not see: the real time is between this and `closed_at`.
    closed_after: MaybeTime = models.DateTimeField(null=True)
    ending: Text = models.CharField(max_length=16, choices=Ending.choices, blank=True)
    reopenings: Id = models.IntegerField(default=0)

    acknowledged_at: MaybeTime = models.DateTimeField(null=True)
    acknowledged_by: Text = models.TextField(blank=True)
    # The level that was acknowledged. None once it has got worse than that, though the note stays.
    acknowledged_rank: MaybeId = models.SmallIntegerField(null=True)
    note: Text = models.TextField(blank=True)
    silenced_until: MaybeTime = models.DateTimeField(null=True)
    # The routes that were sent its end while it was acknowledged. They must hear if it comes back.
    end_sent_to: "models.JSONField[list[str], list[str]]" = models.JSONField(default=list)

    # New at each save, so that a process can tell which of its copies are out of date.
    stamp: MaybeId = models.BigIntegerField(null=True)

    objects: ClassVar[_CurrentFaults] = _CurrentFaults()
    states: "ClassVar[models.Manager[Fault]]" = models.Manager()

    class Meta:
        db_table = "timeline_occurrence"
        indexes = (
            models.Index(fields=("valid_until", "closed_at"), name="current_faults"),
            models.Index(fields=("cause", "closed_at")),
            models.Index(fields=("cluster_id", "raised_at")),
            models.Index(fields=("onset",), name="fault_onsets"),
            # A burst can hold thousands of faults, and each new one asks these of it.
            models.Index(fields=("problem_id", "valid_until", "closed_at"), name="problem_faults_open"),
            models.Index(fields=("problem_id", "valid_until", "listed_at"), name="problem_faults_listed"),
            models.Index(fields=("problem_id", "valid_until", "onset"), name="problem_onsets"),
            # It answers the query in open_faults.py.
            models.Index(
                fields=("valid_until", "closed_at", "problem_id", "stamp", "id"),
                condition=models.Q(valid_until=None, closed_at=None),
                name="open_faults",
            ),
        )

    def __str__(self) -> str:
        return f"{self.sighting.finding.code} in {self.sighting.name}"

    @cached_property
    def sighting(self) -> Sighting:
        """The latest."""
        return msgspec.json.decode(self.reworded or self.encoded, type=Sighting)

    @property
    def first_sighting(self) -> Sighting:
        return msgspec.json.decode(self.encoded, type=Sighting) if self.reworded else self.sighting

    def set_sighting(self, sighting: Sighting, at: datetime) -> None:
        encoded = msgspec.json.encode(sighting)
        if at <= self.valid_from:
            self.encoded = encoded
        self.reworded, self.sighting = None if encoded == bytes(self.encoded) else encoded, sighting

    def copy(self) -> "Fault":
        return Fault(**{each.attname: getattr(self, each.attname) for each in self._meta.fields})

    def supersede(self, at: datetime) -> "Fault":
        """Begins a new state, and returns the earlier one, which the caller must save too."""
        earlier = self.copy()
        self.valid_from = max(at, self.valid_from)
        earlier.id, earlier.valid_until, earlier.reworded = randbits(63), self.valid_from, None
        self.encoded, self.reworded = self.reworded or self.encoded, None
        return earlier

    @property
    def public_id(self) -> str:
        """Its ID in the API. An earlier state has the same one."""
        return public_id(stable_id(self.key, self.noticed_at))

    @property
    def problem(self) -> str:
        """The problem's ID in URLs and the API."""
        return public_id(self.problem_id)

    def is_quiet(self, at: datetime) -> bool:
        """Whether it is acknowledged, or silenced, at that time."""
        return self.acknowledged_rank is not None and (
            self.silenced_until is None or at < self.silenced_until
        )


def save_faults(rows: Iterable[Fault]) -> None:
    rows = list(rows)
    for row in rows:
        row.stamp = randbits(63)
    columns = [each.name for each in Fault._meta.fields if not each.primary_key]
    Fault.states.bulk_create(
        rows, batch_size=CHUNK, update_conflicts=True, unique_fields=["id"], update_fields=columns
    )


def lock_problems() -> None:
    """Until this transaction ends, no other changes a problem."""
    lock_until_commit("problems")


def public_id(number: int) -> str:
    return number.to_bytes(8, signed=True).hex()

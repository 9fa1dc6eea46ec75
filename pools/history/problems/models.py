"""A problem is the occurrences that share a `problem_id`, so each reader sees one made of their own part."""

from datetime import datetime, timedelta
from functools import cached_property

import msgspec
from django.db import models

from pools.actions.models import MaybeTime, Text, Time
from pools.fleet.problems import Sighting
from pools.history.entries import lock_until_commit
from pools.history.models import Bytes, Id, Placed

# A problem that comes back within this time is the same problem.
FLICKER = timedelta(minutes=10)


class Ending(models.TextChoices):
    RECOVERED = "recovered", "It recovered"
    MACHINE_REMOVED = "machine-removed", "The machine was removed"
    CHANGED = "changed", "It turned into another problem"
    PAUSED = "paused", "Its pool was paused"
    DELETED = "deleted", "What it affected was deleted"


class Occurrence(Placed):
    """One problem's life in one pool, cluster or controller."""

    id: Id = models.BigIntegerField(primary_key=True)
    place_id: int
    problem_id: Id = models.BigIntegerField(db_index=True)
    key: Id = models.BigIntegerField(db_index=True)  # the same each time that this goes wrong in this place
    cause: Id = models.BigIntegerField()
    encoded: Bytes = models.BinaryField()  # the latest `sighting`
    # Its latest changes of level, each as [time, level]. The level is empty while it was briefly closed.
    levels: "models.JSONField[list[list[str]], list[list[str]]]" = models.JSONField(default=list)

    opened_at: Time = models.DateTimeField()  # from the objects, where they say
    noticed_at: Time = models.DateTimeField()  # when we first saw it
    raised_at: Time = models.DateTimeField()  # when we last saw it open, reopen or worsen
    observed_at: Time = models.DateTimeField()
    out_of_sight: "models.Field[bool, bool]" = models.BooleanField(default=False)
    closed_at: MaybeTime = models.DateTimeField(null=True)
    # Set if it ended while we could not see: the real time is between this and `closed_at`.
    closed_after: MaybeTime = models.DateTimeField(null=True)
    ending: Text = models.CharField(max_length=16, choices=Ending.choices, blank=True)
    reopenings: Id = models.IntegerField(default=0)

    # The worst that it has been since it opened or was acknowledged. Beyond these, it has worsened.
    worst_rank: Id = models.SmallIntegerField()
    most_machines: Id = models.IntegerField()

    acknowledged_at: MaybeTime = models.DateTimeField(null=True)
    acknowledged_by: Text = models.TextField(blank=True)
    note: Text = models.TextField(blank=True)
    silenced_until: MaybeTime = models.DateTimeField(null=True)

    class Meta:
        indexes = (
            models.Index(fields=("closed_at",)),
            models.Index(fields=("cause", "closed_at")),
            models.Index(fields=("cluster_id", "raised_at")),
        )

    def __str__(self) -> str:
        return f"{self.sighting.finding.code} in {self.sighting.name}"

    @cached_property
    def sighting(self) -> Sighting:
        return msgspec.json.decode(self.encoded, type=Sighting)

    def set_sighting(self, sighting: Sighting) -> None:
        self.encoded, self.sighting = msgspec.json.encode(sighting), sighting

    @property
    def problem(self) -> str:
        """The problem's ID in URLs and the API."""
        return public_id(self.problem_id)

    def is_quiet(self, at: datetime) -> bool:
        """Whether it is acknowledged, or silenced, at that time."""
        given = self.acknowledged_at is not None and self.acknowledged_at <= at
        return given and (self.silenced_until is None or at < self.silenced_until)

    def forget_acknowledgement(self) -> None:
        self.acknowledged_at, self.acknowledged_by, self.note, self.silenced_until = None, "", "", None


def lock_problems() -> None:
    """Until this transaction ends, no other changes a problem."""
    lock_until_commit("problems")


def public_id(problem_id: int) -> str:
    return problem_id.to_bytes(8, signed=True).hex()

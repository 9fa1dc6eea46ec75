"""Rollout history. Only the recorder's thread writes it."""

from functools import cached_property
from typing import TypeAlias

import msgspec
from django.db import models
from django.urls import reverse

from pools.actions.models import MaybeTime, Text, Time
from pools.history.models import Bytes
from pools.history.rollouts.rollout_record import RolloutRecord
from pools.status.wording import words
from topology.records import PoolKey

POOL = ["management", "namespace", "kind", "name"]

SharedLabels: TypeAlias = dict[str, str | None]
Flag: TypeAlias = "models.Field[bool, bool]"
MaybeNumber: TypeAlias = "models.Field[int | None, int | None]"


class OnPool(models.Model):
    management: Text = models.CharField(max_length=253)
    namespace: Text = models.CharField(max_length=253)
    kind: Text = models.CharField(max_length=253)  # lower case
    name: Text = models.CharField(max_length=253)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.management}/{self.namespace}/{self.name}"

    @property
    def key(self) -> PoolKey:
        return PoolKey(self.namespace, self.kind, self.name)

    @property
    def pool_url(self) -> str:
        return reverse("pool", args=[self.management, *self.key])


class Rollout(OnPool):
    id: Text = models.CharField(primary_key=True, max_length=16)
    cluster: Text = models.CharField(max_length=253)
    # Its pool's when it ended, or now while it is open, as fleet/narrowing.py encodes them.
    labels: Text = models.TextField(blank=True, default="", db_default="")
    state: Text = models.CharField(max_length=16)  # the progress state while it is open, then the outcome
    change: Text = models.TextField()
    updated: MaybeNumber = models.IntegerField(null=True)
    total: MaybeNumber = models.IntegerField(null=True)
    started_at: Time = models.DateTimeField()
    ended_at: MaybeTime = models.DateTimeField(null=True, db_index=True)
    observed_at: Time = models.DateTimeField()
    witnessed: Flag = models.BooleanField(default=True)
    started_by: Text = models.TextField(blank=True)
    action_id: Text = models.CharField(max_length=64, blank=True)  # if it was started in the dashboard
    detail: Bytes = models.BinaryField()  # the RolloutRecord, as JSON; list queries defer it

    class Meta:
        indexes = (models.Index(fields=("management", "namespace", "name")),)

    def get_absolute_url(self) -> str:
        return reverse("rollout", args=[self.id])

    @cached_property
    def record(self) -> RolloutRecord:
        return msgspec.json.decode(bytes(self.detail), type=RolloutRecord)

    @property
    def state_label(self) -> str:
        return "Outcome unknown" if self.ended_at and self.state == "unknown" else words(self.state)

    @property
    def seconds(self) -> float | None:
        return (self.ended_at - self.started_at).total_seconds() if self.ended_at else None


class KnownPool(OnPool):
    """A pool's last known target, used to detect changes made while the dashboard was not running."""

    observed_at: Time = models.DateTimeField()
    detail: Bytes = models.BinaryField()  # Known, as JSON

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=("management", "namespace", "kind", "name"), name="one_known_pool"
            ),
        )


class SizeSample(OnPool):
    """A pool's size, valid until its next sample."""

    at: Time = models.DateTimeField(db_index=True)
    desired: MaybeNumber = models.IntegerField(null=True)
    ready: MaybeNumber = models.IntegerField(null=True)
    gone: Flag = models.BooleanField(default=False)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=("management", "namespace", "kind", "name", "at"), name="one_size_at_a_time"
            ),
        )


class VersionSample(models.Model):
    """Machines by version. Stored per namespace, so that a user's scope can be applied."""

    management: Text = models.CharField(max_length=253)
    namespace: Text = models.CharField(max_length=253)
    at: Time = models.DateTimeField(db_index=True)
    machines: "models.JSONField[dict[str, int], dict[str, int]]" = models.JSONField()
    # The labels of the namespace's pools, with None for one in which they differ. Earlier releases kept none.
    labels: "models.JSONField[SharedLabels | None, SharedLabels | None]" = models.JSONField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("management", "namespace", "at"), name="one_count_at_a_time"),
        )

    def __str__(self) -> str:
        return f"{self.namespace} at {self.at}"


class Watch(models.Model):
    """A period in which a management cluster's data was live. The time between two is a gap."""

    management: Text = models.CharField(max_length=253)
    start: Time = models.DateTimeField()
    end: Time = models.DateTimeField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("management", "start"), name="one_watch_at_a_time"),)

    def __str__(self) -> str:
        return f"{self.management} from {self.start} to {self.end}"

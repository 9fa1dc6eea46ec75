"""The outbox: one row for each notification and route. No row holds a URL, which is a secret."""

from datetime import datetime

from django.db import models
from django.utils import timezone


class Delivery(models.Model):
    # Names the occurrence, so that reporting it again, as after a restart, adds nothing.
    key: "models.Field[str, str]" = models.CharField(max_length=200)
    destination: "models.Field[str, str]" = models.CharField(max_length=63)  # the name of a route
    management: "models.Field[str, str]" = models.CharField(max_length=253)
    namespace: "models.Field[str, str]" = models.CharField(max_length=253)
    # Empty if it is about several.
    cluster: "models.Field[str, str]" = models.CharField(
        max_length=253, blank=True, default="", db_default=""
    )
    event: "models.Field[str, str]" = models.CharField(max_length=40)
    body: "models.Field[str, str]" = models.TextField()
    created_at: "models.Field[datetime, datetime]" = models.DateTimeField(default=timezone.now)
    # None once it was delivered or given up on.
    due: "models.Field[datetime | None, datetime | None]" = models.DateTimeField(
        null=True, default=timezone.now, db_index=True
    )
    attempts: "models.Field[int, int]" = models.IntegerField(default=0)
    delivered_at: "models.Field[datetime | None, datetime | None]" = models.DateTimeField(null=True)
    error: "models.Field[str, str]" = models.TextField(blank=True)

    objects: "models.Manager[Delivery]" = models.Manager()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("key", "destination"), name="delivered_once"),)

    def __str__(self) -> str:
        return f"{self.key} to {self.destination}"

    @property
    def state(self) -> str:
        return "delivered" if self.delivered_at else "pending" if self.due else "abandoned"


class FollowedProblem(models.Model):
    """A problem that is open, or whose end has not been sent to every route."""

    problem_id: "models.Field[int, int]" = models.BigIntegerField(primary_key=True)
    due: "models.Field[datetime, datetime]" = models.DateTimeField(db_index=True)  # when to look at it next
    # The faults that have ended since the last look, and the earlier states of those that have eased.
    passed: "models.JSONField[list[int], list[int]]" = models.JSONField(default=list)
    told: "models.Field[str, str]" = models.TextField(default="{}")  # JSON: what each route was sent

    objects: "models.Manager[FollowedProblem]" = models.Manager()

    def __str__(self) -> str:
        return f"Problem {self.problem_id}"

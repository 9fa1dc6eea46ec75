"""Campaigns. SQL holds all the state of a running one, so any worker can carry on."""

import uuid
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, TypeAlias

import msgspec
from django.db import models
from django.urls import get_script_prefix
from django.utils import timezone

from pools.access.principal import Principal
from pools.access.roles import Role
from pools.actions.models import Action, MaybeTime, Number, Text, Time
from pools.actions.planning.plan import Check, Guard
from pools.campaigns.intent import Intent, Wave
from pools.campaigns.states import NOT_CHECKED, OVER, CampaignState, RunOutcome, StepState
from pools.campaigns.timing import Repeat
from pools.campaigns.values import Move, moves_of, written_moves
from topology.records import PoolKey

PREVIEW_LIFETIME = timedelta(minutes=30)
_UNCHECKED = Guard(
    NOT_CHECKED,
    "warn",
    "The checks have not finished. If you confirm now, whatever they find will hold its step.",
)

Flag: TypeAlias = "models.Field[bool, bool]"
MaybeNumber: TypeAlias = "models.Field[int | None, int | None]"
Json: TypeAlias = "models.JSONField[Any, Any]"
Parent: TypeAlias = "models.ForeignKey[Campaign, Campaign]"


class Campaign(models.Model):
    id: "models.UUIDField[uuid.UUID, uuid.UUID]" = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name: Text = models.CharField(max_length=100)
    encoded_intent: Text = models.TextField()
    encoded_guards: Json = models.JSONField(default=list)  # those that belong to no step
    accepted: Json = models.JSONField(default=list)  # for the record: each step goes by its own
    reason: Text = models.TextField(blank=True)

    author: Text = models.CharField(max_length=300)
    author_id: Text = models.CharField(max_length=64)
    # Whose role the steps run under: the author, or whoever resumed it last.
    sponsor: Text = models.CharField(max_length=300)
    sponsor_id: Text = models.CharField(max_length=64)

    state: Text = models.CharField(max_length=16, choices=CampaignState.choices, db_index=True)
    # Why it waits or has stopped, and the step that this is about.
    code: Text = models.CharField(max_length=40, blank=True)
    cause: Text = models.TextField(blank=True)
    cause_step: MaybeNumber = models.IntegerField(null=True)

    planned_at: Time = models.DateTimeField(default=timezone.now)
    checked_at: MaybeTime = models.DateTimeField(null=True)  # when the checks of its preview were finished
    confirmed_at: MaybeTime = models.DateTimeField(null=True)
    finished_at: MaybeTime = models.DateTimeField(null=True)
    # When a person last resumed it after a halt. Problems from before then are known to them.
    cleared_at: MaybeTime = models.DateTimeField(null=True)
    looked_at: MaybeTime = models.DateTimeField(null=True)
    # The start of its present wait on unknown or stale data, and the steps whose part in it was announced.
    doubted_since: MaybeTime = models.DateTimeField(null=True)
    doubts_told: Json = models.JSONField(default=list, db_default=[])

    soaked_stage: Number = models.IntegerField(default=-1)  # the last one that has finished its soak
    soak_until: MaybeTime = models.DateTimeField(null=True)

    # Each control raises it, so that a pass that began before the control saves nothing.
    # So does each halt and hold, so that a person who has not seen one cannot resume past it.
    revision: Number = models.IntegerField(default=0)
    runner: Text = models.CharField(max_length=32, blank=True)
    due: MaybeTime = models.DateTimeField(null=True, db_index=True)

    steps: "models.Manager[CampaignStep]"
    gates: "models.Manager[WaveGate]"
    holds: "models.Manager[PoolHold]"
    timeline: "models.Manager[CampaignEntry]"

    class Meta:
        ordering = ["-planned_at"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"{get_script_prefix()}campaigns/{self.id}"

    @cached_property
    def intent(self) -> Intent:
        return msgspec.json.decode(self.encoded_intent, type=Intent)

    @property
    def waves(self) -> tuple[Wave, ...]:
        return self.intent.waves

    @property
    def role(self) -> Role:
        return self.intent.change.role

    @cached_property
    def schedule_id(self) -> uuid.UUID | None:
        """Of the schedule that it is a run of."""
        runs = ScheduleRun.objects.filter(campaign=self)
        return runs.values_list("schedule", flat=True).first() if self.intent.repeat else None

    def starts_at(self, now: datetime) -> datetime | None:
        """Its `not_before`, while that is ahead."""
        start = self.intent.not_before
        return start if start and now < start and self.finished_at is None else None

    @property
    def guards(self) -> list[Guard]:
        return msgspec.convert(self.encoded_guards, list[Guard]) + [_UNCHECKED] * self.is_being_checked

    @property
    def is_being_checked(self) -> bool:
        return self.state == CampaignState.PLANNED and self.checked_at is None

    @property
    def expires_at(self) -> datetime:
        return self.planned_at + PREVIEW_LIFETIME


class CampaignStep(models.Model):
    """One future action: on a pool, on some of its machines, or on a Cluster's topology."""

    campaign: Parent = models.ForeignKey(Campaign, models.CASCADE, related_name="steps")
    number: Number = models.IntegerField()  # from 1, in the order in which they start
    wave: Number = models.IntegerField()  # from 1
    canary: Flag = models.BooleanField(default=False)
    leads: Flag = models.BooleanField(default=False)  # it changes a control plane, so the pools wait for it
    left_out: Flag = models.BooleanField(default=False)  # skipped by the preview

    management: Text = models.CharField(max_length=253)
    namespace: Text = models.CharField(max_length=63)
    cluster: Text = models.CharField(max_length=253)
    kind: Text = models.CharField(max_length=63)  # lower case: cluster, or a pool's kind
    name: Text = models.CharField(max_length=253)
    uid: Text = models.CharField(max_length=64)
    pools: Json = models.JSONField(default=list)  # [kind, name] of each pool that it changes

    verb: Text = models.CharField(max_length=32)  # the action's name
    params: Json = models.JSONField(default=dict)
    # The values that the preview saw and that the step replaces, by parameter.
    before: Json = models.JSONField(default=dict)
    machines: Json = models.JSONField(default=dict)  # UID to name
    machine_count: Number = models.IntegerField(default=0)  # also counts instances that have no Machine
    seconds: Number = models.IntegerField(default=0)  # an estimate
    encoded_guards: Json = models.JSONField(default=list)
    accepted: Json = models.JSONField(default=list, db_default=[])  # the codes that it showed to a person
    encoded_checks: Json = models.JSONField(default=list, db_default=[])
    checked: Flag = models.BooleanField(default=False, db_default=False)  # by a plan from fresh reads
    # The warnings that only the checks raised. Whoever confirms before those finish does not accept them.
    late_codes: Json = models.JSONField(default=list, db_default=[])

    gitops: Json = models.JSONField(null=True)  # tool, kind and name
    to_commit: Text = models.TextField(blank=True)  # YAML

    state: Text = models.CharField(max_length=16, choices=StepState.choices, default=StepState.PENDING)
    code: Text = models.CharField(max_length=40, blank=True)
    message: Text = models.TextField(blank=True)
    action: "models.ForeignKey[Action | None, Action | None]" = models.ForeignKey(
        Action, models.SET_NULL, null=True, related_name="+"
    )
    # It was skipped or rolled back, and its pools are still replacing machines.
    still_rolling: Flag = models.BooleanField(default=False, db_default=False)
    attempts: Number = models.IntegerField(default=0)
    # [pool, code] of each alarming finding that its cluster had when it started, or at the last resume.
    known_findings: Json = models.JSONField(default=list)
    not_before: MaybeTime = models.DateTimeField(null=True)  # of its next try
    started_at: MaybeTime = models.DateTimeField(null=True)
    arrived_at: MaybeTime = models.DateTimeField(
        null=True
    )  # of its change in the cluster, by a write or a commit
    finished_at: MaybeTime = models.DateTimeField(null=True)

    action_id: uuid.UUID | None
    campaign_id: uuid.UUID

    class Meta:
        ordering = ["number"]
        indexes = [models.Index(fields=["management", "namespace", "cluster"])]
        constraints = [models.UniqueConstraint(fields=["campaign", "number"], name="one_campaign_step")]

    def __str__(self) -> str:
        return f"Cluster {self.name}" if self.kind == "cluster" else f"{self.name} in {self.cluster}"

    def follows(self, other: "CampaignStep") -> bool:
        """Whether it must wait for that step: its control plane's, or an earlier one on the same pool."""
        related = other.leads or other.uid == self.uid
        return related and other.number < self.number and other.cluster_id == self.cluster_id

    def leave_out(self, why: Guard) -> None:
        self.left_out, self.state, self.code = True, StepState.SKIPPED, why.code
        self.message, self.encoded_guards = f"{why.message} {why.instead}".strip(), msgspec.to_builtins([why])

    @property
    def upgrades_control_plane(self) -> bool:
        return self.leads and self.verb == "upgrade"

    @property
    def changes_control_plane(self) -> bool:
        return self.leads and self.verb in ("upgrade", "change")

    @property
    def sets_values(self) -> bool:
        return self.verb in ("change", "set-bounds")

    @property
    def can_be_undone(self) -> bool:
        """Bounds that return at their time have not been rolled back."""
        return (self.verb == "upgrade" or self.sets_values) and not self.has_lapsed(timezone.now())

    @property
    def has_written_values(self) -> bool:
        return self.sets_values and self.can_be_undone and self.arrived_at is not None

    @property
    def starts_rollout(self) -> bool:
        return self.verb not in ("replace", "set-bounds")

    @property
    def word(self) -> str:
        """As in "upgrade it again"."""
        return "upgrade" if self.verb == "upgrade" else "change"

    @property
    def moves(self) -> list[Move]:
        return moves_of(self.params, self.before)

    @property
    def written(self) -> list[Move]:
        return written_moves(self.params, self.before)

    def has_lapsed(self, now: datetime) -> bool:
        return "until" in self.params and datetime.fromisoformat(self.params["until"]) <= now

    @property
    def checks(self) -> list[Check]:
        return msgspec.convert(self.encoded_checks, list[Check])

    def is_in_window(self, now: datetime) -> bool:
        window = self.campaign.waves[self.wave - 1].window
        return window is None or window.is_open(now)

    @property
    def is_done(self) -> bool:
        return self.state in OVER and not self.still_rolling

    @property
    def stage(self) -> int:
        """A wave has two stages, each with a soak: its canaries, and then the rest."""
        return 2 * (self.wave - 1) + (not self.canary)

    @property
    def cluster_id(self) -> tuple[str, str, str]:
        return self.management, self.namespace, self.cluster

    @property
    def pool_keys(self) -> list[PoolKey]:
        return [PoolKey(self.namespace, kind, name) for kind, name in self.pools]

    @property
    def hold_names(self) -> list[str]:
        return ["/".join((self.management, *key)) for key in self.pool_keys]

    @property
    def guards(self) -> list[Guard]:
        return msgspec.convert(self.encoded_guards, list[Guard])


def steps_in_scope(principal: Principal) -> "models.QuerySet[CampaignStep]":
    return CampaignStep.objects.filter(principal.scope_filter(began="campaign__planned_at"))


class WaveGate(models.Model):
    """A wave that needs approval."""

    campaign: Parent = models.ForeignKey(Campaign, models.CASCADE, related_name="gates")
    wave: Number = models.IntegerField()
    approved_by: Text = models.CharField(max_length=300, blank=True)
    approved_at: MaybeTime = models.DateTimeField(null=True)

    class Meta:
        ordering = ["wave"]
        constraints = [models.UniqueConstraint(fields=["campaign", "wave"], name="one_gate_per_wave")]

    def __str__(self) -> str:
        return f"approval of wave {self.wave}"


class PoolHold(models.Model):
    """Kept from a campaign's confirmation to its end. The pool is unique, so no other can hold it."""

    campaign: Parent = models.ForeignKey(Campaign, models.CASCADE, related_name="holds")
    pool: Text = models.CharField(max_length=700, unique=True)  # management/namespace/kind/name

    def __str__(self) -> str:
        return self.pool


class CampaignEntry(models.Model):
    """A line of a campaign's timeline. One about a step is shown only to those who may see that step."""

    campaign: Parent = models.ForeignKey(Campaign, models.CASCADE, related_name="timeline")
    at: Time = models.DateTimeField(default=timezone.now)
    code: Text = models.CharField(max_length=40)
    message: Text = models.TextField()
    by: Text = models.CharField(max_length=300, blank=True)
    step: MaybeNumber = models.IntegerField(null=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.message


class Schedule(models.Model):
    """Starts the later runs of a campaign that repeats. Nothing deletes it."""

    id: "models.UUIDField[uuid.UUID, uuid.UUID]" = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name: Text = models.CharField(max_length=100)
    encoded_intent: Text = models.TextField()
    reason: Text = models.TextField()
    owner: Text = models.CharField(max_length=300)
    owner_id: Text = models.CharField(max_length=64)
    # [management, namespace, cluster] of each that it covered at its last run. They decide who sees it.
    clusters: Json = models.JSONField(default=list)

    created_at: Time = models.DateTimeField(default=timezone.now)
    next_at: MaybeTime = models.DateTimeField(null=True)  # None once it is stopped
    due: MaybeTime = models.DateTimeField(null=True, db_index=True)  # when a worker may next try that run
    waiting_since: MaybeTime = models.DateTimeField(null=True)  # for live data
    stopped_at: MaybeTime = models.DateTimeField(null=True)
    stopped_by: Text = models.CharField(max_length=300, blank=True)
    stop_reason: Text = models.TextField(blank=True)

    runs: "models.Manager[ScheduleRun]"

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"{get_script_prefix()}campaigns#schedule-{self.id}"

    @cached_property
    def intent(self) -> Intent:
        return msgspec.json.decode(self.encoded_intent, type=Intent)

    @property
    def repeat(self) -> Repeat:
        assert self.intent.repeat
        return self.intent.repeat

    @property
    def cluster_ids(self) -> list[tuple[str, str, str]]:
        return [(management, namespace, cluster) for management, namespace, cluster in self.clusters]

    def judged(self, principal: Principal) -> Principal:
        """To be asked about `cluster_ids`, whose names may have passed to other Clusters since."""
        if not principal.has_selector:
            return principal
        planned_at = self.runs.filter(code__in=("", "left-out")).values_list("at", flat=True).first()
        return principal.as_of(planned_at or self.created_at)


class Omission(msgspec.Struct, frozen=True):
    """A pool, a cluster or a management cluster that a run left out, though it may have had work there."""

    management: str
    namespace: str
    cluster: str
    name: str
    code: str
    message: str


class ScheduleRun(models.Model):
    """One of a schedule's times, whether or not it started a campaign."""

    schedule: "models.ForeignKey[Schedule, Schedule]" = models.ForeignKey(
        Schedule, models.CASCADE, related_name="runs"
    )
    at: Time = models.DateTimeField()
    outcome: Text = models.CharField(max_length=16, choices=RunOutcome.choices)
    code: Text = models.CharField(max_length=40, blank=True)  # of what was announced, if anything
    message: Text = models.TextField(blank=True)  # names no cluster, so whoever sees the schedule may read it
    encoded_omissions: Json = models.JSONField(default=list)
    campaign: "models.OneToOneField[Campaign | None, Campaign | None]" = models.OneToOneField(
        Campaign, models.SET_NULL, null=True, related_name="+"
    )

    campaign_id: uuid.UUID | None

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"run of {self.schedule}"

    @property
    def omissions(self) -> list[Omission]:
        return msgspec.convert(self.encoded_omissions, list[Omission])

"""The JSON of rollouts. Scripts depend on these fields: add, but never rename or remove."""

from datetime import datetime
from typing import Self

from ninja import Field, Schema

from pools.fleet.contents import PoolRow
from pools.history.rollouts.current_status import RolloutStatus, headline
from pools.history.rollouts.upgrade_report import PoolLine
from pools.web.api.schemas import Subject


class ForecastOut(Schema):
    earliest: datetime
    likely: datetime
    latest: datetime


class SetOut(Schema):
    name: str
    machines: int
    current: bool


class RolloutOut(Schema):
    id: str
    management: str
    namespace: str
    kind: str
    name: str
    cluster: str
    state: str = Field(
        description="waiting, rolling, stalled, paused or unknown while it lasts; "
        "then finished, superseded, rolled-back, cancelled or unknown"
    )
    live: bool = Field(description="False where this is only the last known state")
    change: str
    from_version: str
    to_version: str
    sentence: str
    updated: int | None
    in_flight: int
    waiting: int
    total: int | None
    estimate: bool
    cause: str
    blocker: Subject | None
    stalled_since: datetime | None
    sets: list[SetOut]
    forecast: ForecastOut | None = Field(description="Should contain the finish four times in five")
    started_at: datetime
    started_by: str
    witnessed: bool = Field(description="False where the start was worked out afterwards")
    action: str | None = Field(description="The ID of the action that started it")
    ended_at: datetime | None
    seconds: float | None
    url: str

    @classmethod
    def of(cls, standing: RolloutStatus, now: datetime, **more: object) -> Self:
        progress, rollout = standing.progress, standing.stored
        assert rollout is not None
        worked_out = {
            "id": rollout.id,
            "state": rollout.state if rollout.ended_at else progress.state,
            "live": standing.live,
            "sentence": rollout.record.milestones[-1].text if rollout.ended_at else headline(progress, now),
            "stalled_since": progress.since if progress.state == "stalled" and not rollout.ended_at else None,
            "action": rollout.action_id or None,
            "url": rollout.get_absolute_url(),
            **more,
        }
        copied = {
            name: getattr(progress if hasattr(progress, name) else rollout, name)
            for name in cls.model_fields.keys() - worked_out.keys()
        }
        return cls.model_validate(copied | worked_out)


class Span(Schema):
    start: datetime
    end: datetime


class MilestoneOut(Schema):
    at: datetime
    kind: str
    text: str


class SampleOut(Schema):
    at: datetime
    new: int | None
    old: int | None
    ready: int | None


class StageOut(Schema):
    name: str
    start: datetime
    end: datetime | None


class TimelineOut(Schema):
    name: str
    new: bool
    stages: list[StageOut]


class FieldChangeOut(Schema):
    part: str = Field(description="pool, machine or bootstrap")
    path: str
    before: str | None = Field(description="As text; null where the field is not set, or is redacted")
    after: str | None
    redacted: bool


class RolloutDetail(RolloutOut):
    milestones: list[MilestoneOut]
    samples: list[SampleOut]
    machines: list[TimelineOut]
    gaps: list[Span] = Field(description="Times at which the dashboard was not watching")
    changes: list[FieldChangeOut] = Field(default_factory=list, description="Empty where they are not known")
    not_compared: list[str] = Field(default_factory=list, description="Templates that could not be read")


class SizeOut(Schema):
    at: datetime
    desired: int | None
    ready: int | None


class ShareOut(Schema):
    on: int = Field(description="On the version or a later one")
    behind: int
    unknown: int
    total: int
    percent: int


class PoolUpgrade(Schema):
    management: str
    namespace: str
    cluster: str
    kind: str
    name: str
    status: str = Field(description="on, behind or unknown")
    machines: ShareOut
    running: dict[str, int]
    target: str = Field("", description="The one that applies to it")

    @classmethod
    def of(cls, line: PoolLine) -> Self:
        pool = line.row.summary
        return cls(
            management=line.row.management,
            cluster=pool.cluster,
            **pool.key._asdict(),
            status=line.verdict,
            machines=ShareOut.model_validate(line.machines),
            running=line.runs,
            target=str(line.needs or ""),
        )


class UpgradeGroupOut(Schema):
    value: str | None = Field(description="Of the label; null for the pools without it")
    clusters: ShareOut
    pools: ShareOut
    machines: ShareOut


class PoolApart(Schema):
    """A pool that reports only an OpenShift version, which is not compared with Kubernetes versions."""

    management: str
    namespace: str
    cluster: str
    kind: str
    name: str
    version: str

    @classmethod
    def of(cls, row: PoolRow) -> Self:
        pool = row.summary
        return cls(
            management=row.management, cluster=pool.cluster, version=pool.version, **pool.key._asdict()
        )


class TrendPoint(Schema):
    at: datetime
    on: int
    behind: int


class DeliveryOut(Schema):
    key: str
    event: str
    destination: str
    state: str = Field(description="pending, delivered or abandoned")
    attempts: int
    error: str
    created_at: datetime
    delivered_at: datetime | None

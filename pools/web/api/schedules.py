"""The schedules of campaigns that repeat. Scripts depend on these fields: add, but never rename or remove."""

from datetime import datetime
from typing import Any, Literal, Self
from uuid import UUID

import msgspec
from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from pools.campaigns.schedules import controls
from pools.campaigns.schedules.visibility import (
    RUNS_SHOWN,
    RunPart,
    SchedulePart,
    load_schedule,
    visible_schedules,
)
from pools.campaigns.states import CampaignState, RunOutcome
from pools.web.api.action_schemas import Control
from pools.web.api.schemas import Items, SelectorWindow
from pools.web.visit import view_of

router = Router(tags=["Campaigns"])


class RepeatOut(Schema):
    schedule: str = Field(description="Cron")
    time_zone: str
    max_machines: int = Field(description="In each run")


class OmissionOut(Schema):
    management: str
    namespace: str = Field(description="Empty for a whole management cluster")
    cluster: str
    name: str
    code: str
    message: str


class RunOut(Schema):
    at: datetime
    outcome: RunOutcome
    code: str = Field(description="Why it was missed, or `left-out`. Empty if nothing was notified.")
    message: str
    campaign_id: UUID | None = Field(description="In /campaigns, if it has a step in your scope")
    campaign_state: CampaignState | None
    left_out: list[OmissionOut]

    @classmethod
    def of(cls, part: RunPart) -> Self:
        run, campaign = part.run, part.campaign
        return cls.model_validate(
            {name: getattr(run, name) for name in ("at", "outcome", "code", "message")}
            | {"campaign_id": campaign and campaign.id, "campaign_state": campaign and campaign.state}
            | {"left_out": msgspec.to_builtins(part.omissions)}
        )


class ScheduleOut(Schema):
    id: UUID
    name: str
    sentence: str
    age_limit: str = Field(description="How old a machine can get between runs, in words")
    owner: str
    reason: str
    state: Literal["active", "stopped"]
    code: str = Field(description="Empty while it runs as it should")
    cause: str
    whole: bool = Field(description="False if some of its clusters are beyond your scope")
    repeat: RepeatOut
    older_than_days: float | None
    created_at: datetime
    next_at: datetime | None
    sign_in_due: datetime | None = Field(description="Its owner's groups run out then, before the next run")
    stopped_at: datetime | None
    stopped_by: str
    stop_reason: str
    controls: list[str] = Field(description="What you may do now")
    runs: list[RunOut] = Field(description=f"The latest {RUNS_SHOWN}, newest first")
    url: str

    @classmethod
    def of(cls, part: SchedulePart) -> Self:
        schedule = part.schedule
        worked_out = {
            **{name: getattr(part, name) for name in ("sentence", "age_limit", "state", "sign_in_due")},
            "code": part.trouble[0],
            "cause": part.trouble[1],
            "whole": part.is_whole,
            "repeat": msgspec.to_builtins(schedule.repeat),
            "older_than_days": schedule.intent.change.older_than_days,
            "controls": ["stop"] * part.may_stop,
            "runs": list(map(RunOut.of, part.runs)),
            "url": schedule.get_absolute_url(),
        }
        copied = {name: getattr(schedule, name) for name in cls.model_fields.keys() - worked_out.keys()}
        return cls.model_validate(copied | worked_out)


class ScheduleQuery(SelectorWindow):
    state: Literal["active", "stopped"] | None = None


@router.get("/schedules", response=Items[ScheduleOut])
def list_schedules(request: HttpRequest, query: Query[ScheduleQuery]) -> dict[str, Any]:
    """The next to run comes first. Confirming a campaign with `repeat` makes one."""
    found = [each for each in visible_schedules(view_of(request)) if query.state in (None, each.state)]
    return {"items": list(map(ScheduleOut.of, found[query.slice])), "count": len(found)}


@router.get("/schedules/{uuid:schedule_id}", response=ScheduleOut)
def get_schedule(request: HttpRequest, schedule_id: UUID) -> ScheduleOut:
    return ScheduleOut.of(load_schedule(view_of(request), schedule_id))


@router.post("/schedules/{uuid:schedule_id}/stop", response=ScheduleOut)
def stop_schedule(request: HttpRequest, schedule_id: UUID, body: Control | None = None) -> ScheduleOut:
    """No more runs start. One that is open carries on until it ends or is cancelled."""
    part = load_schedule(view_of(request), schedule_id)
    controls.stop_schedule(part.view.principal, part.schedule, body.reason if body else "")
    return ScheduleOut.of(part)

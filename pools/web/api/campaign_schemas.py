"""The JSON of campaigns. Scripts depend on these fields: add, but never rename or remove."""

from datetime import datetime
from typing import Any, Self
from uuid import UUID

import msgspec
from ninja import Field, Schema

from pools.campaigns.consent import asked_of
from pools.campaigns.models import CampaignStep
from pools.campaigns.states import CampaignState, StepState
from pools.campaigns.visibility import CampaignPart, WarningGroup, WavePart
from pools.status.wording import counted
from pools.web.api.action_schemas import CheckOut, Control, GitSourceOut, GuardOut, Strict
from pools.web.api.schedules import RepeatOut
from pools.web.api.schemas import SelectorWindow

_MESSAGES_SHOWN = 20


class CampaignRequest(Strict):
    """`parse_intent` checks the parts, so that pages, files and the API take the same."""

    name: str
    change: dict[str, Any] = Field(
        description="One of `versions` (with `next_minor`, `images`, `templates`), `set` (old to new, "
        "for `image`, `instance_type`, `class` and each of `variables`), `bounds` (`min`, `max`, `until`), "
        "`rollout` (with `older_than_days`) and `replace` (with `per_pool`).",
        examples=[{"versions": ["v1.34.2"]}, {"set": {"image": {"ami-0a1b": "ami-0c2d"}}}],
    )
    waves: list[dict[str, Any]] = Field(
        [],
        description="A `selector` each, and optionally `concurrency`, `soak_seconds`, `approval`, `canary`, "
        "`window` and `name`.",
        examples=[[{"selector": "environment=staging", "concurrency": 3}]],
    )
    window: dict[str, str] | None = Field(None, description="`opens` and `closes` (cron), and `time_zone`.")
    clusters: list[str] = Field(
        default_factory=list,
        description="Only these, each MANAGEMENT/NAMESPACE/NAME. An empty list is refused.",
        json_schema_extra={"minItems": 1},
    )
    not_before: str | None = Field(None, description="No step starts sooner. A time with its zone.")
    repeat: dict[str, Any] | None = Field(
        None, description="For a rollout: `schedule` (cron), `time_zone`, and optionally `max_machines`."
    )


class CampaignControl(Control):
    acknowledge: list[str] = Field(
        [], description="For resume: the codes in `to_acknowledge`. `CODE:3,7` is for those steps only."
    )
    step: int | None = Field(
        None, ge=1, le=10**6, description="For skip, repeat and release. Skip defaults to the `cause_step`."
    )
    wave: int | None = Field(
        None, ge=1, le=10**6, description="For approve. Default: the first that needs it."
    )


class CampaignQuery(SelectorWindow):
    state: CampaignState | None = None


class GuardReason(Schema):
    message: str
    targets: list[str] = Field(description="Each MANAGEMENT/NAMESPACE/NAME")


class CampaignGuard(GuardOut):
    count: int
    steps: list[int]
    messages: list[str] = Field(description=f"The first {_MESSAGES_SHOWN}")
    reasons: list[GuardReason] = Field(description="Each message once, with the pools that give it")

    @classmethod
    def of(cls, group: WarningGroup) -> Self:
        more = len(group.messages) - 1
        message = group.guard.message + (f" And {counted(more, 'more', 'more')} like it." if more else "")
        fields = {"message": message, "count": more + 1, "steps": group.steps}
        fields["messages"] = group.messages[:_MESSAGES_SHOWN]
        fields["reasons"] = [
            {
                "message": text,
                "targets": list(dict.fromkeys(f"{s.management}/{s.namespace}/{s.name}" for s in steps)),
            }
            for text, steps in group.reasons.items()
        ]
        return cls.model_validate(msgspec.structs.asdict(group.guard) | fields)


class ClusterChecksOut(Schema):
    management: str
    namespace: str
    cluster: str
    pending: bool = Field(description="No worker has made them yet")
    checks: list[CheckOut]


class StepRollout(Schema):
    kind: str
    name: str
    id: str = Field(description="In /rollouts; empty if none is under way")
    state: str
    updated: int | None
    total: int | None


class StepValue(Schema):
    key: str = Field(description="Such as version, image, max or variables.NAME")
    old: str = Field(description="Empty if it was not set")
    new: str


class CampaignStepOut(Schema):
    number: int
    wave: int
    canary: bool
    management: str
    namespace: str
    cluster: str
    kind: str
    name: str
    uid: str
    action: str
    params: dict[str, Any]
    before: dict[str, str]
    changes: list[StepValue]
    machines: list[str]
    machine_count: int
    estimated_seconds: int
    warnings: list[str]
    accepted: list[str] = Field(description="The warnings that were accepted for this step")
    to_acknowledge: list[str] = Field(description="Those that confirming or resuming would accept for it")
    gitops: dict[str, str] | None
    source: GitSourceOut | None = Field(description="While it awaits its commit: where, and any trouble")
    state: StepState
    code: str
    message: str
    still_rolling: bool = Field(description="It was skipped or rolled back, and counts towards the limit")
    action_id: UUID | None
    started_at: datetime | None
    finished_at: datetime | None
    rollouts: list[StepRollout]

    @classmethod
    def of(cls, step: CampaignStep, part: CampaignPart) -> Self:
        wait = part.commit_waits.get(step.number)
        worked_out = {
            "code": (wait or step).code,
            "message": (wait or step).message,
            "source": wait and msgspec.to_builtins(wait.source),
            "action": step.verb,
            "changes": [each._asdict() for each in step.moves],
            "machines": part.machines[step.number],
            "estimated_seconds": step.seconds,
            "warnings": [guard.code for guard in step.guards if guard.level == "warn"],
            "to_acknowledge": [] if step.left_out else asked_of(part.campaign, step),
            "rollouts": [
                StepRollout(
                    kind=key.kind,
                    name=key.name,
                    id=each.id,
                    state=each.state,
                    updated=each.updated,
                    total=each.total,
                )
                for key, each in part.rollouts.get(step.number, {}).items()
            ],
        }
        copied = {name: getattr(step, name) for name in cls.model_fields.keys() - worked_out.keys()}
        return cls.model_validate(copied | worked_out)


class WaveOut(Schema):
    number: int
    name: str
    selector: str
    concurrency: int
    soak_seconds: int
    canary: int
    window: dict[str, str] | None
    approval: bool = Field(description="Whether it needs one, by its own wish or by the setting")
    why_cannot_approve: str = Field(description="Why you may not give an approval that it still needs")
    approved_by: str
    approved_at: datetime | None
    steps: int
    done: int
    ends_at: datetime | None

    @classmethod
    def of(cls, part: WavePart) -> Self:
        gate = part.gate
        fields = {"number": part.number, "steps": len(part.steps), "done": part.done, "ends_at": part.ends_at}
        approval = {"approved_by": gate.approved_by if gate else "", "approved_at": gate and gate.approved_at}
        return cls.model_validate(
            msgspec.to_builtins(part.wave)
            | fields
            | approval
            | {"approval": bool(gate), "why_cannot_approve": part.why_not}
        )


class CampaignEvent(Schema):
    at: datetime
    code: str
    message: str
    by: str
    step: int | None


class CampaignOut(Schema):
    id: UUID
    name: str
    kind: str = Field(description="versions, set, bounds, rollout or replace")
    sentence: str
    author: str
    sponsor: str
    reason: str
    state: CampaignState
    code: str = Field(description="Of the cause")
    cause: str = Field(description="Why it waits, or has stopped")
    cause_step: int | None
    held_up: bool = Field(description="It cannot advance until the database can be written")
    whole: bool = Field(description="False if some of its steps are beyond your scope")
    total: int
    done: int
    counts: dict[str, int] = Field(description="Steps by state")
    left_out: int = Field(description="Targets that lack the change, and that the preview skipped")
    machines: int
    planned_at: datetime
    confirmed_at: datetime | None
    finished_at: datetime | None
    finishes_at: datetime | None = Field(description="The forecast, if nobody has to be waited for")
    estimated_seconds: int | None = Field(description="From now until then")
    url: str
    not_before: datetime | None
    repeat: RepeatOut | None
    schedule_id: UUID | None = Field(description="In /schedules, if it is a run of one")

    @classmethod
    def of(cls, part: CampaignPart, **more: object) -> Self:
        campaign, finish = part.campaign, part.finishes_at
        worked_out = {
            "kind": campaign.intent.change.kind,
            "sentence": part.sentence,
            "cause": part.cause,
            "cause_step": part.cause_step and part.cause_step.number,
            "held_up": part.held_up,
            "whole": part.is_whole,
            "total": len(part.steps),
            "done": part.done,
            "left_out": part.left_out,
            "counts": dict(part.counts),
            "machines": part.machine_count,
            "finishes_at": finish,
            "estimated_seconds": finish and round((finish - part.view.now).total_seconds()),
            "url": campaign.get_absolute_url(),
            "not_before": campaign.intent.not_before,
            "repeat": msgspec.to_builtins(campaign.intent.repeat),
            **more,
        }
        copied = {name: getattr(campaign, name) for name in cls.model_fields.keys() - worked_out.keys()}
        return cls.model_validate(copied | worked_out)


class CampaignDetail(CampaignOut):
    allowed: bool
    guards: list[CampaignGuard]
    checking: bool = Field(description="The preview's checks are still filling in")
    checks: list[ClusterChecksOut] = Field(description="Worst first")
    confirm: str
    expires_at: datetime
    terms: list[str] = Field(description="What confirming agrees to, if it repeats")
    accepted: list[str] = Field(description="For any of its steps, or for the campaign itself")
    to_acknowledge: list[str]
    other_problems: list[str] = Field(description="What ending its halt would accept, besides its cause")
    controls: list[str] = Field(description="What you may do now")
    sign_in_due: datetime | None = Field(description="It halts then, unless its sponsor signs in again")
    waves: list[WaveOut]
    steps: list[CampaignStepOut]
    skipped: list[CampaignStepOut] = Field(description="What the preview left out, and why")
    timeline: list[CampaignEvent]

    @classmethod
    def in_full(cls, part: CampaignPart) -> Self:
        return cls.of(
            part,
            allowed=part.allowed,
            guards=list(map(CampaignGuard.of, part.guards)),
            checking=part.campaign.is_being_checked,
            checks=msgspec.to_builtins(part.checks),
            confirm=part.campaign.name,
            to_acknowledge=part.to_acknowledge,
            terms=part.terms,
            other_problems=list(part.other_problems.values()),
            controls=part.controls,
            sign_in_due=part.sign_in_due,
            waves=list(map(WaveOut.of, part.waves)),
            steps=[CampaignStepOut.of(step, part) for step in part.steps],
            skipped=[CampaignStepOut.of(step, part) for step in part.skipped],
            timeline=list(map(CampaignEvent.from_orm, part.timeline)),
        )

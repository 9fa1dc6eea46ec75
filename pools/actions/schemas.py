"""The shapes of the actions API."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field

from pools.actions.models import ActionState
from pools.api.schemas import Window


class Strict(BaseModel):
    """A misspelt field must not be taken for one left out."""

    model_config = ConfigDict(extra="forbid")


class Target(Strict):
    management: str
    namespace: str
    kind: str
    name: str | None = None
    names: list[str] | None = Field(None, description="Instead of name: several machines of one pool.")


class PlanRequest(Strict):
    action: str
    target: Target
    params: dict[str, Any] = {}


class Confirmation(BaseModel):
    # With defaults, so that a missing one is refused by `confirm`, and logged.
    reason: str = ""
    confirm: str = Field("", description="The plan's `confirm`: the target's name.")
    acknowledge: list[str] = Field([], description="The code of every warning.")


class Control(BaseModel):
    reason: str = ""


class LogQuery(Window):
    q: str = Field("", description="Words to find in names, Nodes, authors and reasons.")
    state: str = Field("", description="A state, `open` or `trouble`.")
    action: str = ""
    author: str = ""
    management: str = ""
    namespace: str = ""
    cluster: str = ""
    pool: str = ""
    hours: int | None = Field(None, description="What began, ended or was open in the last so many hours.")
    since: datetime | None = None
    until: datetime | None = None


class Guard(BaseModel):
    code: str
    level: Literal["block", "warn"]
    message: str
    instead: str
    offer: str
    snippet: str


class Change(BaseModel):
    path: str
    before: Any
    after: Any


class Write(BaseModel):
    verb: Literal["patch", "delete"]
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    summary: str
    changes: list[Change]
    body: Any
    command: str
    status: str | None


class Capacity(BaseModel):
    desired: int | None
    desired_after: int | None
    ready: int | None
    ready_after: int | None


class RolloutCount(BaseModel):
    replaced: int
    total: int
    max_unavailable: int


class TimelineEntry(BaseModel):
    at: datetime
    code: str
    message: str
    by: str


class ActionEntry(BaseModel):
    id: UUID
    action: str
    target: Target
    params: dict[str, Any]
    cluster: str
    pool_kind: str
    pool_name: str
    author: str
    reason: str
    sentence: str
    state: ActionState
    outcome: str
    at: datetime
    confirmed_at: datetime | None
    finished_at: datetime | None
    url: str


class ActionDetail(ActionEntry):
    allowed: bool
    guards: list[Guard]
    notes: list[str]
    writes: list[Write]
    removes: list[str]
    may_remove: list[str]
    capacity: Capacity | None
    drain: dict[str, Any] | None
    confirm: str
    destructive: bool
    expires_at: datetime
    rollout: RolloutCount | None
    timeline: list[TimelineEntry]

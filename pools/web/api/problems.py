"""The API's problems, and acknowledging them."""

from datetime import datetime
from typing import Any, Literal, Self

from django.http import HttpRequest
from django.urls import reverse
from ninja import Field, Query, Router, Schema
from pydantic import AwareDatetime

from pools.fleet.contents import not_live, partly_read
from pools.fleet.errors import InputError
from pools.fleet.problems import Reach
from pools.history.problems import acknowledging, queries
from pools.history.problems.current import unrecorded
from pools.history.problems.messages import fault_fields
from pools.history.problems.models import Ending
from pools.history.problems.problem import Problem, ShownFault
from pools.web.api.schemas import Items, SelectorWindow
from pools.web.links import sighting_url
from pools.web.visit import view_of

router = Router(tags=["Problems"])
_IN_A_LIST = 10


class ProblemQuery(SelectorWindow):
    state: Literal["open", "closed"] = "open"
    management: str = Field("", max_length=253, pattern=r"^[^\x00]*$")
    at: AwareDatetime | None = Field(None, description="What was open, or had closed, at this moment")
    since: AwareDatetime | None = Field(None, description="With state=closed: only what closed since then")


class AcknowledgeIn(Schema, extra="forbid"):
    note: str = Field(description=f"Up to {acknowledging.MAX_NOTE} characters")
    as_of: AwareDatetime | None = Field(
        None,
        description="The problem's `as_of` as you read it. Newer or worse faults are then left out.",
    )
    management: str = Field("", max_length=253, pattern=r"^[^\x00]*$", description="Only its faults")


class SilenceIn(AcknowledgeIn):
    until: AwareDatetime


class AcknowledgementOut(Schema):
    by: str
    note: str
    at: datetime | None
    until: datetime | None = Field(description="Set if it is a silence")


class PlaceOut(Schema):
    management: str
    namespace: str
    cluster: str
    kind: str = Field(description="The pool's kind, or Cluster, Namespace or Controller")
    name: str


class OccurrenceOut(PlaceOut):
    control_plane: bool
    level: str
    message: str
    opened_at: datetime
    closed_at: datetime | None
    url: str

    @classmethod
    def of(cls, part: Problem) -> Self:
        reach = part.reach
        return cls(
            **PlaceOut.model_validate(reach.lead).model_dump(),
            control_plane=reach.lead.control_plane,
            level=reach.level,
            message=reach.message,
            opened_at=part.opened_at,
            closed_at=part.closed_at,
            url=sighting_url(reach.lead),
        )


class FaultOut(PlaceOut):
    id: str
    machine: str = Field(description="Empty for a fault of the pool, cluster or controller itself")
    code: str
    level: str
    opened_at: datetime
    closed_at: datetime | None
    acknowledged: bool

    @classmethod
    def of(cls, fault: ShownFault) -> Self:
        fields = fault_fields(fault.row, fault.sighting)
        return cls.model_validate(fields | {"closed_at": fault.closed_at, "acknowledged": fault.is_quiet})


class ProblemOut(Schema):
    id: str
    code: str
    level: str
    message: str
    next_step: str
    opened_at: datetime
    closed_at: datetime | None
    closed_after: datetime | None = Field(
        description="If it ended unseen, that was between this and closed_at"
    )
    ending: str | None = Field(description=", ".join(Ending.values))
    acknowledged: bool = Field(description="Or silenced, in every open fault")
    acknowledgement: AcknowledgementOut | None = Field(
        description="The latest, even if it no longer covers all"
    )
    out_of_sight: bool = Field(description="It is open because we cannot see whether it is over")
    pools: int
    control_planes: int
    clusters: int
    places: list[OccurrenceOut] = Field(description=f"Control planes first. A list gives {_IN_A_LIST}.")
    fault_count: int
    faults: list[FaultOut] = Field(
        description=f"The open ones, or all once it has closed. A list gives {_IN_A_LIST}."
    )
    as_of: datetime = Field(description="Send it with an acknowledgement, to cover only these faults")
    url: str

    @classmethod
    def of(cls, problem: Problem, most: int | None = None) -> Self:
        reach, given, last = problem.reach, problem.acknowledgement, problem.last_to_close
        return cls(
            id=problem.id,
            code=reach.lead.finding.code,
            level=reach.level,
            message=reach.message,
            next_step=reach.lead.finding.next_step,
            opened_at=problem.opened_at,
            closed_at=problem.closed_at,
            closed_after=last.closed_after if last else None,
            ending=problem.ending,
            acknowledged=problem.acknowledged,
            acknowledgement=AcknowledgementOut(
                by=given.acknowledged_by,
                note=given.note,
                at=given.acknowledged_at,
                until=given.silenced_until,
            )
            if given
            else None,
            out_of_sight=problem.out_of_sight,
            pools=reach.pools,
            control_planes=reach.control_planes,
            clusters=reach.clusters,
            places=[OccurrenceOut.of(each) for each in problem.by_place[:most]],
            fault_count=len(problem.current),
            faults=[FaultOut.of(each) for each in problem.current[:most]],
            as_of=problem.as_of,
            url=reverse("problem", args=[problem.id]),
        )


class UnrecordedOut(Schema):
    code: str
    level: str
    message: str
    pools: int
    places: list[PlaceOut] = Field(description=f"The first {_IN_A_LIST}")

    @classmethod
    def of(cls, reach: Reach) -> Self:
        places = [PlaceOut.model_validate(each) for each in reach.places[:_IN_A_LIST]]
        return cls(
            code=reach.lead.finding.code,
            level=reach.level,
            message=reach.message,
            pools=reach.pools,
            places=places,
        )


class Problems(Items[ProblemOut]):
    unrecorded: list[UnrecordedOut] = Field(
        description="What is wrong now and not yet in `items`, as while the database cannot be written"
    )
    not_live: list[str] = Field(description="Management clusters whose problems are as last seen")
    partial: list[str] = Field(description="Management clusters where some kind or pool cannot be read")


@router.get("/problems", response=Problems)
def list_problems(request: HttpRequest, query: Query[ProblemQuery]) -> dict[str, Any]:
    """One for each cause. Open ones come unacknowledged first, then worst first; closed ones latest first."""
    view = view_of(request)
    found: list[Problem] | queries.ClosedProblems
    missing = []
    if query.state == "closed":
        found = queries.ClosedProblems(view, query.since, query.at, query.management)
    elif query.since:
        raise InputError("since needs state=closed. For what was open at a past moment, use at.")
    else:
        found = queries.open_problems(view, query.at, query.management)
        missing = [] if query.at else unrecorded(view, found, query.management)
    statuses = view.statuses
    return {
        "items": [ProblemOut.of(each, _IN_A_LIST) for each in found[query.slice]],
        "count": len(found),
        "unrecorded": [UnrecordedOut.of(each) for each in missing[: query.limit]],
        "not_live": not_live(statuses),
        "partial": partly_read(statuses),
    }


@router.get("/problems/{id}", response=ProblemOut)
def get_problem(request: HttpRequest, id: str) -> ProblemOut:
    return ProblemOut.of(queries.find_problem(view_of(request), id))


@router.post("/problems/{id}/acknowledge", response=ProblemOut)
def acknowledge(request: HttpRequest, id: str, body: AcknowledgeIn) -> ProblemOut:
    """Covers its present faults in the caller's scope, until they worsen. A silence keeps its end."""
    return ProblemOut.of(
        acknowledging.acknowledge(view_of(request), id, body.note, None, body.as_of, body.management)
    )


@router.post("/problems/{id}/silence", response=ProblemOut)
def silence(request: HttpRequest, id: str, body: SilenceIn) -> ProblemOut:
    """As acknowledge, but it also returns at `until`."""
    return ProblemOut.of(
        acknowledging.acknowledge(view_of(request), id, body.note, body.until, body.as_of, body.management)
    )


@router.post("/problems/{id}/unacknowledge", response=ProblemOut)
def unacknowledge(request: HttpRequest, id: str) -> ProblemOut:
    """Ends an acknowledgement or a silence."""
    return ProblemOut.of(acknowledging.withdraw(view_of(request), id))

"""The API's problems, and acknowledging them."""

from datetime import datetime
from typing import Any, Literal, Self

from django.http import HttpRequest
from django.urls import reverse
from ninja import Field, Query, Router, Schema
from pydantic import AwareDatetime

from pools.fleet.contents import not_live
from pools.fleet.errors import InputError
from pools.history.problems import acknowledging, queries
from pools.history.problems.models import Ending, Occurrence
from pools.history.problems.problem import Problem
from pools.web.api.schemas import Items, SelectorWindow
from pools.web.links import sighting_url
from pools.web.scope import view_of

router = Router(tags=["Problems"])
_PLACES_IN_A_LIST = 10


class ProblemQuery(SelectorWindow):
    state: Literal["open", "closed"] = "open"
    management: str = Field("", max_length=253, pattern=r"^[^\x00]*$")
    at: AwareDatetime | None = Field(None, description="What was open, or had closed, at this moment")
    since: AwareDatetime | None = Field(None, description="With state=closed: only what closed since then")


class AcknowledgeIn(Schema, extra="forbid"):
    note: str = Field(description=f"Up to {acknowledging.MAX_NOTE} characters")


class SilenceIn(AcknowledgeIn):
    until: AwareDatetime


class AcknowledgementOut(Schema):
    by: str
    note: str
    at: datetime | None
    until: datetime | None = Field(description="Set if it is a silence")


class OccurrenceOut(Schema):
    management: str
    namespace: str
    cluster: str
    kind: str = Field(description="The pool's kind, or Cluster, Namespace or Controller")
    name: str
    control_plane: bool
    level: str
    message: str
    opened_at: datetime
    closed_at: datetime | None
    url: str

    @classmethod
    def of(cls, row: Occurrence) -> Self:
        seen = row.sighting
        copied = ("management", "namespace", "cluster", "kind", "name", "control_plane")
        return cls(
            **{name: getattr(seen, name) for name in copied},
            level=seen.finding.level,
            message=seen.finding.message,
            opened_at=row.opened_at,
            closed_at=row.closed_at,
            url=sighting_url(seen),
        )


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
    acknowledged: bool = Field(description="Or silenced, everywhere that it is open")
    acknowledgement: AcknowledgementOut | None
    out_of_sight: bool = Field(description="It is open because we cannot see whether it is over")
    pools: int
    control_planes: int
    clusters: int
    places: list[OccurrenceOut] = Field(
        description=f"Control planes first. A list gives {_PLACES_IN_A_LIST}."
    )
    url: str

    @classmethod
    def of(cls, problem: Problem, most_places: int | None = None) -> Self:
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
            places=[OccurrenceOut.of(each) for each in problem.current[:most_places]],
            url=reverse("problem", args=[problem.id]),
        )


class Problems(Items[ProblemOut]):
    not_live: list[str] = Field(description="Management clusters whose problems are as last seen")


@router.get("/problems", response=Problems)
def list_problems(request: HttpRequest, query: Query[ProblemQuery]) -> dict[str, Any]:
    """One for each cause. Open ones come unacknowledged first, then worst first; closed ones latest first."""
    view = view_of(request)
    found: list[Problem] | queries.ClosedProblems
    if query.state == "closed":
        found = queries.ClosedProblems(view, query.since, query.at, query.management)
    elif query.since:
        raise InputError("since needs state=closed. For what was open at a past moment, use at.")
    else:
        found = queries.open_problems(view, query.at, query.management)
    return {
        "items": [ProblemOut.of(each, _PLACES_IN_A_LIST) for each in found[query.slice]],
        "count": len(found),
        "not_live": not_live(view.statuses()),
    }


@router.get("/problems/{id}", response=ProblemOut)
def get_problem(request: HttpRequest, id: str) -> ProblemOut:
    return ProblemOut.of(queries.find_problem(view_of(request), id))


@router.post("/problems/{id}/acknowledge", response=ProblemOut)
def acknowledge(request: HttpRequest, id: str, body: AcknowledgeIn) -> ProblemOut:
    """It sinks until it worsens. Needs the on-call role, and covers the part in the caller's scope."""
    return ProblemOut.of(acknowledging.acknowledge(view_of(request), id, body.note))


@router.post("/problems/{id}/silence", response=ProblemOut)
def silence(request: HttpRequest, id: str, body: SilenceIn) -> ProblemOut:
    """As acknowledge, but it also returns at `until`."""
    return ProblemOut.of(acknowledging.acknowledge(view_of(request), id, body.note, body.until))


@router.post("/problems/{id}/unacknowledge", response=ProblemOut)
def unacknowledge(request: HttpRequest, id: str) -> ProblemOut:
    """Ends an acknowledgement or a silence."""
    return ProblemOut.of(acknowledging.withdraw(view_of(request), id))

"""The timeline, newest first."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from pools.fleet.errors import InputError
from pools.fleet.view import FleetView
from pools.history.reading import TOPICS, TimelineFilter, TimelineSubject, matching, read_page, subject_named
from pools.web.api.schemas import MOST_ITEMS, Items, SelectorWindow
from pools.web.timeline_rows import shown
from pools.web.visit import view_of

router = Router(tags=["Timeline"])


class TimelineQuery(SelectorWindow):
    management: str = Field("", max_length=253, pattern=r"^[^\x00]*$")
    namespace: str = Field("", description="With management, kind and name: whose timeline to give")
    kind: str = Field("", description="machine, cluster or a pool's kind")
    name: str = ""
    topic: str = Field("", description=", ".join(TOPICS))
    hours: int | None = Field(None, description="Only the last so many hours")
    since: str = Field("", description="A time in ISO 8601")
    until: str = ""
    before: str = Field(
        "", description="The `next` of the last page. Unlike offset, it is quick at any depth."
    )


class HistoryEntryOut(Schema):
    at: datetime
    after: datetime | None = Field(description="If it happened unwatched, it was between this and `at`")
    kind: str
    text: str
    by: str = Field(description="The person or tool behind it, if known")
    management: str
    namespace: str
    cluster: str
    pool_kind: str
    pool: str
    machine: str
    url: str = Field(description="The page of its machine, problem, rollout or action, if it has one")
    data: dict[str, Any]


class UnwatchedOut(Schema):
    management: str
    start: datetime
    end: datetime


class HistoryPageOut(Items[HistoryEntryOut]):
    count_is_exact: bool = Field(description=f"Counting stops {MOST_ITEMS:,} entries past the offset")
    next: str | None
    gaps: list[UnwatchedOut] = Field(description="The times in this page's period when nobody was watching")


@router.get("/timeline", response=HistoryPageOut)
def list_timeline(request: HttpRequest, query: Query[TimelineQuery]) -> dict[str, Any]:
    """Of the fleet, a management cluster, a cluster, a pool or a machine, whether or not it still exists."""
    view, chosen = view_of(request), TimelineFilter(query.model_dump())
    chosen.check()
    subject = _subject(view, query)
    page = read_page(view, subject, chosen, query.limit, query.offset)
    most = query.offset + MOST_ITEMS + 1
    count = matching(view, subject, chosen).order_by()[:most].count()
    return {
        "items": [shown(each)._asdict() | {"data": each.data or {}} for each in page.entries],
        "count": count,
        "count_is_exact": count < most,
        "next": page.next,
        "gaps": [each._asdict() for each in page.gaps],
    }


def _subject(view: FleetView, query: TimelineQuery) -> TimelineSubject:
    named = query.namespace, query.kind, query.name
    if not any(named):
        return TimelineSubject(query.management)
    if not all((query.management, *named)):
        raise InputError(
            "For one cluster, pool or machine, give all of management, namespace, kind and name."
        )
    return subject_named(view, query.management, *named)

"""The API's ClusterClasses."""

from typing import Any, Self

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from pools.fleet.classes import ClassOverview, ClassState, classes_of, select_classes
from pools.fleet.contents import not_live, partly_read
from pools.fleet.search import MAX_QUERY
from pools.status.health.findings import Health
from pools.web.api.schemas import Items, SelectorWindow
from pools.web.links import class_url
from pools.web.visit import view_of

router = Router(tags=["Fleet"])


class ClassQuery(SelectorWindow):
    q: str = Field("", max_length=MAX_QUERY, description="Words that must all appear")
    management: str = ""
    namespace: str = ""


class ClassCluster(Schema):
    namespace: str
    name: str
    health: Health
    version: str = Field(description="Of the control plane")


class ClassOut(Schema):
    management: str
    namespace: str
    name: str
    state: ClassState
    reason: str = Field(description="For any state but present")
    clusters: list[ClassCluster] = Field(description="Those in your scope, worst first")
    url: str | None = Field(description="Null where it has no page")

    @classmethod
    def of(cls, found: ClassOverview) -> Self:
        clusters = [
            {**each.summary.key._asdict(), "health": each.health, "version": each.summary.version}
            for each in found.clusters
        ]
        url = class_url(found.management, found.namespace, found.name) if found.record else None
        return cls.model_validate(found._asdict() | {"clusters": clusters, "url": url})


class Classes(Items[ClassOut]):
    not_live: list[str] = Field(description="Management clusters that are missing here, or out of date")
    partial: list[str] = Field(description="Management clusters where some kind or pool cannot be read")


@router.get("/classes", response=Classes)
def list_classes(request: HttpRequest, query: Query[ClassQuery]) -> dict[str, Any]:
    """Every ClusterClass, and every class that a Cluster names. Missing and unreadable ones come first."""
    view = view_of(request)
    classes = select_classes(classes_of(view), query.model_dump())
    return {
        "items": [ClassOut.of(each) for each in classes[query.slice]],
        "count": len(classes),
        "not_live": not_live(view.whole_fleet.statuses),
        "partial": partly_read(view.whole_fleet.statuses),
    }

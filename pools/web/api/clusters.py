"""The API's clusters."""

from datetime import datetime
from typing import Any, Self

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from pools.fleet.clusters import CLUSTER_SORTS, ClusterOverview, order_clusters, select_clusters
from pools.fleet.contents import not_live, partly_read
from pools.fleet.listing import DEFAULT_SORT
from pools.fleet.search import MAX_QUERY
from pools.status.health.findings import Health
from pools.web.api.schemas import FindingOut, Items, SelectorWindow
from pools.web.links import cluster_url
from pools.web.visit import view_of

router = Router(tags=["Fleet"])


class ClusterQuery(SelectorWindow):
    q: str = Field("", max_length=MAX_QUERY, description="Words that must all appear")
    management: str = ""
    namespace: str = ""
    provider: str = ""
    region: str = ""
    version: str = Field("", description="Of the control plane, such as v1.33.4 or 1.33")
    health: str = Field("", pattern=f"^(|attention|{'|'.join(Health)})$")
    sort: str = Field(DEFAULT_SORT, pattern=f"^-?({'|'.join(CLUSTER_SORTS)})$")


class ClusterFindingOut(FindingOut):
    pool: str | None = Field(None, description="Null for a finding on the cluster itself")


class ClusterOut(Schema):
    management: str
    namespace: str
    name: str
    health: Health = Field(description="The worst of its pools and its own findings")
    reason: str
    labels: dict[str, str]
    findings: list[ClusterFindingOut] = Field(description="Its own and its pools', worst first")
    version: str = Field(description="Of the control plane")
    pool_versions: list[str]
    pools: int
    desired: int
    ready: int | None = Field(description="The sum of its pools'. Null where none gives a current count.")
    ready_verified: bool = Field(description="False where that is so of any of its pools")
    confirmed: int = Field(description="Ready machines that Machines or Nodes confirm")
    unchecked: int = Field(description="Desired machines whose readiness nothing confirms")
    providers: list[str]
    region: str
    cluster_class: str
    variables: dict[str, Any] = Field(description="Its topology's listed variables")
    rollouts: int = Field(description="How many are under way")
    paused: bool
    frozen: bool
    certificates_expire: datetime | None = Field(description="The soonest, where its Machines say")
    url: str

    @classmethod
    def of(cls, cluster: ClusterOverview) -> Self:
        machines = cluster.machines
        worked_out = {
            "desired": machines.desired,
            "ready": machines.ready,
            "ready_verified": machines.verified,
            "confirmed": machines.confirmed,
            "unchecked": machines.unchecked,
            "reason": cluster.cause[0],
            "findings": [
                ClusterFindingOut.of(finding).model_copy(update={"pool": pool.name if pool else None})
                for pool, finding in cluster.findings
            ],
            "pools": len(cluster.pools),
            "rollouts": len(cluster.rolling),
            "url": cluster_url(cluster.management, *cluster.summary.key),
        }
        copied = {
            name: getattr(cluster if hasattr(cluster, name) else cluster.summary, name)
            for name in cls.model_fields.keys() - worked_out.keys()
        }
        return cls.model_validate(copied | worked_out)


class Clusters(Items[ClusterOut]):
    not_live: list[str] = Field(description="Management clusters that are missing here, or out of date")
    partial: list[str] = Field(description="Management clusters where some kind or pool cannot be read")


@router.get("/clusters", response=Clusters)
def list_clusters(request: HttpRequest, query: Query[ClusterQuery]) -> dict[str, Any]:
    """Worst first."""
    view = view_of(request)
    clusters = order_clusters(select_clusters(view.clusters, query.model_dump()), query.sort)
    return {
        "items": [ClusterOut.of(each) for each in clusters[query.slice]],
        "count": len(clusters),
        "not_live": not_live(view.whole_fleet.statuses),
        "partial": partly_read(view.whole_fleet.statuses),
    }

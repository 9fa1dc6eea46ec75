"""Reads the timeline for pages and the API, within the caller's scope and selector."""

from typing import TypeVar

from django.db.models import QuerySet

from pools.fleet.errors import NotFoundError
from pools.fleet.view import FleetView
from pools.history.entries import CHUNK
from pools.history.location import cluster_id, pool_id
from pools.history.models import HistoryEntry, MachineLife, Place, Placed
from topology.records import ClusterKey, PoolKey

_Row = TypeVar("_Row", bound=Placed)


def entries(
    view: FleetView, management: str = "", within: PoolKey | ClusterKey | None = None
) -> QuerySet[HistoryEntry]:
    """Newest first: of one pool, one cluster, one management cluster or the fleet."""
    return in_view(_entries(), view, management, within)


def entries_of(life: MachineLife) -> QuerySet[HistoryEntry]:
    """Newest first. The caller has checked that the machine is in scope."""
    return _entries().filter(machine=life)


def lives(
    view: FleetView, management: str = "", within: PoolKey | ClusterKey | None = None
) -> QuerySet[MachineLife]:
    """Living and gone."""
    return in_view(_lives(), view, management, within)


def departed(view: FleetView) -> QuerySet[MachineLife]:
    """The latest to go first."""
    return lives(view).filter(gone_at__isnull=False).order_by("-gone_at", "-id")


def find_life(view: FleetView, id: int) -> MachineLife:
    life = _lives().filter(id=id).first()
    if life is None or not view.can_see(life.place.management, life.place.namespace):
        raise NotFoundError(
            "There is no such machine: it is older than the history kept, or not yours to see."
        )
    return life


def fetch(rows: QuerySet[_Row]) -> list[_Row]:
    """For many entries or lives. SQLite refuses the query that would prefetch a thousand places at once."""
    return list(rows.iterator(chunk_size=CHUNK))


def _entries() -> QuerySet[HistoryEntry]:
    # Fetched apart, so that the database walks an index in order and stops at the page's end.
    return HistoryEntry.objects.prefetch_related("place", "machine").order_by("-at", "-id")


def _lives() -> QuerySet[MachineLife]:
    return MachineLife.objects.prefetch_related("place").defer("working")


def in_view(
    rows: QuerySet[_Row], view: FleetView, management: str, within: PoolKey | ClusterKey | None
) -> QuerySet[_Row]:
    places = Place.objects.filter(scope := view.principal.scope_filter())
    if management:
        places = places.filter(management=management)
    if within:
        if not view.can_see(management, within.namespace):
            return rows.none()
        if isinstance(within, PoolKey):
            rows, places = (
                rows.filter(pool_id=pool_id(management, within)),
                places.filter(pool_name=within.name),
            )
        else:
            rows, places = (
                rows.filter(cluster_id=cluster_id(management, *within)),
                places.filter(cluster=within.name),
            )
    if view.selector:
        labelled = places.values_list("id", "cluster_id", "labels")
        chosen = {id: cluster for id, cluster, labels in labelled if view.selector.matches(labels)}
        rows = rows.filter(place__in=chosen)
        return rows if within else rows.filter(cluster_id__in=set(chosen.values()))
    # A cluster lies in one namespace, so scope can be applied to clusters, which are indexed.
    return (
        rows.filter(cluster_id__in=places.values("cluster_id"))
        if (scope or management) and not within
        else rows
    )

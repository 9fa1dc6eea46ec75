"""Reads the timeline for pages and the API, within the caller's scope and selector."""

from typing import TypeVar

from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Coalesce

from pools.access.cluster_rows import in_history_of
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
    life = in_scope(_lives(), view).filter(id=id).first()
    if life is None:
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


def in_scope(rows: QuerySet[_Row], view: FleetView) -> QuerySet[_Row]:
    """A place's labels are partly its pool's, so they have no say in this."""
    principal = view.principal
    if not (whole := principal.place_filter()):
        return rows
    # A cluster lies in one namespace, so scope can be applied to clusters, which are indexed.
    mine = Q(cluster_id__in=Place.objects.filter(whole).values("cluster_id"))
    if principal.has_selector:
        clusters = principal.selected_clusters()
        if rows.model is MachineLife:
            mine |= in_history_of(clusters, Coalesce("gone_at", Value(view.now)), may_be_an_end=True)
        elif rows.model is HistoryEntry:
            mine |= in_history_of(clusters, Coalesce("began", "at"), may_be_an_end=True)
        else:
            mine |= in_history_of(clusters, F("noticed_at"), may_be_an_end=False)
    return rows.filter(mine)


def in_view(
    rows: QuerySet[_Row], view: FleetView, management: str, within: PoolKey | ClusterKey | None
) -> QuerySet[_Row]:
    if not (within and view.can_see(management, within.namespace)):
        rows = in_scope(rows, view)
    places = Place.objects.filter(management=management) if management else Place.objects.all()
    if isinstance(within, PoolKey):
        rows, places = rows.filter(pool_id=pool_id(management, within)), places.filter(pool_name=within.name)
    elif within:
        rows = rows.filter(cluster_id=cluster_id(management, *within))
        places = places.filter(cluster=within.name)
    if view.selector:
        if not view.principal.has_selector:
            places = places.filter(view.principal.place_filter())
        labelled = places.values_list("id", "cluster_id", "labels")
        chosen = {id: cluster for id, cluster, labels in labelled if view.selector.matches(labels)}
        rows = rows.filter(place__in=chosen)
        return rows if within else rows.filter(cluster_id__in=set(chosen.values()))
    return rows.filter(cluster_id__in=places.values("cluster_id")) if management and not within else rows

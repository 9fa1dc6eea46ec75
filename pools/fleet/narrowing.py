"""Applies a view's selector to rows in SQL, which hold no labels."""

from typing import Any, TypeVar

from django.db.models import CharField, QuerySet, Value
from django.db.models.functions import Concat

from pools.fleet.view import FleetView

_Rows = TypeVar("_Rows", bound=QuerySet[Any])


def narrowed(view: FleetView, rows: _Rows, kind: str = "kind", name: str = "name") -> _Rows:
    """Judges each row by its pool's present labels, or by its cluster's if the pool is gone.

    The model has `management`, `namespace` and `cluster`; `kind` and `name` are its fields for the pool.
    """
    if not view.selector:
        return rows
    fleet = view.whole_fleet
    of_pool = {(row.management, *row.summary.key): row.summary.labels for row in fleet.pools}
    of_cluster = {row.cluster_id: row.summary.labels for row in fleet.clusters}
    fields = "management", "namespace", "cluster", kind, name
    chosen = []
    for place in rows.order_by().values_list(*fields).distinct():
        labels = of_pool.get((*place[:2], *place[3:]), of_cluster.get(place[:3], {}))
        if view.selector.matches(labels):
            chosen.append("".join(f"{part}/" for part in place))
    # One IN, because SQLite refuses an OR of more than 1,000 terms.
    joined = Concat(*(part for field in fields for part in (field, Value("/"))), output_field=CharField())
    return rows.alias(place=joined).filter(place__in=chosen)

"""Applies a view's selector to rows in SQL. The past is selected by the labels that it had then."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from django.db.models import CharField, Q, QuerySet, Value
from django.db.models.functions import Coalesce, Concat

from pools.fleet.view import FleetView

_Rows = TypeVar("_Rows", bound=QuerySet[Any])


def encode_labels(labels: Mapping[str, str] | None) -> str:
    """For a `labels` column. Equal labels give equal text, and unknown ones give none."""
    return "" if labels is None else msgspec.json.encode(labels, order="sorted").decode()


def decode_labels(text: str) -> dict[str, str] | None:
    return msgspec.json.decode(text, type=dict[str, str]) if text else None


def narrowed(
    view: FleetView, rows: _Rows, kind: str = "kind", name: str = "name", labels: str = "labels"
) -> _Rows:
    """The model has `management`, `namespace` and `cluster`. The other arguments name its other fields."""
    if not view.selector:
        return rows
    rows = rows.alias(kept_labels=Coalesce(labels, Value(""), output_field=CharField()))
    kept = {text or "" for text in rows.order_by().values_list(labels, flat=True).distinct()}
    matching = [text for text in kept if text and view.selector.matches(decode_labels(text) or {})]
    if "" not in kept:
        return rows.filter(kept_labels__in=matching)
    fields = "management", "namespace", "cluster", kind, name
    places = _matching_today(view, rows.filter(kept_labels=""), fields)
    # One IN, because SQLite refuses an OR of more than 1,000 terms.
    joined = Concat(*(part for field in fields for part in (field, Value("/"))), output_field=CharField())
    return rows.alias(place=joined).filter(Q(kept_labels__in=matching) | Q(kept_labels="", place__in=places))


def _matching_today(view: FleetView, rows: QuerySet[Any], fields: tuple[str, ...]) -> list[str]:
    """A row with no labels of its own goes by its pool's, or by its cluster's if the pool is gone."""
    fleet = view.whole_fleet
    of_pool = {(row.management, *row.summary.key): row.summary.labels for row in fleet.pools}
    of_cluster = {row.cluster_id: row.summary.labels for row in fleet.clusters}
    return [
        "".join(f"{part}/" for part in place)
        for place in rows.order_by().values_list(*fields).distinct()
        if view.selector.matches(of_pool.get((*place[:2], *place[3:]), of_cluster.get(place[:3], {})))
    ]

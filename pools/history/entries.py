"""Adds entries to the timeline. Adding one twice does no harm."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice

from django.db import connection
from django.utils import timezone
from msgspec import Struct

from pools.fleet.changes import publish_change
from pools.history.location import Location, ids_of, stable_id
from pools.history.models import HistoryEntry, Place

MAX_TEXT = 300
CHUNK = 500


class NewEntry(Struct, frozen=True):
    key: int  # from `stable_id` of what happened, not of when we saw it
    at: datetime
    kind: str
    text: str
    location: Location
    machine_id: int | None = None
    by: str = ""
    after: datetime | None = None
    data: dict[str, object] | None = None
    began: datetime | None = None


def storable(text: str) -> str:
    """PostgreSQL refuses NUL, and one refused row would hold up all that follow."""
    text = text.replace("\0", "")
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT - 1]}…"


def lock_until_commit(*name: str) -> None:
    """One transaction at a time holds a name. SQLite has one writer at a time anyway."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [stable_id(*name)])


def save_entries(entries: Iterable[NewEntry], *, correct: bool = False) -> None:
    """An entry that is there already stays as it is, unless this is to `correct` it."""
    remaining = iter(entries)
    while chunk := list(islice(remaining, CHUNK)):
        save_places(each.location for each in chunk)
        HistoryEntry.objects.bulk_create(
            map(_row, chunk),
            ignore_conflicts=not correct,
            update_conflicts=correct,
            unique_fields=["key"] if correct else None,
            update_fields=["at", "after", "text", "by", "data", "place"] if correct else None,
        )
        for management, namespace in {(each.location.management, each.location.namespace) for each in chunk}:
            publish_change("history", management, [namespace])


def save_places(places: Iterable[Location]) -> None:
    now = timezone.now()
    rows = (
        Place(
            id=ids_of(location).place_id,
            cluster_id=ids_of(location).cluster_id,
            used_at=now,
            **location._asdict()
            | {
                "labels": {storable(key): storable(value) for key, value in location.labels},
                "cluster": storable(location.cluster),
            },
        )
        # Sorted, so that two writers lock them in the same order.
        for location in sorted(set(places))
    )
    Place.objects.bulk_create(
        rows, batch_size=CHUNK, update_conflicts=True, unique_fields=["id"], update_fields=["used_at"]
    )


def location_at(place: Place) -> Location:
    labels = tuple(sorted(place.labels.items()))
    return Location(
        place.management, place.namespace, place.cluster, place.pool_kind, place.pool_name, labels
    )


def _row(entry: NewEntry) -> HistoryEntry:
    return HistoryEntry(
        key=entry.key,
        at=entry.at.replace(microsecond=0),
        after=entry.after and entry.after.replace(microsecond=0),
        began=entry.began,
        kind=entry.kind,
        text=storable(entry.text),
        by=storable(entry.by),
        machine_id=entry.machine_id,
        data=entry.data,
        **ids_of(entry.location)._asdict(),
    )

"""Applies observations to the stored problems. One that is already known changes nothing."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Literal

from django.db.models import Max, Q

from pools.history.batch import HistoryBatch, Observation
from pools.history.entries import CHUNK, NewEntry, save_entries, save_places
from pools.history.location import Location, ids_of, stable_id
from pools.history.models import Place
from pools.history.problems.models import FLICKER, Ending, Occurrence, lock_problems
from pools.history.problems.notifications import note_changes

MAX_LEVELS = 20
_COLUMNS = [each.name for each in Occurrence._meta.fields if not each.primary_key]

_Change = Literal["opened", "reopened", "worsened", "regrouped", "closed"]


def location_at(place: Place) -> Location:
    labels = tuple(sorted(place.labels.items()))
    return Location(
        place.management, place.namespace, place.cluster, place.pool_kind, place.pool_name, labels
    )


def left_open(management: str) -> list[Observation]:
    rows = Occurrence.objects.filter(closed_at=None, place__management=management).select_related("place")
    return [
        Observation(row.key, location_at(row.place), row.sighting, row.observed_at, "", row.out_of_sight)
        for row in rows
    ]


def save(batch: HistoryBatch) -> None:
    if batch.observations or batch.still_wrong:
        lock_problems()
    _save_observations(list(batch.observations.values()))
    keys_by_time = defaultdict(list)
    for key, at in batch.still_wrong.items():
        keys_by_time[at].append(key)
    for at, keys in keys_by_time.items():
        for start in range(0, len(keys), CHUNK):
            rows = Occurrence.objects.filter(key__in=keys[start : start + CHUNK], closed_at=None)
            rows.filter(observed_at__lt=at).update(observed_at=at)


def _save_observations(observations: Sequence[Observation]) -> None:
    latest = {each.key: each for each in observations}
    for start in range(0, len(observations), CHUNK):
        chunk = observations[start : start + CHUNK]
        ledger = _Ledger(chunk)
        for each in chunk:
            ledger.apply(each, ends=bool(latest[each.key].ending))
        save_places(each.location for each in chunk)
        Occurrence.objects.bulk_create(
            ledger.changed.values(), update_conflicts=True, unique_fields=["id"], update_fields=_COLUMNS
        )
        save_entries(ledger.entries)
        note_changes(ledger.first_changes)


class _Ledger:
    def __init__(self, observations: Sequence[Observation]) -> None:
        self.changed: dict[int, Occurrence] = {}
        self.first_changes: dict[int, datetime] = {}  # by problem
        self.entries: list[NewEntry] = []
        self._by_key: dict[int, list[Occurrence]] = defaultdict(list)
        self._by_cause: dict[int, list[Occurrence]] = {}
        self._keys = {each.key for each in observations}
        self._start = min(each.at for each in observations) - FLICKER
        self._recent = Occurrence.objects.filter(Q(closed_at=None) | Q(closed_at__gte=self._start))
        self._loaded = list(self._recent.filter(key__in=self._keys).order_by("noticed_at"))
        for row in self._loaded:
            self._by_key[row.key].append(row)

    @cached_property
    def _last_ends(self) -> dict[int, datetime]:
        earlier = Occurrence.objects.filter(key__in=self._keys, closed_at__lt=self._start)
        return dict(earlier.values_list("key").annotate(Max("closed_at")))

    def _sharing(self, cause: int) -> list[Occurrence]:
        """Read only when an occurrence needs a problem to join, since hundreds can share a cause."""
        if cause not in self._by_cause:
            elsewhere = self._recent.filter(cause=cause).exclude(key__in=self._keys)
            rows = [*elsewhere.only("cause", "problem_id", "noticed_at", "closed_at")]
            rows += (each for each in self._loaded if each.cause == cause)
            self._by_cause[cause] = sorted(rows, key=lambda each: each.noticed_at)
        return self._by_cause[cause]

    def apply(self, seen: Observation, *, ends: bool) -> None:
        """`ends` says that whoever saw this also saw it end."""
        rows = self._by_key[seen.key]
        row = max((r for r in rows if r.noticed_at <= seen.at), key=lambda r: r.noticed_at, default=None)
        if row and row.observed_at >= seen.at:
            return
        if seen.ending or seen.out_of_sight:
            if row and row.closed_at is None:
                self._lose(row, seen)
            return
        if row and (row.closed_at is None or seen.at - row.closed_at <= FLICKER):
            self._update(row, seen)
            return
        # After an outage of the database, the worker that took over may have written first.
        later = [each for each in rows if each.noticed_at > seen.at]
        if not later or (ends and all(each.opened_at > seen.at for each in later)):
            self._open(seen)

    def _open(self, seen: Observation) -> None:
        finding = seen.sighting.finding
        # An object can carry a time from before the last occurrence here ended.
        ends = [
            each.closed_at for each in self._by_key[seen.key] if each.closed_at and each.closed_at <= seen.at
        ]
        ends += filter(None, [self._last_ends.get(seen.key)])
        row = Occurrence(
            id=stable_id(seen.key, seen.at),
            key=seen.key,
            opened_at=max([min(finding.since or seen.at, seen.at), *ends]),
            noticed_at=seen.at,
            worst_rank=finding.rank,
            most_machines=finding.machines,
        )
        self._join(row, seen)
        self._by_key[row.key].append(row)
        self._take(row, seen)
        self._record("opened", row, seen)

    def _join(self, row: Occurrence, seen: Observation) -> None:
        cause = stable_id(seen.sighting.cause)
        others = (each for each in self._sharing(cause) if each.cause == cause)
        other = next((e for e in others if e.closed_at is None or seen.at - e.closed_at <= FLICKER), None)
        row.cause, row.problem_id = cause, other.problem_id if other else stable_id(cause, row.id)
        self._sharing(cause).append(row)

    def _update(self, row: Occurrence, seen: Observation) -> None:
        finding, was_closed = seen.sighting.finding, row.closed_at is not None
        worse = finding.rank < row.worst_rank or finding.machines > row.most_machines
        row.worst_rank = min(row.worst_rank, finding.rank)
        row.most_machines = max(row.most_machines, finding.machines)
        row.closed_at, row.closed_after, row.ending = None, None, ""
        row.reopenings += was_closed
        if worse:
            row.forget_acknowledgement()
        # It stays with its zone while the other pools there recover.
        regrouped = bool(seen.sighting.zone) and row.cause != stable_id(seen.sighting.cause)
        if regrouped:
            self._join(row, seen)
        self._take(row, seen)
        if regrouped:
            self._record("regrouped", row, seen)
        if was_closed:
            self._record("reopened", row, seen)
        if worse:
            self._record("worsened", row, seen)

    def _take(self, row: Occurrence, seen: Observation) -> None:
        row.set_sighting(seen.sighting)
        row.place_id, row.cluster_id, row.pool_id = ids_of(seen.location)
        row.observed_at, row.out_of_sight = seen.at, False
        _note_level(row, seen.at, seen.sighting.finding.level)
        self.changed[row.id] = row

    def _lose(self, row: Occurrence, seen: Observation) -> None:
        self.changed[row.id] = row
        if seen.out_of_sight:
            row.out_of_sight = True
            return
        row.closed_after = row.observed_at if seen.after_gap or row.out_of_sight else None
        row.closed_at = row.observed_at = seen.at
        row.ending, row.out_of_sight = seen.ending, False
        _note_level(row, seen.at, "")
        self._record("closed", row, seen)

    def _record(self, kind: _Change, row: Occurrence, seen: Observation) -> None:
        if kind in ("opened", "reopened", "worsened"):
            row.raised_at = seen.at
        self.first_changes.setdefault(row.problem_id, seen.at)
        if kind != "regrouped":
            self.entries.append(_entry(kind, row, seen))


def _note_level(row: Occurrence, at: datetime, level: str) -> None:
    if not row.levels or row.levels[-1][1] != level:
        row.levels = [*row.levels, [at.isoformat(), level]][-MAX_LEVELS:]


def _entry(kind: _Change, row: Occurrence, seen: Observation) -> NewEntry:
    finding = row.sighting.finding
    if kind == "closed":
        text = f"Problem closed: {finding.headline or finding.code}. {Ending(row.ending).label}."
    else:
        text = " ".join(
            [f"Problem {kind}: {finding.message}", *(f"{each}." for each in row.sighting.effects)]
        )
    at = row.opened_at if kind == "opened" else seen.at
    data: dict[str, object] = {"problem": row.problem, "code": finding.code, "level": finding.level}
    after = row.closed_after if kind == "closed" else None
    key = stable_id(row.id, kind, seen.at)
    return NewEntry(key, at, f"problem-{kind}", text, seen.location, after=after, data=data)

"""Applies observations to the stored faults. One that is already known changes nothing."""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import Max
from msgspec.structs import replace

from pools.fleet.problems import Sighting
from pools.history.batch import HistoryBatch, Observation
from pools.history.entries import CHUNK, NewEntry, location_at, save_entries, save_places
from pools.history.location import Location, ids_of, stable_id
from pools.history.problems.earlier_release import split_occurrences
from pools.history.problems.grouping import StoredOnsets, group
from pools.history.problems.models import FLICKER, Ending, Fault, lock_problems, save_faults
from pools.history.problems.news import OPEN_WAIT, is_worth_telling
from pools.history.problems.notifications import note_changes
from pools.history.problems.timeline import Change, entries_of
from pools.status.state.machine_state import DOWN

_TICK = timedelta(microseconds=1)


def left_open(management: str) -> list[Observation]:
    rows = Fault.objects.filter(closed_at=None, place__management=management).select_related("place")
    return [
        Observation(row.key, location_at(row.place), _as_dated(row), row.observed_at, "", row.out_of_sight)
        for row in rows
    ]


def _as_dated(row: Fault) -> Sighting:
    """A worker that had not loaded history yet may have given it too early a start."""
    finding = row.sighting.finding
    return replace(
        row.sighting, finding=replace(finding, since=finding.since and max(finding.since, row.opened_at))
    )


class Backlog:
    """A batch's observations, to be saved in as many transactions as it takes."""

    def __init__(self, batch: HistoryBatch) -> None:
        by_time = defaultdict(list)
        for each in batch.observations.values():
            by_time[each.at].append(each)
        self._moments = deque(by_time.items())
        self._seen_to_end = {each.key: bool(each.ending) for each in batch.observations.values()}
        self._unsplit = list(batch.observations.values())
        self._still_wrong = batch.still_wrong

    def save_some(self, seconds: float) -> bool:
        """Saves whole moments, one at least, until the time is up. Returns whether that was all."""
        if not (self._moments or self._still_wrong):
            return True
        lock_problems()
        deadline, onsets = time.monotonic() + seconds, StoredOnsets()
        split_occurrences(self._unsplit)
        self._unsplit = []
        entries: list[NewEntry] = []
        places: set[Location] = set()
        while self._moments:
            at, observations = self._moments.popleft()
            entries += _Moment(at, observations, self._seen_to_end, onsets).save()
            places.update(each.location for each in observations)
            if time.monotonic() >= deadline:
                break
        save_places(places - {each.location for each in entries})
        save_entries(entries)
        if not self._moments:
            _save_still_wrong(self._still_wrong)
        return not self._moments


def _save_still_wrong(times: dict[int, datetime]) -> None:
    keys_by_time = defaultdict(list)
    for key, at in times.items():
        keys_by_time[at].append(key)
    for at, keys in keys_by_time.items():
        for start in range(0, len(keys), CHUNK):
            rows = Fault.objects.filter(key__in=keys[start : start + CHUNK], closed_at=None)
            rows.filter(observed_at__lt=at).update(observed_at=at)


class _Moment:
    """The observations of one commit. They are grouped together, so their order does not matter."""

    def __init__(
        self,
        at: datetime,
        observations: Sequence[Observation],
        seen_to_end: dict[int, bool],
        onsets: StoredOnsets,
    ) -> None:
        self._at, self._onsets = at, onsets
        self._changed: dict[int, Fault] = {}
        self._earlier_states: list[Fault] = []
        self._changes: list[Change] = []
        self._passed: list[Fault] = []  # states that have ended or eased, and were no mere flicker
        self._by_key: dict[int, list[Fault]] = defaultdict(list)
        keys = [each.key for each in observations]
        # Asked as `Fault.objects` asks it, SQLite would go through every fault, and not find these by key.
        current = Fault.states.exclude(valid_until__isnull=False).order_by("noticed_at")
        for start in range(0, len(keys), CHUNK):
            for row in current.filter(key__in=keys[start : start + CHUNK]):
                self._by_key[row.key].append(row)
        for each in observations:
            self._apply(each, ends=seen_to_end[each.key])

    def save(self) -> list[NewEntry]:
        """The caller must save the entries that it returns, and the places."""
        moved = self._group()
        self._list([*moved, *(each.row for each in self._changes if each.kind != "closed")])
        entries = entries_of(self._changes, self._at)
        save_faults([*self._changed.values(), *self._earlier_states])
        self._onsets.note(self._changed.values())
        note_changes([*moved, *(each.row for each in self._changes)], self._passed, self._at)
        return entries

    def _apply(self, seen: Observation, *, ends: bool) -> None:
        """`ends` says that whoever saw this also saw it end."""
        rows = self._by_key[seen.key]
        row = next((each for each in reversed(rows) if each.noticed_at <= seen.at), None)
        if row and row.observed_at >= seen.at:
            return
        if seen.ending or seen.out_of_sight:
            if row and row.closed_at is None:
                self._lose(row, seen)
            return
        if row and _began_again_unseen(row, seen):
            same = row.sighting.finding.message == seen.sighting.finding.message
            self._lose(row, seen._replace(ending=Ending.RECOVERED if same else Ending.CHANGED))
        elif row and (row.closed_at is None or seen.at - row.closed_at <= FLICKER):
            self._update(row, seen)
            return
        # After an outage of the database, the worker that took over may have written first.
        later = [each for each in rows if each.noticed_at > seen.at]
        if not later or (ends and all(each.opened_at > seen.at for each in later)):
            self._open(seen, row.closed_at if row else None)

    def _open(self, seen: Observation, last_end: datetime | None) -> None:
        began = _began(seen, last_end)
        row = Fault(
            id=stable_id(seen.key, seen.at),
            key=seen.key,
            problem_id=0,
            valid_from=seen.at,
            opened_at=began or seen.at,
            onset=began,
            noticed_at=seen.at,
            raised_at=seen.at,
            worst_rank=seen.sighting.finding.rank,
        )
        self._take(row, seen, new_state=False)
        self._changes.append(Change("opened", row, seen.location))

    def _update(self, row: Fault, seen: Observation) -> None:
        before, finding, closed_at = row.sighting.finding, seen.sighting.finding, row.closed_at
        relabelled = row.place_id != ids_of(seen.location).place_id
        differs = (before.level, before.code) != (finding.level, finding.code)
        self._take(row, seen, new_state=bool(closed_at or relabelled or differs))
        if finding.rank > before.rank and not closed_at and seen.at - row.raised_at > OPEN_WAIT:
            self._passed.append(self._earlier_states[-1])
        if closed_at:
            row.closed_at, row.closed_after, row.ending = None, None, ""
            row.onset, row.in_burst, row.reopenings = _began(seen, closed_at), False, row.reopenings + 1
        if row.acknowledged_rank is not None and finding.rank < row.acknowledged_rank:
            row.acknowledged_rank = None
        row.worst_rank = min(row.worst_rank, finding.rank)
        if closed_at or finding.rank < before.rank:
            self._changes.append(Change("reopened" if closed_at else "worsened", row, seen.location))
            row.raised_at = seen.at

    def _take(self, row: Fault, seen: Observation, *, new_state: bool) -> None:
        if new_state:
            self._earlier_states.append(row.supersede(seen.at))
        row.set_sighting(seen.sighting, seen.at)
        row.cause, row.likeness = stable_id(seen.sighting.cause), stable_id(seen.sighting.likeness)
        row.place_id, row.cluster_id, row.pool_id = ids_of(seen.location)
        row.observed_at, row.out_of_sight = seen.at, False
        self._changed[row.id] = row

    def _lose(self, row: Fault, seen: Observation) -> None:
        self._changed[row.id] = row
        if seen.out_of_sight:
            if row.place_id != ids_of(seen.location).place_id:
                self._earlier_states.append(row.supersede(seen.at))
                row.place_id, row.cluster_id, row.pool_id = ids_of(seen.location)
            row.out_of_sight = True
            return
        row.closed_after = row.observed_at if seen.after_gap or row.out_of_sight else None
        row.closed_at = row.observed_at = seen.at
        row.ending, row.out_of_sight = seen.ending, False
        self._changes.append(Change("closed", row, seen.location))
        if is_worth_telling(row, seen.at):
            self._passed.append(row)

    def _group(self) -> list[Fault]:
        """Gives each new fault its problem. Returns the stored faults that a burst has taken in."""
        opened, reopened = (
            [e.row for e in self._changes if e.kind == kind] for kind in ("opened", "reopened")
        )
        if not (opened or reopened):
            return []
        # What has just ended must not take in a new fault.
        closed = [self._changed.pop(each.row.id) for each in self._changes if each.kind == "closed"]
        save_faults(closed)
        self._onsets.note(closed)
        problems, in_burst = group(opened, reopened, self._at, self._onsets)
        self._changed |= Fault.objects.in_bulk(in_burst - self._changed.keys())
        for id in in_burst:
            self._changed[id].in_burst = True
        for row in opened:
            row.problem_id = problems.pop(row.id)
        moved = [
            self._changed[id] for id, problem in problems.items() if self._changed[id].problem_id != problem
        ]
        for row in moved:
            # Another worker may be ahead of this one.
            self._earlier_states.append(row.supersede(max(self._at, row.observed_at)))
            row.moved_from, row.problem_id = [*row.moved_from, row.problem_id], problems[row.id]
            row.opened_at = row.onset or row.opened_at
        return moved

    def _list(self, rows: list[Fault]) -> None:
        """Workers do not save in the order of their clocks, and an acknowledgement goes by these times."""
        stored = Fault.objects.filter(
            problem_id__in={row.problem_id for row in rows}, listed_at__gte=self._at
        )
        latest = dict(stored.values_list("problem_id").annotate(Max("listed_at")))
        for row in rows:
            before = latest.get(row.problem_id)
            row.listed_at = max(self._at, before + _TICK) if before else self._at


def _began(seen: Observation, last_end: datetime | None) -> datetime | None:
    """None if it began at some time while we could not see."""
    since = seen.sighting.finding.since
    if since is None:
        return None if seen.after_gap else seen.at
    # An object can carry a time from before this fault last ended.
    return min(max(since, last_end or since), seen.at)


def _began_again_unseen(row: Fault, seen: Observation) -> bool:
    """A machine that went down long after we last saw it down may have been up in between."""
    finding = seen.sighting.finding
    unwatched = seen.after_gap and row.closed_at is None and not row.out_of_sight
    return bool(
        unwatched and finding.code in DOWN and finding.since and finding.since > row.observed_at + FLICKER
    )

"""Follows the faults of one management cluster from commit to commit. It touches no database."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from pools.fleet.problems import Sighting, controller_sightings, sightings_of
from pools.history.batch import HistoryBatch, Observation
from pools.history.gaps import ObservedTime
from pools.history.hidden_objects import HiddenObjects
from pools.history.location import Location, location_of, stable_id
from pools.history.problems.endings import Evidence, blind_spots_of
from pools.status.health.faults import sort_of
from topology.mirror.commit import Commit, Snapshot
from topology.mirror.keys import Holder
from topology.mirror.status import Report


def key_of(sighting: Sighting) -> int:
    """A machine keeps its faults if it changes pools. Other objects can be at fault in several at once."""
    finding = sighting.finding
    return stable_id(
        sighting.management, "" if finding.machine else sighting.uid, finding.uid, sort_of(finding)
    )


class ProblemDetector:
    def __init__(self, management: str) -> None:
        self.management = management
        self._hidden = HiddenObjects()
        self._report = Report()
        # The holder None stands for the controllers.
        self._snapshots: dict[Holder | None, Snapshot[Any]] = {}
        self._open: dict[int, Observation] = {}
        self._keys: dict[Holder | None, set[int]] = defaultdict(set)
        self._changed: set[Holder | None] = set()
        self._missed: set[int] = set()
        self._absent: set[Holder | None] = set()  # those with open faults of objects that may be hidden

    def in_sight(self) -> set[int]:
        """The keys of what was wrong at the last live commit."""
        return {key for key, each in self._open.items() if not each.out_of_sight}

    def reconcile(self, stored: Sequence[Observation]) -> None:
        """Takes over what other workers left open, and reports again what the database has missed."""
        self._missed = self.in_sight() - {each.key for each in stored if not each.out_of_sight}
        self._changed.update(self._open[key].sighting.holder for key in self._missed)
        for each in stored:
            if each.key not in self._open:
                self._keep(each._replace(after_gap=True))
                self._changed.add(each.sighting.holder)

    def follow(self, commit: Commit, when: ObservedTime, batch: HistoryBatch) -> None:
        self._note(commit)
        if not commit.live:
            return
        if commit.report != self._report:
            self._report = commit.report
            self._changed.update([None, *self._keys])
        if commit.pools or commit.clusters:
            self._changed |= self._absent
        changed, self._changed = self._changed, set()
        self._absent -= changed
        # All that shows is found first, since a machine can take its fault to another pool.
        found = {each.key: each for holder in changed for each in self._observe(holder, commit.at)}
        news = [each for key, each in found.items() if not _repeats(each, self._open.get(key))]
        news += (
            found[key]._replace(after_gap=True)
            for key in self._missed
            if _repeats(found.get(key), self._open.get(key))
        )
        self._missed = set()
        begun = {each.sighting.holder for each in news if each.key not in self._open}
        for each in news:
            self._keep(found[each.key])
        for holder in changed & self._keys.keys():
            evidence = Evidence(self._snapshots.get(holder), self._report, self._hidden, holder in begun)
            news += self._no_longer_shown(holder, found, evidence, commit.at)
        for each in news:
            batch.observations[each.key, each.at] = each._replace(after_gap=True) if when.since else each

    def _note(self, commit: Commit) -> None:
        self._hidden.note(commit)
        changes: list[tuple[Holder, Any]] = [*commit.pools.items(), *commit.clusters.items()]
        for holder, change in changes:
            self._changed.add(holder)
            self._snapshots.pop(holder, None)
            if change.after:
                self._snapshots[holder] = change.after

    def _observe(self, holder: Holder | None, at: datetime) -> Iterator[Observation]:
        if holder is None:
            for each in controller_sightings(self.management, self._report.controllers):
                yield Observation(key_of(each), Location(self.management, each.namespace), each, at)
        elif (snapshot := self._snapshots.get(holder)) and snapshot.faults:
            location, blind_spots = location_of(self.management, snapshot.records), blind_spots_of(snapshot)
            for each in sightings_of(self.management, snapshot.summary, snapshot.faults):
                yield Observation(key_of(each), location, each, at, blind_spots=blind_spots)

    def _no_longer_shown(
        self, holder: Holder | None, found: dict[int, Observation], evidence: Evidence, at: datetime
    ) -> Iterator[Observation]:
        for key in [key for key in self._keys[holder] if key not in found]:
            last = self._open[key]
            if ending := evidence.ending_of(last):
                self._forget(key)
                yield last._replace(at=at, ending=ending, out_of_sight=False)
                continue
            if evidence.is_hidden(last):
                self._absent.add(holder)
            snapshot = evidence.snapshot
            location = location_of(self.management, snapshot.records) if snapshot else last.location
            if not last.out_of_sight or location != last.location:
                self._open[key] = last._replace(at=at, location=location, out_of_sight=True)
                yield self._open[key]

    def _keep(self, seen: Observation) -> None:
        self._forget(seen.key)
        self._open[seen.key] = seen
        self._keys[seen.sighting.holder].add(seen.key)

    def _forget(self, key: int) -> None:
        if last := self._open.pop(key, None):
            holder = last.sighting.holder
            self._keys[holder].discard(key)
            if not self._keys[holder]:
                del self._keys[holder]


def _repeats(seen: Observation | None, last: Observation | None) -> bool:
    return seen is not None and last is not None and last._replace(at=seen.at) == seen

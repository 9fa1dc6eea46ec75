"""Follows what is wrong in one management cluster from commit to commit. It touches no database."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import filterfalse
from operator import attrgetter
from typing import Any

from pools.fleet.problems import Sighting, blame_zones, controller_sightings, is_silent, sightings_of
from pools.history.batch import HistoryBatch, Observation
from pools.history.gaps import ObservedTime
from pools.history.hidden_objects import HiddenObjects
from pools.history.location import Location, location_of, stable_id
from pools.history.problems.models import Ending
from pools.status.summary import MAX_FINDINGS
from topology.graph.joined import PoolRecords
from topology.mirror.commit import Commit, Snapshot
from topology.mirror.keys import Holder
from topology.mirror.status import Report


def key_of(sighting: Sighting) -> int:
    return stable_id(sighting.management, sighting.holder, sighting.what)


class ProblemDetector:
    def __init__(self, management: str) -> None:
        self.management = management
        self._hidden = HiddenObjects()
        self._report = Report()
        self._snapshots: dict[Holder, Snapshot[Any]] = {}
        # The holder None stands for the controllers.
        self._found: dict[Holder | None, list[Sighting]] = {}
        self._open: dict[Holder | None, dict[int, Observation]] = {}
        self._changed: set[Holder | None] = set()
        self._absent: set[Holder] = set()  # those with open problems and no records, which may be hidden

    def in_sight(self) -> set[int]:
        """The keys of what was wrong at the last live commit."""
        return {key for held in self._open.values() for key, each in held.items() if not each.out_of_sight}

    def adopt(self, stored: Iterable[Observation]) -> None:
        """Takes over what other workers left open, so that it is closed if it is over."""
        for each in stored:
            held = self._open.setdefault(each.sighting.holder, {})
            if each.key not in held:
                held[each.key] = each._replace(after_gap=True)
                self._changed.add(each.sighting.holder)

    def follow(self, commit: Commit, when: ObservedTime, batch: HistoryBatch) -> None:
        self._note(commit)
        if not commit.live:
            return
        if commit.report != self._report:
            self._report = commit.report
            self._changed.update([None, *self._open])
        if commit.pools or commit.clusters:
            self._changed |= self._absent
        changed, self._changed = self._changed, set()
        for holder, sightings in self._look_again(changed).items():
            for each in self._compare(holder, sightings, commit.at):
                batch.observations[each.key, each.at] = each._replace(after_gap=True) if when.since else each

    def _note(self, commit: Commit) -> None:
        self._hidden.note(commit)
        changes: list[tuple[Holder, Any]] = [*commit.pools.items(), *commit.clusters.items()]
        for holder, change in changes:
            self._changed.add(holder)
            self._snapshots.pop(holder, None)
            if change.after:
                self._snapshots[holder] = change.after

    def _look_again(self, changed: set[Holder | None]) -> dict[Holder | None, list[Sighting]]:
        zones_matter = False
        for holder in changed:
            before, found = self._found.pop(holder, []), self._sightings(holder)
            zones_matter |= any(map(is_silent, before + found))
            if found:
                self._found[holder] = found
        current: dict[Holder | None, list[Sighting]] = {holder: [] for holder in changed}
        # Whether a zone is to blame depends on every pool.
        holders = self._found.keys() if zones_matter else changed & self._found.keys()
        for each in blame_zones([each for holder in holders for each in self._found[holder]]):
            current.setdefault(each.holder, []).append(each)
        return current

    def _sightings(self, holder: Holder | None) -> list[Sighting]:
        if holder is None:
            return controller_sightings(self.management, self._report.controllers)
        snapshot = self._snapshots.get(holder)
        return sightings_of(self.management, snapshot.summary) if snapshot and snapshot.summary else []

    def _compare(
        self, holder: Holder | None, sightings: list[Sighting], at: datetime
    ) -> Iterator[Observation]:
        before, now = self._open.pop(holder, {}), {}
        for each in sightings:
            key = key_of(each)
            now[key] = Observation(key, self._where(each), each, at)
            if key not in before or before[key]._replace(at=at) != now[key]:
                yield now[key]
        opened = [each.sighting for key, each in now.items() if key not in before]
        for key in before.keys() - now.keys():
            last = before[key]
            if ending := self._ending(last, opened):
                yield last._replace(at=at, ending=ending, out_of_sight=False)
                continue
            now[key] = last._replace(at=at, out_of_sight=True)
            if not last.out_of_sight:
                yield now[key]
        self._absent.discard(holder)
        if now:
            self._open[holder] = now
            if holder and holder not in self._snapshots:
                self._absent.add(holder)

    def _where(self, sighting: Sighting) -> Location:
        if sighting.holder is None:
            return Location(self.management, sighting.namespace)
        return location_of(self.management, self._snapshots[sighting.holder].records)

    def _ending(self, last: Observation, opened: list[Sighting]) -> Ending | None:
        """How something that no longer shows has ended. None if we cannot see whether it has."""
        holder, finding = last.sighting.holder, last.sighting.finding
        if holder is None:
            states = [each.state for each in self._report.controllers if each.ref == finding.subject]
            if self._report.controllers_unchecked or not self._report.controllers or "unknown" in states:
                return None
            return Ending.RECOVERED if states else Ending.DELETED
        snapshot = self._snapshots.get(holder)
        if snapshot is None:
            return None if self._hidden.hides_holder(last.location) else Ending.DELETED
        if snapshot.summary is None or (finding.level != "unknown" and _is_obscured(snapshot)):
            return None
        if finding.machines and finding.subject and finding.subject.kind.endswith(("Machine", "Node")):
            staying = filterfalse(attrgetter("meta.deleted"), snapshot.records.records())
            if finding.subject not in map(attrgetter("meta.ref"), staying):
                return Ending.MACHINE_REMOVED
        if opened and finding.level != "unknown":
            return Ending.CHANGED
        # A pause stops the clocks of unfinished work, and hides no broken machine.
        return Ending.PAUSED if snapshot.summary.paused and not finding.machines else Ending.RECOVERED


def _is_obscured(snapshot: Snapshot[Any]) -> bool:
    """Whether a fault could be there without a finding."""
    findings, records = snapshot.summary.findings, snapshot.records
    if (
        isinstance(records, PoolRecords)
        and records.workload
        and not (records.has_machines or records.nodes_visible)
    ):
        return True
    cut_short = len(findings) == MAX_FINDINGS and findings[-1].alarming
    return cut_short or any(each.level == "unknown" for each in findings)

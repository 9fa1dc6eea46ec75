"""Tells deleted objects from those that are only unreadable."""

from collections import Counter
from typing import Any

from pools.history.location import Location
from pools.history.machines.lives import FollowedMachine
from topology.graph.joined import ClusterRecords
from topology.mirror.commit import Commit, Transition
from topology.mirror.keys import Holder
from topology.mirror.status import Report

_Name = tuple[str, str, str]  # namespace, kind in lower case, name


class HiddenObjects:
    def __init__(self) -> None:
        self._report = Report()
        # Objects that exist, and are unreadable or in no pool.
        self._strays: dict[Holder, set[_Name]] = {}
        self._stray_names = Counter[_Name]()

    def note(self, commit: Commit) -> bool:
        """Returns whether the kinds or namespaces that can be read have changed."""
        before, self._report = self._report, commit.report
        changes: list[tuple[Holder, Transition[Any]]] = [*commit.pools.items(), *commit.clusters.items()]
        for holder, change in changes:
            if names := self._strays.pop(holder, None):
                self._stray_names -= Counter(names)
            if change.after is None:
                continue
            records = change.after.records
            strays = (*records.unreadable, *(records.orphans if isinstance(records, ClusterRecords) else ()))
            if strays:
                self._strays[holder] = {(each.namespace, each.kind.lower(), each.name) for each in strays}
                self._stray_names.update(self._strays[holder])
        return (before.namespaces, before.unseen) != (commit.report.namespaces, commit.report.unseen)

    def hides_holder(self, location: Location) -> bool:
        return self.hides(
            location.pool if location.pool_name else (location.namespace, "cluster", location.cluster)
        )

    def hides_machine(self, life: FollowedMachine) -> bool:
        if life.uid and self.hides((life.location.namespace, "machine", life.name)):
            return True
        return not life.uid and self.hides_holder(life.location)

    def hides(self, name: _Name) -> bool:
        namespace, kind, _ = name
        report = self._report
        return (
            (bool(report.namespaces) and namespace not in report.namespaces)
            or any(
                each.unseen_kind.lower() == kind and each.namespace in ("", namespace)
                for each in report.unseen
            )
            or name in self._stray_names
        )

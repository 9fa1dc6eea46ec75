"""Decides how a fault that no longer shows has ended, or that we cannot see whether it has."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pools.history.batch import Observation
from pools.history.hidden_objects import HiddenObjects
from pools.history.problems.models import Ending
from pools.status.health.faults import is_down
from pools.status.health.findings import Finding
from pools.status.state.members import Member
from topology.graph.joined import PoolRecords
from topology.mirror.commit import Snapshot
from topology.mirror.status import Report


@dataclass(frozen=True)
class Evidence:
    """What one commit shows of one pool or cluster, or of the controllers."""

    snapshot: Snapshot[Any] | None
    report: Report
    hidden: HiddenObjects
    begun: bool  # it has a fault that is new in this commit

    def ending_of(self, last: Observation) -> Ending | None:
        sighting, snapshot = last.sighting, self.snapshot
        finding = sighting.finding
        if sighting.holder is None:
            return self._of_a_controller(finding)
        if self.is_hidden(last):
            return None
        if snapshot is None:
            return Ending.DELETED
        if snapshot.summary is None:
            return None
        if snapshot.summary.uid and sighting.uid and snapshot.summary.uid != sighting.uid:
            return Ending.DELETED
        if finding.machine:
            return self._of_a_machine(finding)
        if finding.level != "unknown" and _is_obscured(snapshot):
            return None
        if finding.level != "unknown" and self.begun:
            return Ending.CHANGED
        # A pause stops the clocks of unfinished work.
        return Ending.PAUSED if snapshot.summary.paused else Ending.RECOVERED

    def is_hidden(self, last: Observation) -> bool:
        """Whether its subject is missing, and may only be unreadable."""
        sighting = last.sighting
        if self.snapshot is None:
            return sighting.holder is not None and self.hidden.hides_holder(last.location)
        finding = sighting.finding
        missing = bool(finding.machine) and finding.uid not in self._members
        return missing and self.hidden.hides((sighting.namespace, "machine", finding.machine))

    @cached_property
    def _members(self) -> dict[str, Member]:
        status = self.snapshot.status if self.snapshot else None
        return {each.uid: each for each in status.members.by_key.values()} if status else {}

    def _of_a_machine(self, finding: Finding) -> Ending | None:
        member = self._members.get(finding.uid)
        if member is None or member.last_known.state == "deleting":
            return Ending.MACHINE_REMOVED
        state = member.last_known
        if state.problem or (finding.level == "unknown" and state.ready is None):
            return Ending.CHANGED
        # A machine that was down has recovered only once it is seen to be ready.
        if state.ready is None or (is_down(finding) and not state.ready):
            return None
        return Ending.RECOVERED

    def _of_a_controller(self, finding: Finding) -> Ending | None:
        report = self.report
        states = [each.state for each in report.controllers if each.ref == finding.subject]
        if report.controllers_unchecked or not report.controllers or "unknown" in states:
            return None
        return Ending.RECOVERED if "running" in states else Ending.DELETED


def _is_obscured(snapshot: Snapshot[Any]) -> bool:
    """Whether a fault could be there without a finding."""
    records = snapshot.records
    if (
        isinstance(records, PoolRecords)
        and records.workload
        and not (records.has_machines or records.nodes_visible)
    ):
        return True
    return any(each.finding.level == "unknown" for each in snapshot.faults)

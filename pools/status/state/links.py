"""What a pool waits for outside itself: its cluster's infrastructure, then its control plane."""

import re
from typing import NamedTuple

from pools.status.state.conditions import complaint_of, error_of, is_quiet, words_of
from pools.status.state.quoting import gist, named, says
from pools.status.state.reachability import is_starting
from topology.graph.joined import PoolRecords
from topology.records import BaseRecord, Cluster, Condition, InfraCluster, InfraPool, Pool, PoolType, Ref

_WENT_WRONG = re.compile("Fail|Error")
_COPIED_FAILURE = re.compile(r"Failure detected from referenced resource \S+ Kind=(\w+)")


class Link(NamedTuple):
    """An object that is not ready, and that new machines need."""

    subject: Ref
    role: str
    words: str  # its own. Empty if it gives none.
    broken: bool  # the words are an error, and not a report of work in progress

    @property
    def sentence(self) -> str:
        reason = says(named(self.subject), self.words) if self.words else ""
        return f"The cluster's {self.role} is not ready. " + (
            reason or f"{named(self.subject)} gives no reason."
        )

    @property
    def quote(self) -> str:
        return f"{named(self.subject)}: {gist(self.words) if self.words else 'not ready'}"

    @property
    def next_step(self) -> str:
        if self.broken:
            return f"Fix what {named(self.subject)} reports. This pool waits for it."
        return f"Read the conditions and Events of {named(self.subject)}. This pool waits for it."


def unready_link(records: PoolRecords) -> Link | None:
    cluster, control = records.cluster, records.control_plane
    if cluster is None:
        return None
    infra = _infrastructure(cluster, records.infra_cluster)
    plane = None if cluster.deleting else _control_plane(cluster, control)
    # A hosted control plane gives the infrastructure its endpoint, so there the wait runs the other way.
    if (
        infra
        and plane
        and not infra.broken
        and control
        and control.hosted
        and (plane.broken or not infra.words)
    ):
        infra = None
    return infra or (None if records.pool.type is PoolType.CONTROL_PLANE else plane)


def is_serving(control: Pool) -> bool:
    """Whether a control plane reports itself as available."""
    condition = control.condition("Available") or control.condition("Ready")
    return condition.status == "True" if condition else control.provisioned


def only_waits(complaint: Condition | None) -> bool:
    """Whether a provider's object gives no cause of its own, so that an unready link says more."""
    return complaint is None or complaint.reason.startswith("Wait")


def error_words(record: BaseRecord | None) -> str:
    """What an object says has gone wrong, wherever it puts that. Empty if nothing has."""
    if record is None:
        return ""
    # An error can be on a condition that is Unknown, or on a Deleting that is True.
    others = (
        each
        for each in record.conditions
        if each.message
        and not each.meaning
        and _WENT_WRONG.search(each.reason)
        and not is_quiet(each, record)
    )
    error = error_of(record) or next(others, None)
    listed = record.last_error if isinstance(record, InfraPool) and not record.ready else ""
    return (error.message.strip() if error else "") or record.failure or listed or _words(error)


def copied_from(record: BaseRecord) -> str:
    """The kind whose failure Cluster API has copied to this object. It never clears the copy."""
    found = _COPIED_FAILURE.match(record.failure)
    return found[1] if found else ""


def _infrastructure(cluster: Cluster, infra: InfraCluster | None) -> Link | None:
    if infra:
        ready = (infra.ready or cluster.provisioned) and not infra.is_false("Ready")
        return None if ready else _link(infra, "infrastructure")
    if cluster.infra and cluster.is_false("InfrastructureReady"):
        # The Cluster repeats what the object says, which we may not be allowed to read.
        return Link(cluster.infra, "infrastructure", _words(cluster.condition("InfrastructureReady")), False)
    return None


def _control_plane(cluster: Cluster, control: Pool | None) -> Link | None:
    if control:
        down = (control.is_false("Available") or control.is_false("Ready")) and not is_serving(control)
        return _link(control, "control plane") if down or is_starting(cluster) else None
    if cluster.control_plane and is_starting(cluster):
        repeated = cluster.condition("ControlPlaneAvailable") or cluster.condition("ControlPlaneReady")
        return Link(cluster.control_plane, "control plane", repeated.message if repeated else "", False)
    return None


def _link(record: BaseRecord, role: str) -> Link:
    if error := error_words(record):
        return Link(record.ref, role, error, True)
    # A control plane's summary of its machines holds their provider's words.
    machines = record.condition("MachinesReady")
    telling = machines if machines and machines.status == "False" and machines.message else None
    return Link(record.ref, role, _words(telling or complaint_of(record)), False)


def _words(condition: Condition | None) -> str:
    return words_of(condition) if condition else ""

"""Whether a pool can get a new machine, going by its findings."""

from collections.abc import Iterable
from datetime import timedelta

from pools.status.health.findings import Finding
from pools.status.state.thresholds import latest, thresholds
from topology.graph.joined import PoolRecords

# The next machine would meet the same fault.
_STOP_NEW_MACHINES = {
    "cluster-unreachable",
    "pool-failed",
    "provider-error",
    "provisioning-failed",
    "bootstrap-failed",
    "machine-not-provisioning",
    "machine-not-joining",
    "too-few",
    "creation-failed",
    "no-address",
    "replacement-loop",
}

# These hold now, whatever has arrived since they began.
_DESPITE_ARRIVALS = ("cluster-unreachable", "too-few", "creation-failed", "replacement-loop", "pool-failed")


def why_none_can_come(records: PoolRecords, findings: Iterable[Finding]) -> Finding | None:
    if records.pool.hosted and not records.has_machines:  # It never gets a machine.
        return None
    stopping = (each for each in findings if _stops_new_machines(each, records))
    return next((each for each in stopping if not _one_came_since(each, records)), None)


def _one_came_since(finding: Finding, records: PoolRecords) -> bool:
    """Whether a machine that was made well after the fault, and after every one that is stuck, has joined."""
    if finding.code in _DESPITE_ARRIVALS:
        return False
    joined = latest(*(each.meta.created for each in records.machines if each.node and each.is_true("Ready")))
    stuck = latest(*(each.meta.created for each in records.machines if not each.node))
    began = latest(finding.since, stuck) if finding.since or finding.machines else None
    return bool(joined and began and joined - began > timedelta(seconds=thresholds().settle))


def _stops_new_machines(finding: Finding, records: PoolRecords) -> bool:
    if finding.code == "machine-failed" and finding.subject:
        # One that failed after it had joined says nothing about the next.
        unjoined = (each for each in records.machines if not each.node)
        return any(finding.subject in (each.ref, each.infra) for each in unjoined)
    return finding.code in _STOP_NEW_MACHINES and finding.alarming

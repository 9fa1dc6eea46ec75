"""Whether a pool can get a new machine, going by its findings."""

from collections.abc import Iterable

from pools.status.health.findings import Finding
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


def why_none_can_come(records: PoolRecords, findings: Iterable[Finding]) -> Finding | None:
    return next((each for each in findings if _stops_new_machines(each, records)), None)


def _stops_new_machines(finding: Finding, records: PoolRecords) -> bool:
    if finding.code == "machine-failed" and finding.subject:
        # One that failed after it had joined says nothing about the next.
        unjoined = (each for each in records.machines if not each.node)
        return any(finding.subject in (each.ref, each.infra) for each in unjoined)
    return finding.code in _STOP_NEW_MACHINES and finding.alarming

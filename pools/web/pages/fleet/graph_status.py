"""The status shown for each vertex of an ownership graph."""

from collections.abc import Iterable

from msgspec.structs import replace

from pools.status.health.findings import Finding, Health
from pools.status.machine_rows import MachineRow
from pools.status.state.controllers import has_old_status
from pools.status.summary import PoolSummary
from pools.status.wording import words
from pools.web.formatting import tone_of
from topology.graph.fold import VertexStatus
from topology.graph.tree import Column, Vertex
from topology.mirror.reader import PoolData
from topology.records import Cluster, InfraCluster, InfraMachine, InfraPool, Machine, MachineSet, Pool, Ref

_PLAIN = VertexStatus("plain", "", quiet=True)
_READY = VertexStatus("ready", "Ready", quiet=True)
_OUTDATED = VertexStatus("ready", "Ready, outdated", quiet=True)
_UNKNOWN = VertexStatus("unknown", "Unknown", quiet=True)


class VertexStatuses:
    def __init__(
        self,
        pools: Iterable[tuple[PoolData[PoolSummary], list[MachineRow]]],
        findings: Iterable[Finding] = (),
        *,
        live: bool,
    ) -> None:
        self._live = live
        self._pools = {}
        self._members = {}
        self._blamed: dict[Ref, Finding] = {}
        findings = list(findings)
        for pool, members in pools:
            self._pools[pool.records.key] = pool
            self._members[pool.records.key] = {member.name: member for member in members}
            findings += pool.summary.findings
        for finding in findings:
            if finding.subject and finding.alarming:
                self._blamed.setdefault(finding.subject, finding)

    def __call__(self, vertex: Vertex) -> VertexStatus:
        if vertex.orphan:
            return VertexStatus("warn", "Orphan", problem=True, cause="Nothing that should own it exists.")
        if vertex.pool and vertex.column >= Column.MACHINE:
            return self._of_member(vertex, self._members[vertex.pool])
        if vertex.pool and isinstance(vertex.record, Pool):
            return _of_pool(self._pools[vertex.pool].summary)
        status = self._of_other(vertex)
        if (finding := self._blamed.get(vertex.ref)) and not (
            status.problem or vertex.column is Column.CLUSTER
        ):
            word = status.word if status.state == "unknown" else "At fault"
            return VertexStatus(finding.level, word, True, since=finding.since, cause=finding.message)
        return status

    def _of_member(self, vertex: Vertex, members: dict[str, MachineRow]) -> VertexStatus:
        record = vertex.record
        if isinstance(record, InfraMachine):
            status = self._of_infra_machine(record)
            old = vertex.pool and has_old_status(record, self._pools[vertex.pool].records)
            return _UNKNOWN if old and status is _READY else status
        if vertex.column is Column.INFRA:
            return VertexStatus("unknown", "Not seen")
        member = members.get(record.meta.ref.name if record else vertex.ref.name)
        if member is None:
            return VertexStatus(
                "unverified", "Unverified", quiet=True, cause="The Node's health is not visible."
            )
        if vertex.column is Column.NODE and isinstance(record, Machine):
            return _of_node(record, member)
        if member.quiet:
            return _OUTDATED if member.status.up_to_date is False else _READY
        state = member.state
        word = f"{state.label}, marked" if member.status.marked else state.label
        return VertexStatus(tone_of(member), word, state.problem, since=state.since, cause=state.cause)

    def _of_infra_machine(self, infra: InfraMachine) -> VertexStatus:
        if not self._live:
            return _UNKNOWN
        if infra.failed:
            return VertexStatus("failed", "Failed", problem=True, cause=infra.failure)
        if infra.deleting:
            return VertexStatus("deleting", "Deleting", since=infra.meta.deleted)
        if finding := self._blamed.get(infra.ref):
            return VertexStatus(
                finding.level, "At fault", problem=True, since=finding.since, cause=finding.message
            )
        if infra.pause_annotated:
            return VertexStatus("paused", "Paused")
        return (
            _READY
            if infra.ready and not infra.down
            else VertexStatus("provisioning", words(infra.state) or "Not ready")
        )

    def _of_other(self, vertex: Vertex) -> VertexStatus:
        record = vertex.record
        if record is None:
            return VertexStatus("unknown", "Not seen") if vertex.column is Column.CLUSTER else _PLAIN
        if record.deleting:
            return VertexStatus("deleting", "Deleting", since=record.meta.deleted)
        if record.pause_annotated or (isinstance(record, Cluster) and record.paused):
            return VertexStatus("paused", "Paused")
        if isinstance(record, MachineSet):
            if not (vertex.children or record.desired):
                return replace(_PLAIN, word="Empty")
            return replace(_PLAIN, word=f"{record.template.version} · wants {record.desired}")
        if isinstance(record, InfraPool | InfraCluster) and not record.ready:
            return VertexStatus("provisioning", "Not ready")
        return _PLAIN


def _of_pool(summary: PoolSummary) -> VertexStatus:
    health = summary.health
    since = next((finding.since for finding in summary.findings if finding.alarming), None)
    quiet = health in (Health.HEALTHY, Health.UNVERIFIED)
    return VertexStatus(health, words(health), summary.needs_attention, quiet, since, summary.reason)


def _of_node(machine: Machine, member: MachineRow) -> VertexStatus:
    ready = machine.condition("NodeReady")
    if member.status.node_ready is None or ready is None:
        return _UNKNOWN
    state, problem = member.state, member.state.problem
    if not member.status.node_ready:
        since, cause = (state.since, state.cause) if ready.status == "True" else (ready.since, ready.message)
        return VertexStatus("warn" if problem else "plain", "Not ready", problem, since=since, cause=cause)
    # Cluster API stops updating a Node's conditions once its Machine is being deleted.
    return VertexStatus("deleting", "Leaving") if machine.deleting else _READY

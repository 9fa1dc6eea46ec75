"""Whether an object's status is current, or only what was last seen."""

from pools.status.clock import Clock
from pools.status.state.controllers import has_old_status, stopped_core
from pools.status.state.reachability import lost_contact
from topology.graph.joined import PoolRecords
from topology.records import BaseRecord, InfraMachine, Machine, Node


def why_last_seen(record: BaseRecord, records: PoolRecords, clock: Clock) -> str:
    """A sentence, where nothing refreshes what a machine's objects say of it."""
    if isinstance(record, Node):
        return "" if records.nodes_visible else "The dashboard cannot read this cluster's Nodes just now."
    if not isinstance(record, Machine | InfraMachine):
        return ""
    if record.pause_annotated or (records.cluster and records.cluster.paused):
        return "Reconciliation is paused."
    if isinstance(record, InfraMachine) and has_old_status(record, records):
        return "Its provider's controller is down, or this kind cannot be read."
    if isinstance(record, Machine) and stopped_core(records):
        return "Cluster API's controller is down."
    if record.node and lost_contact(records, clock):
        return "Cluster API cannot reach the workload cluster."
    return ""

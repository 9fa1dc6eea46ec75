"""What a stopped controller means for a pool: the status that it wrote can no longer be trusted."""

from topology.controllers.dependence import serves
from topology.graph.joined import PoolRecords
from topology.records import Controller, InfraMachine, PoolType

REPAIR_WEBHOOK = "Check that the Pod that serves the webhook is running, and that its certificate is trusted."


def stopped_core(records: PoolRecords) -> Controller | None:
    """Cluster API's own controller, if it is down. It is what copies a Node's health to its Machine."""
    return next((each for each in records.stopped_controllers if each.is_core), None)


def nodes_vouch(records: PoolRecords) -> bool:
    """Whether we read the pool's Nodes directly, and so know their health without a controller."""
    # Machines with no known owner may never get Nodes, as the members of an external etcd do not.
    nodeless = records.pool.type is PoolType.MACHINES and not any(each.node for each in records.machines)
    return records.nodes_visible and records.expects_nodes and not nodeless


def is_unrefreshed(records: PoolRecords) -> bool:
    """Whether nothing that is running tells us how the pool's Nodes are."""
    return stopped_core(records) is not None and not nodes_vouch(records)


def has_old_status(infra: InfraMachine, records: PoolRecords) -> bool:
    """Whether its provider has stopped writing its status, or we can no longer read it."""
    if not (records.unseen or records.stopped_controllers):
        return False
    providers = (each for each in records.stopped_controllers if not each.is_core)
    return records.is_unseen(infra.ref) or any(serves(each, infra, [infra.ref]) for each in providers)


def is_down(controller: Controller) -> str:
    return f"The {controller.provider} controller ({controller.name}) is down."


def how_to_revive(controller: Controller) -> str:
    if controller.gone:
        return f"Install the {controller.provider} provider again. It was in {controller.namespace}."
    target = f"kubectl -n {controller.namespace} logs deployment/{controller.name}"
    return f"Look at its Deployment and its log ({target}), and start it again."

"""Identifiers and manual removal commands for instances that no action can remove."""

import shlex

from pools.actions.planning.plan import InstanceCommands
from topology.graph.joined import PoolRecords
from topology.providers.instances import parse_provider_id, terminate_command

_PICK_NODE = (
    "tolower($2) == tolower(id) {print $1; found = 1} "
    'END {if (!found) print "This cluster has no such Node." > "/dev/stderr"; exit !found}'
)


def instance_commands(records: PoolRecords, provider_id: str) -> InstanceCommands:
    instance = parse_provider_id(provider_id)
    group = instance.group or (records.infra_pool.group_name if records.infra_pool else "")
    node = _node_name(records, provider_id)
    identifiers = {
        "Instance": instance.instance,
        "Group": group,
        "Resource group": instance.resource_group,
        "Project": instance.project,
        "Region": instance.region or (records.infra_cluster.region if records.infra_cluster else ""),
        "Zone": instance.zone,
        "Node": node,
        "Provider ID": provider_id,
    }
    commands = [
        (f"Drain its Node, in the workload cluster {records.pool.meta.cluster}", _drain(node, provider_id))
    ]
    if records.profile and (terminate := terminate_command(records.profile, instance, group)):
        commands.append(("End the instance", terminate))
    return InstanceCommands(tuple(pair for pair in identifiers.items() if pair[1]), tuple(commands))


def as_script(commands: InstanceCommands) -> str:
    """Stops at the first command that fails, so that an instance is never terminated undrained."""
    return " &&\n  ".join(command for _, command in commands.commands)


def _node_name(records: PoolRecords, provider_id: str) -> str:
    if node := records.nodes.get(provider_id):
        return node.name
    return next((each.node for each in records.machines if each.provider_id == provider_id), "")


def _drain(node: str, provider_id: str) -> str:
    """Node names repeat across clusters.

    Matching the provider ID makes the command fail in the wrong context.
    """
    # With no Node name, select by provider ID: the pool's lists of Nodes and provider IDs cannot be paired.
    which = f" --field-selector={shlex.quote(f'metadata.name={node}')}" if node else ""
    columns = "--no-headers --output=custom-columns=NAME:.metadata.name,ID:.spec.providerID"
    pick = f"awk -v id={shlex.quote(provider_id)} {shlex.quote(_PICK_NODE)}"
    return (
        f"node=$(kubectl get nodes{which} {columns} | {pick}) && "
        'kubectl drain --ignore-daemonsets --delete-emptydir-data -- "$node"'
    )

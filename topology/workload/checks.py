"""Finds out whether a workload cluster can be read, by reading it: an access review would be a POST."""

from topology.kube.errors import Forbidden
from topology.workload.client import BUDGETS, DAEMON_SETS, NAMESPACES, NODES, PODS, explain
from topology.workload.sources import Sources

SECONDS = 5.0


def problem_with(sources: Sources, namespace: str, cluster: str) -> str:
    """Why the cluster cannot be read, naming every missing permission. Empty if it can be read."""
    missing = []
    try:
        client = sources.connect(namespace, cluster).with_timeout(SECONDS)
        for resource in (NODES, PODS, NAMESPACES, DAEMON_SETS, BUDGETS):
            verb = "list"
            try:
                page = next(client.pages(resource, size=1))
                if resource == NODES:
                    verb = "watch"
                    client.watch(NODES, resource_version=page.resource_version, seconds=1).stop()
            except Forbidden:
                missing.append(f"{verb} {resource.qualified_name}")
    # The server is not trusted to send even the right shape.
    except Exception as error:
        return explain(error, "list its objects")
    return explain(Forbidden(""), ", ".join(missing)) if missing else ""

"""Sends one write to the API server: as a dry run for a plan, and for real once that is confirmed."""

from pools.actions.planning.plan import Write
from topology.kube.client import Client


def send(client: Client, write: Write, *, dry_run: bool = False) -> None:
    ref = write.ref
    resource = client.resource(ref.group, ref.kind)
    if write.body is not None:
        client.patch(resource, ref.namespace, ref.name, write.body, dry_run=dry_run)
    else:
        version = write.resource_version or None
        client.delete(
            resource, ref.namespace, ref.name, uid=write.uid, resource_version=version, dry_run=dry_run
        )

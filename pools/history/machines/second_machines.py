"""Finds the Machines that a provider makes for instances whose own Machines have already been deleted."""

from collections.abc import Collection, Container

from pools.history.machines.lives import FollowedMachine
from topology.graph.joined import PoolRecords


def second_machines(
    records: PoolRecords, leaving: Collection[FollowedMachine], followed: Container[str]
) -> dict[str, str]:
    """Their provider IDs, by UID. One whose instance turns out to run is a machine like any other."""
    if records.infra_pool is None:
        return {}
    first = {each.provider_id: each.uid for each in reversed([*leaving]) if each.uid and each.provider_id}
    found = {}
    for machine in (each for each in records.machines if not (each.node or each.provisioned)):
        infra = records.infra_machines.get(machine.name)
        if infra and not infra.ready and first.get(infra.provider_id, machine.uid) != machine.uid:
            found[machine.uid] = infra.provider_id
        elif machine.deleting and machine.uid not in followed:
            found[machine.uid] = ""  # Its InfraMachine goes first, and with it the provider ID.
    return found

"""Which provider kinds to mirror: those that records refer to, and those that can outlive a reference."""

from collections.abc import Iterable

from topology.kube.client import Client
from topology.providers.machines import INVENTORY_KINDS
from topology.records import KindRole, Record, guess_role, wanted_kinds

Kind = tuple[str, str]
"""A group and a kind."""

# Objects of these kinds cost money, so we want to see them even when nothing points at them any more.
_DISCOVERED = {
    "infrastructure.cluster.x-k8s.io": (KindRole.INFRA_MACHINE, KindRole.INFRA_POOL),
    "controlplane.cluster.x-k8s.io": (KindRole.CONTROL_PLANE,),
}


def discover(client: Client) -> dict[Kind, KindRole]:
    return {
        (group, kind): role
        for group, roles in _DISCOVERED.items()
        for kind in client.kinds(group)
        if (role := guess_role(kind)) and role in roles and kind not in INVENTORY_KINDS
    }


def referred_to(records: Iterable[Record]) -> dict[Kind, KindRole]:
    roles: dict[Kind, KindRole] = {}
    for record in records:
        for group, kind, role in wanted_kinds(record):
            note(roles, (group, kind), role)
    return roles


def note(roles: dict[Kind, KindRole], kind: Kind, role: KindRole) -> None:
    """An EKS control plane can be its Cluster's infrastructure too. In a tie, the kind's name decides."""
    if roles.setdefault(kind, role) is not role and role is guess_role(kind[1]):
        roles[kind] = role

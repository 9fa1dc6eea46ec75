"""Picks the reader for an object, and lists the other kinds that its references require."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import partial

from topology.providers import BUILT_IN, Profiles
from topology.providers.loading import catalog_of
from topology.providers.owners import ETCD_OWNERS
from topology.records import addons, checks, clusters, infrastructure, machines, owners, pools
from topology.records.base import Ref
from topology.records.common import group_of, read_meta
from topology.records.keys import ADDONS_GROUP, CORE_GROUP
from topology.records.raw import Raw, get, text, time
from topology.records.types import Cluster, InfraPool, Machine, MachineSet, Pool, PoolType, Record, Unreadable


class KindRole(StrEnum):
    """The role of a provider's kind in Cluster API. Only a reference to the kind shows it for certain."""

    CONTROL_PLANE = "control plane"
    INFRA_CLUSTER = "infrastructure cluster"
    INFRA_POOL = "infrastructure pool"
    INFRA_MACHINE = "infrastructure machine"
    INFRA_TEMPLATE = "machine template"


Reader = Callable[[Raw], Record]

_CORE_READERS: dict[tuple[str, str], Callable[..., Record]] = {
    (CORE_GROUP, "Cluster"): clusters.read_cluster,
    (CORE_GROUP, "MachinePool"): partial(pools.read_pool, type=PoolType.MACHINE_POOL),
    (CORE_GROUP, "MachineDeployment"): partial(pools.read_pool, type=PoolType.DEPLOYMENT),
    (CORE_GROUP, "MachineSet"): pools.read_machine_set,
    (CORE_GROUP, "Machine"): machines.read_machine,
    (CORE_GROUP, "MachineHealthCheck"): checks.read_health_check,
    (CORE_GROUP, "ClusterClass"): clusters.read_cluster_class,
    (ADDONS_GROUP, "ClusterResourceSet"): addons.read_resource_set,
    (ADDONS_GROUP, "ClusterResourceSetBinding"): addons.read_binding,
}
_TAKE_PROFILES = {"Cluster", "MachinePool", "MachineDeployment", "MachineSet", "Machine"}
_ROLE_READERS: dict[KindRole, Reader] = {
    KindRole.INFRA_CLUSTER: infrastructure.read_infra_cluster,
    KindRole.INFRA_MACHINE: infrastructure.read_infra_machine,
    KindRole.INFRA_TEMPLATE: infrastructure.read_infra_template,
}
_ROLES_BY_ENDING = {
    "ControlPlane": KindRole.CONTROL_PLANE,
    "Cluster": KindRole.INFRA_CLUSTER,
    "MachinePool": KindRole.INFRA_POOL,
    "Machine": KindRole.INFRA_MACHINE,
    "MachineTemplate": KindRole.INFRA_TEMPLATE,
}

CORE_KINDS: tuple[tuple[str, str], ...] = tuple(_CORE_READERS)
"""The group and kind of everything that is mirrored without being referred to."""


def guess_role(kind: str) -> KindRole | None:
    return next((role for ending, role in _ROLES_BY_ENDING.items() if kind.endswith(ending)), None)


def read(raw: Raw, role: KindRole | None = None, profiles: Profiles = BUILT_IN) -> Record:
    """Converts a raw object to a record, and never raises. With no role, guesses it from the kind's name."""
    kind = group_of(text(raw, "apiVersion")), text(raw, "kind")
    if role is None and kind in ETCD_OWNERS:
        return owners.read_machine_owner(raw)
    catalog = catalog_of(profiles)
    role = role or (KindRole.CONTROL_PLANE if kind in catalog.control_planes else guess_role(kind[1]))
    try:
        _check_shape(raw)
        if kind[0] == CORE_GROUP and kind[1] in _TAKE_PROFILES:
            return _CORE_READERS[kind](raw, catalog=catalog)
        if kind in _CORE_READERS:
            return _CORE_READERS[kind](raw)
        if role is KindRole.CONTROL_PLANE:
            return pools.read_pool(raw, PoolType.CONTROL_PLANE, catalog)
        if role is KindRole.INFRA_POOL:
            return infrastructure.read_infra_pool(raw, profiles.get(kind), catalog)
        if role is None:
            raise ValueError("nothing says what this kind is for")
        return _ROLE_READERS[role](raw)
    except ValueError as error:
        return Unreadable(meta=read_meta(raw), reason=str(error))


def _check_shape(raw: Raw) -> None:
    if not text(raw, "metadata.name"):
        raise ValueError("it has no name")
    for section in ("spec", "status"):
        if not isinstance(raw.get(section), dict | None):
            raise ValueError(f"its {section} is not an object")
    if get(raw, "metadata.deletionTimestamp") is not None and not time(raw, "metadata.deletionTimestamp"):
        raise ValueError("its deletionTimestamp is not a time")


def wanted_kinds(record: Record) -> Iterator[tuple[str, str, KindRole]]:
    """The group, kind and role of what the record refers to. Bootstrap configs hold secrets: we skip them."""
    match record:
        case Cluster():
            wanted = [(record.control_plane, KindRole.CONTROL_PLANE), (record.infra, KindRole.INFRA_CLUSTER)]
        case Pool(type=PoolType.MACHINE_POOL):
            wanted = [(record.template.infra, KindRole.INFRA_POOL)]
        case Pool() | MachineSet():
            wanted = [(record.template.infra, KindRole.INFRA_TEMPLATE)]
        case Machine():
            wanted = [(record.infra, KindRole.INFRA_MACHINE)]
        case InfraPool(machine_kind=kind) if kind:
            wanted = [(Ref(record.ref.group, kind, record.namespace, ""), KindRole.INFRA_MACHINE)]
        case _:
            return
    for ref, role in wanted:
        # Whoever writes a reference must not be able to point us at Secrets or other built-in kinds.
        if ref and "." in ref.group and (ref.group, ref.kind) not in _CORE_READERS:
            yield ref.group, ref.kind, role

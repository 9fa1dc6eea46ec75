"""Where each API version keeps the fields that actions write.

A path is a tuple of steps. A step in brackets, such as `[workers]`, picks the list item of that name.
In a list whose items have no names, `[0]` picks the first.
"""

from typing import Any

from topology.records import keys
from topology.records.base import BaseRecord
from topology.records.raw import Raw, get, item_names, items, mapping, text_map
from topology.records.types import Pool, PoolType, TopologyEntry

Path = tuple[str, ...]

REPLICAS: Path = ("spec", "replicas")
PAUSED: Path = ("spec", "paused")
ROLLOUT_AFTER: Path = ("spec", "rollout", "after")
TOPOLOGY_VERSION: Path = ("spec", "topology", "version")
TOPOLOGY_VARIABLES: Path = ("spec", "topology", "variables")

_ENTRY_LISTS = {PoolType.DEPLOYMENT: "machineDeployments", PoolType.MACHINE_POOL: "machinePools"}


def dotted(path: str) -> Path:
    return tuple(path.split("."))


def annotation(key: str) -> Path:
    return "metadata", "annotations", key


def item_name(step: str) -> str | None:
    return step[1:-1] if step.startswith("[") else None


def position(listed: Any, name: str) -> int | None:
    names = item_names(listed if isinstance(listed, list) else [])
    return names.index(name) if name in names else None


def value_at(raw: Any, path: Path) -> Any:
    for step in path:
        if (name := item_name(step)) is not None:
            index = position(raw, name)
            raw = None if index is None else raw[index]
        else:
            raw = raw.get(step) if isinstance(raw, dict) else None
    return raw


def holds(wanted: Any, value: Any) -> bool:
    """Cluster API fills in the defaults of an object's fields."""
    if isinstance(wanted, dict) and isinstance(value, dict):
        return all(holds(each, value.get(key)) for key, each in wanted.items())
    if isinstance(wanted, list) and isinstance(value, list):
        return len(wanted) == len(value) and all(map(holds, wanted, value))
    return bool(wanted == value)


def as_managed(path: Path) -> Path:
    """As `managedFields` spells it."""
    return tuple(
        f"f:{step}" if (name := item_name(step)) is None else f'k:{{"name":"{name}"}}' for step in path
    )


def manager_entries(raw: Raw | None, path: Path) -> list[Raw]:
    """The entries of `managedFields` that own exactly this field."""
    entries = items(raw, "metadata.managedFields")
    return [each for each in entries if value_at(mapping(each, "fieldsV1"), as_managed(path)) is not None]


def in_schema(path: Path) -> Path:
    return tuple(step for step in path if item_name(step) is None)


def version(pool: Pool) -> Path:
    return dotted(pool.control.version_path if pool.control else "spec.template.spec.version")


def template_name(pool: Pool, raw: Raw) -> Path:
    """Where a pool names its machine template, or its infrastructure pool."""
    places = (pool.control and pool.control.template_paths) or ("spec.template.spec.infrastructureRef",)
    return dotted(f"{next((each for each in places if get(raw, f'{each}.name')), places[0])}.name")


def class_name(cluster: BaseRecord) -> Path:
    return dotted("spec.topology.class" if is_old(cluster) else "spec.topology.classRef.name")


def rollout_after(pool: Pool) -> tuple[Path, ...]:
    """The likelier place first. Only the installed schema can say which a provider's control plane has."""
    old, new = dotted("spec.rolloutAfter"), ROLLOUT_AFTER
    return (old, new) if is_old(pool) else (new, old)


def entry(of: TopologyEntry) -> Path:
    if of.type is PoolType.CONTROL_PLANE:
        return "spec", "topology", "controlPlane"
    return "spec", "topology", "workers", _ENTRY_LISTS[of.type], f"[{of.name}]"


def entry_replicas(of: TopologyEntry) -> Path:
    return *entry(of), "replicas"


def entry_overrides(of: TopologyEntry) -> Path:
    return *entry(of), "variables", "overrides"


def entry_rollout_after(of: TopologyEntry) -> Path:
    return *entry(of), "rollout", "after"


def entry_strategy(of: TopologyEntry, cluster: BaseRecord) -> Path:
    return (*entry(of), "strategy") if is_old(cluster) else (*entry(of), "rollout", "strategy")


def member_selector(pool: Pool, raw: Raw, label_name: str) -> str:
    """The labels by which the pool's own controller finds its Machines."""
    if pool.type in (PoolType.DEPLOYMENT, PoolType.MACHINE_SET):
        # Leaving out the selector's expressions can only widen it.
        labels = text_map(mapping(raw, "spec.selector"), "matchLabels")
        return ",".join(f"{key}={value}" for key, value in labels.items())
    of_cluster = f"{keys.CLUSTER_LABEL}={pool.meta.cluster}"
    if pool.type is PoolType.CONTROL_PLANE:
        return of_cluster + ",cluster.x-k8s.io/control-plane"
    return f"{of_cluster},{keys.POOL_LABEL}={label_name}"


def is_old(record: BaseRecord) -> bool:
    return record.meta.api_version.endswith("/v1beta1")

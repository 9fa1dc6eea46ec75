"""Where each kind of pool keeps its surge, its unavailable count and its deletion order."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pools.actions.planning.situation import PoolSituation
from topology.records import Cluster, InfraPool, Pool, PoolType, fields
from topology.records.raw import Raw, items, mapping, text

Values = dict[fields.Path, Any]

_TOPOLOGY_MANAGER = "capi-topology"
_ROLLING = {"max_surge": "maxSurge", "max_unavailable": "maxUnavailable"}
_ORDER = ("deletion", "order")


class Places(NamedTuple):
    holder: Pool | InfraPool | Cluster
    paths: dict[str, fields.Path]  # by the name of the parameter
    strategy: fields.Path = ()  # the section that has the strategy's type
    percent: fields.Path = ()  # where a percentage of unavailable machines has a field of its own


def places_of(situation: PoolSituation) -> Places:
    records, pool = situation.records, situation.pool
    if pool.type is PoolType.DEPLOYMENT:
        return _of_deployment(situation)
    if records.infra_pool and records.profile:
        found = records.profile.fields
        lists = {
            "max_surge": found.max_surge,
            "max_unavailable": found.max_unavailable,
            "delete_order": found.delete_order,
        }
        paths = {name: fields.dotted(each[0]) for name, each in lists.items() if each and "[]" not in each[0]}
        percent = next(map(fields.dotted, found.max_unavailable_percent), ())
        return Places(records.infra_pool, paths, percent=percent)
    if pool.control and pool.control.known and pool.control.updates == "replaces":
        for section in map(fields.dotted, ("spec.rollout.strategy", "spec.rolloutStrategy")):
            if situation.has_field(pool.ref, surge := (*section, "rollingUpdate", "maxSurge")):
                return Places(pool, {"max_surge": surge}, section)
    return Places(pool, {})


def _of_deployment(situation: PoolSituation) -> Places:
    entry, cluster = situation.records.entry, situation.records.cluster
    holder, root = (cluster, fields.entry(entry)) if entry and cluster else (situation.pool, ("spec",))
    old = fields.is_old(holder)
    section = (*root, "strategy") if old else (*root, "rollout", "strategy")
    paths = {name: (*section, "rollingUpdate", field) for name, field in _ROLLING.items()}
    order = (*section, "rollingUpdate", "deletePolicy") if old else (*root, *_ORDER)
    return Places(holder, paths | {"delete_order": order}, section)


def values_for(situation: PoolSituation, places: Places, wanted: Mapping[str, Any]) -> Values:
    values: Values = {places.paths[name]: value for name, value in wanted.items()}
    if places.percent and (amount := wanted.get("max_unavailable")) is not None:
        count, share = (None, int(amount[:-1])) if isinstance(amount, str) else (amount, None)
        values |= {places.paths["max_unavailable"]: count, places.percent: share}
    section = places.strategy
    if section and any(path[: len(section)] == section for path in values):
        kind = situation.pool.strategy.type or "RollingUpdate"
        values = {(*section, "type"): kind} | dict(_inherited(situation, places)) | values
    return {path: value for path, value in values.items() if situation.value(places.holder, path) != value}


def inherits(situation: PoolSituation, places: Places) -> bool:
    """Any rollout setting on an entry replaces its class's whole strategy."""
    entry = situation.records.entry if isinstance(places.holder, Cluster) else None
    return entry is not None and not (entry.own_strategy or entry.rollout_after)


def _inherited(situation: PoolSituation, places: Places) -> Iterator[tuple[fields.Path, Any]]:
    worker_class = situation.records.worker_class
    if worker_class and inherits(situation, places):
        yield from _leaves(worker_class.raw_strategy, places.strategy)


def _leaves(section: Raw, path: fields.Path) -> Iterator[tuple[fields.Path, Any]]:
    for key, value in section.items():
        yield from _leaves(value, (*path, key)) if isinstance(value, dict) else [((*path, key), value)]


def set_by_topology(situation: PoolSituation, places: Places, name: str) -> bool:
    """Whether a class's template sets this field of a generated object. The topology would put it back."""
    paths = [places.paths[name], *([places.percent] if places.percent else [])]
    return any(
        fields.value_at(mapping(each, "fieldsV1"), tuple(f"f:{step}" for step in path)) is not None
        for each in items(situation.raw.get(places.holder.ref), "metadata.managedFields")
        if text(each, "manager") == _TOPOLOGY_MANAGER and not isinstance(places.holder, Cluster)
        for path in paths
    )

"""Where a pool keeps its minimum and maximum."""

from typing import Literal, NamedTuple

from pools.actions.planning.guards.other_writers import set_by_topology
from pools.actions.planning.situation import PoolSituation
from topology.records import Bounds, Cluster, InfraPool, Pool, PoolType, fields, keys
from topology.records.raw import collect, item_names, parse_number

ENDINGS = {"min": keys.AUTOSCALER_MIN, "max": keys.AUTOSCALER_MAX}


class Place(NamedTuple):
    # autoscaler: annotations. cloud: the group is sized within them by something outside Cluster API.
    # limits: the group has the pool's replicas, and its cloud refuses any other number outside them.
    kind: Literal["autoscaler", "cloud", "limits"]
    holder: Pool | Cluster | InfraPool
    paths: dict[fields.Path, str]  # each field, and whether it holds min or max
    bounds: Bounds  # now; a bound that is not set is None

    def values(self, bounds: Bounds) -> dict[fields.Path, int | str]:
        """The fields that must be written for it to have these."""
        stored = str if self.kind == "autoscaler" else int
        return {
            path: stored(wanted)
            for path, name in self.paths.items()
            if (wanted := getattr(bounds, name)) is not None and wanted != getattr(self.bounds, name)
        }


def places_of(situation: PoolSituation) -> list[Place]:
    """The one that counts comes first. A second is a group whose limits hold the autoscaler in."""
    if situation.pool.type is PoolType.CONTROL_PLANE:
        return []
    annotations, group = _annotations(situation), _group(situation)
    if group and group.kind == "cloud":
        return [group]
    if annotations.bounds != Bounds():
        return [annotations, group] if group and group.bounds.max is not None else [annotations]
    profile = situation.records.profile
    if group or situation.pool.replicas_managed_by is not None or (profile and profile.fields.max_size):
        return [group] if group else []
    return [annotations]


def annotated(annotations: dict[str, str]) -> Bounds:
    """As written, even where the autoscaler would ignore them."""
    low, high = (
        next((parse_number(value) for key, value in annotations.items() if key.endswith(ending)), None)
        for ending in ENDINGS.values()
    )
    return Bounds(low, high)


def class_bounds(situation: PoolSituation) -> Bounds | None:
    worker_class = situation.records.worker_class
    return worker_class.autoscaler if worker_class else None


def _annotations(situation: PoolSituation) -> Place:
    pool, entry, cluster = situation.pool, situation.records.entry, situation.records.cluster
    on_pool = pool.meta.annotations
    if not (entry and cluster):
        return Place("autoscaler", pool, _paths((), on_pool), annotated(on_pool))
    root = fields.entry(entry)
    on_entry = situation.value(cluster, (*root, "metadata", "annotations")) or {}
    own, inherited = annotated(on_entry), class_bounds(situation) or Bounds()
    if own == Bounds():
        # A button has only records.
        own = entry.autoscaler or own
    if own == inherited == Bounds() and annotated(on_pool) != Bounds():
        paths = _paths((), on_pool)
        # The topology keeps annotations that someone else has put on the pool.
        if not any(set_by_topology(situation, pool, path) for path in paths):
            return Place("autoscaler", pool, paths, annotated(on_pool))
    if situation.records.worker_class is None:
        inherited = annotated(on_pool)  # The class cannot be read, but its values are on the pool.
    bounds = Bounds(
        inherited.min if own.min is None else own.min, inherited.max if own.max is None else own.max
    )
    return Place("autoscaler", cluster, _paths(root, on_pool | on_entry), bounds)


def _paths(root: fields.Path, annotations: dict[str, str]) -> dict[fields.Path, str]:
    """The prefix is a setting of the autoscaler, so keep to those that are in use."""
    prefixes = {key.partition("/")[0] for key in annotations if key.endswith(tuple(ENDINGS.values()))}
    return {
        (*root, *fields.annotation(prefix + ending)): name
        for prefix in sorted(prefixes) or [keys.CORE_GROUP]
        for name, ending in ENDINGS.items()
    }


def _group(situation: PoolSituation) -> Place | None:
    infra, profile = situation.records.infra_pool, situation.records.profile
    if not (infra and profile and profile.fields.min_size and profile.fields.max_size):
        return None
    # While such a cloud does not autoscale, writing the fields would do nothing, or would switch it on.
    if profile.fields.cloud_autoscales and not infra.cloud_autoscales:
        return None
    low, high = profile.fields.min_size[0], profile.fields.max_size[0]
    item = _item_with(situation, infra, high)
    paths = {
        fields.dotted(path.replace("[]", f".[{item}]")): name for path, name in ((low, "min"), (high, "max"))
    }
    sized_outside = infra.cloud_autoscales or situation.pool.replicas_managed_by is not None
    return Place("cloud" if sized_outside else "limits", infra, paths, infra.bounds or Bounds())


def _item_with(situation: PoolSituation, infra: InfraPool, path: str) -> str:
    """For a path through a list: the item that has the field, or else the first."""
    to_list, _, within = path.partition("[].")
    listed = situation.value(infra, fields.dotted(to_list)) if within else None
    if not (listed and isinstance(listed, list)):
        return "0"
    index = next((index for index, item in enumerate(listed) if collect(item, within)), 0)
    return str(item_names(listed)[index])

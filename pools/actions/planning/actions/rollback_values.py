"""The values that put a pool's previous recipe back, object by object."""

from typing import Any, NamedTuple

from pools.actions.planning.situation import PoolSituation
from pools.status.state.recipe import Recipe, bootstrap_changes, changed_in_place, recipe_of
from pools.status.wording import listed
from topology.records import Ref, fields
from topology.records.settings import Settings, differ, is_sealed, is_within, sealed

Values = dict[fields.Path, Any]

_BOOTSTRAP_NAME = fields.dotted("spec.template.spec.bootstrap.configRef.name")
_INFRA_NAME = fields.dotted("spec.template.spec.infrastructureRef.name")
_ZONE = fields.dotted("spec.template.spec.failureDomain")


class Restoring(NamedTuple):
    values: dict[Ref, Values]
    lost: str = ""  # why the previous recipe cannot be put back whole


def restoring(situation: PoolSituation, previous: Recipe) -> Restoring:
    records, pool = situation.records, situation.pool
    now = recipe_of(records)
    if pool.topology_owned:
        return _through_topology(situation, previous, now)
    template = fields.template_name(pool, situation.raw[pool.ref]) or _INFRA_NAME
    named = (
        (fields.version(pool), previous.version, now.version),
        (template, previous.template_name, now.template_name),
        (_BOOTSTRAP_NAME, previous.bootstrap_name, now.bootstrap_name),
    )
    if any(bool(old) != bool(new) for _, old, new in named):
        return Restoring({}, "A version or a template was added or taken away, and its kind was not kept.")
    own: Values = {path: old for path, old, new in named if old != new}
    if previous.zone != now.zone:
        own[_ZONE] = previous.zone or None
    values, unknown = {pool.ref: own}, list[str]()
    if pool.control:
        paths = bootstrap_changes(previous, now)
        unknown += _put_back(own, paths, previous.bootstrap or {}, now.bootstrap or {})
    if records.infra_pool and previous.template_name == now.template_name:
        paths, edits = changed_in_place(records, previous, now), values.setdefault(records.infra_pool.ref, {})
        unknown += _put_back(edits, paths, previous.machine or {}, now.machine or {})
    lost = f"The dashboard does not keep the earlier value of {listed(unknown)}." if unknown else ""
    return Restoring({ref: each for ref, each in values.items() if each}, lost)


def _put_back(values: Values, paths: list[str], before: Settings, now: Settings) -> list[str]:
    """Adds to `values`, and returns the paths that it cannot. No redacted value may enter a plan."""
    unknown = [
        each for each in paths if "[" in each or is_sealed(before.get(each)) or is_sealed(now.get(each))
    ]
    for path in paths:
        steps = fields.dotted(path)
        if path in unknown or (path not in before and _has(before, path)):
            continue
        # An empty section can have a meaning of its own, so one that was added goes whole.
        while path not in before and len(steps) > 2 and not _has(before, ".".join(steps[:-1])):
            steps = steps[:-1]
        if before.get(path) != {} or not _has(now, path):
            values[steps] = before.get(path)
    return unknown


def _has(settings: Settings, section: str) -> bool:
    return any(is_within(path, [section]) for path in settings)


def _through_topology(situation: PoolSituation, previous: Recipe, now: Recipe) -> Restoring:
    """A topology would undo an edit of the pool, so its entry must generate the earlier templates again."""
    entry, cluster = situation.records.entry, situation.records.cluster
    before, inputs = previous.inputs, now.inputs
    if not (entry and cluster and before and inputs):
        return Restoring({}, "A topology generates this pool, and what it said before is not known.")
    if before.cluster_class != inputs.cluster_class:
        message = f"The whole Cluster moved from class {before.cluster_class} to {inputs.cluster_class}."
        return Restoring({}, message)
    place, values = fields.entry(entry), Values()
    if before.worker_class != inputs.worker_class:
        values[*place, "class"] = before.worker_class
    if previous.zone != now.zone:
        if not previous.zone:
            return Restoring({}, "Its entry in the topology had no failure domain before.")
        values[*place, "failureDomain"] = previous.zone
    for name in sorted(before.variables.keys() | inputs.variables.keys()):
        old, new = before.variables.get(name), inputs.variables.get(name)
        if not differ(old, new):
            continue
        if name not in entry.overrides:
            return Restoring({}, f"The variable {name} changed, and this pool has no override of its own.")
        value = _shown_value(old, previous)
        if value is None or _shown_value(new, now) is None:
            return Restoring({}, f"The variable {name} changed, and its earlier value is not kept.")
        values[*place, "variables", "overrides", f"[{name}]", "value"] = value
    if not values and previous.version == now.version:
        return Restoring({}, f"The change came from ClusterClass {inputs.cluster_class} or its templates.")
    return Restoring({cluster.ref: values} if values else {})


def _shown_value(digest: str | None, recipe: Recipe) -> Any:
    """A variable may be a secret, so only its digest is kept. A template's visible field can match that."""
    shown = (each for each in (recipe.machine or {}).values() if not is_sealed(each))
    return next((each for each in shown if sealed(each) == digest), None)

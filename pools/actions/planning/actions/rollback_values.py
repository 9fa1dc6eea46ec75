"""The values that put a pool's previous recipe back, object by object."""

from typing import Any, NamedTuple

from pools.actions.planning.situation import PoolSituation
from pools.status.state.recipe import Recipe, TopologyInputs, bootstrap_changes, changed_in_place, recipe_of
from pools.status.wording import listed
from topology.records import Ref, fields, variables
from topology.records.settings import Settings, changed_paths, differ, is_sealed, is_within, sealed

Values = dict[fields.Path, Any]

_BOOTSTRAP_NAME = fields.dotted("spec.template.spec.bootstrap.configRef.name")
_ZONE = fields.dotted("spec.template.spec.failureDomain")


class Restoring(NamedTuple):
    values: dict[Ref, Values]
    lost: str = ""  # why the previous recipe cannot be put back whole
    instead: str = ""


def restoring(situation: PoolSituation, previous: Recipe) -> Restoring:
    records, pool = situation.records, situation.pool
    now = recipe_of(records)
    if pool.topology_owned:
        return _through_topology(situation, previous, now)
    template = fields.template_name(pool, situation.raw[pool.ref])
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
    changed = [
        name
        for name in sorted(before.variables.keys() | inputs.variables.keys())
        if differ(before.variables.get(name), inputs.variables.get(name))
    ]
    own = [name for name in changed if name in (*entry.overrides, *(before.overridden or ()))]
    # What else has changed for the whole Cluster since may have left this pool alone.
    if _account_for_it(own, previous, now):
        changed = own
    elif before.cluster_class != inputs.cluster_class:
        message = f"The whole Cluster moved from class {before.cluster_class} to {inputs.cluster_class}."
        return Restoring({}, message, f"Use Change on Cluster {cluster.name} to move it back.")
    place, values = fields.entry(entry), Values()
    if before.worker_class != inputs.worker_class:
        values[*place, "class"] = before.worker_class
    if previous.zone != now.zone:
        if not previous.zone:
            return Restoring({}, "Its entry in the topology had no failure domain before.")
        values[*place, "failureDomain"] = previous.zone
    for name in changed:
        old, item = before.variables.get(name), (*fields.entry_overrides(entry), f"[{name}]")
        inherited = before.overridden is not None and name not in before.overridden
        if name not in entry.overrides and name not in variables.listed():
            return Restoring({}, f"The variable {name} changed, and this pool has no override of its own.")
        value = _shown_value(name, previous)
        if name in entry.overrides and _shown_value(name, now) is None:
            return Restoring({}, f"The variable {name} changed, and its earlier value is not kept.")
        if inherited and cluster.topology and cluster.topology.variables.get(name) == old:
            values[item] = None
        elif value is None:
            return Restoring({}, f"The variable {name} changed, and its earlier value is not kept.")
        else:
            values[*item, "value"] = value
    if not values and previous.version == now.version:
        return Restoring({}, f"The change came from ClusterClass {inputs.cluster_class} or its templates.")
    return Restoring({cluster.ref: values} if values else {})


def _account_for_it(names: list[str], previous: Recipe, now: Recipe) -> bool:
    """Whether each field that differs in the recipes had, or has, the value of one of these variables."""
    paths = changed_paths(previous.machine, now.machine)
    bootstrap_differs = bootstrap_changes(previous, now) or previous.bootstrap_name != now.bootstrap_name

    def from_variable(path: str, recipe: Recipe) -> bool:
        value, digests = (recipe.machine or {}).get(path), recipe.inputs.variables if recipe.inputs else {}
        return (value if is_sealed(value) else sealed(value)) in map(digests.get, names)

    explained = all(from_variable(path, previous) or from_variable(path, now) for path in paths)
    return bool(paths) and explained and not bootstrap_differs


def _shown_value(name: str, recipe: Recipe) -> Any:
    """Of a variable that is not listed only a digest is kept. A template's visible field can match that."""
    inputs = recipe.inputs or TopologyInputs()
    if name in inputs.values and name in variables.listed():
        return inputs.values[name]
    shown = (each for each in (recipe.machine or {}).values() if not is_sealed(each))
    return next((each for each in shown if sealed(each) == inputs.variables.get(name)), None)

"""What a ClusterClass's templates become once its patches have put a topology's variables into them."""

from capi_dashboard.demo.objects import Object, clone, get, name, put
from capi_dashboard.demo.world import World

CONTROL_PLANE = "controlPlane"


class TopologyError(Exception):
    """The topology controller changes nothing, and quotes this in TopologyReconciled."""


def variables_of(blueprint: Object, cluster: Object, entry: Object) -> Object:
    """An entry's override wins over the Cluster's value, and that over the class's default."""
    defined = get(blueprint, "spec.variables", ())
    values = {each["name"]: get(each, "schema.openAPIV3Schema.default") for each in defined}
    for each in (*get(cluster, "spec.topology.variables", ()), *get(entry, "variables.overrides", ())):
        values[each["name"]] = each.get("value")
    return values


def patched(world: World, blueprint: Object, link: Object, user: tuple[str, str], values: Object) -> Object:
    """`user` is the field of `matchResources` that selects the template's user, and its worker class.

    Only patches that copy a variable are run. Their `enabledIf` is taken to ask whether it has a value.
    """
    template = world.follow(link)
    if not template:
        raise TopologyError(f"failed to retrieve {link['kind']} {world.namespace}/{link['name']}: not found")
    template = clone(template)
    for patch in get(blueprint, "spec.patches", ()):
        for definition in patch.get("definitions", ()):
            for step in definition["jsonPatches"] if _selects(definition["selector"], template, user) else ():
                if value := values.get(get(step, "valueFrom.variable")):
                    _add(template, step["path"], value)
    return {"kind": template["kind"], "name": name(template), "spec": template["spec"]}


def _selects(selector: Object, template: Object, user: tuple[str, str]) -> bool:
    field, worker_class = user
    match = selector["matchResources"].get(field)
    chosen = match if field == CONTROL_PLANE else worker_class in get(match, "names", ())
    return selector["kind"] == template["kind"] and bool(chosen)


def _add(template: Object, pointer: str, value: object) -> None:
    """A pointer may pass through one list."""
    before, index, after = pointer.replace("/", ".").lstrip(".").partition(".0.")
    put(get(template, before)[0] if index else template, after or before, value)

"""What the simulated objects ask of a pool. A topology's entry outranks the pool that it generates."""

from capi_dashboard.demo import classes, cloud, keys
from capi_dashboard.demo.controllers.topology import PLANE_TEMPLATE, WORKER_TEMPLATES
from capi_dashboard.demo.objects import annotations, get, labels


def entry_of(cluster, pool):
    topology = get(cluster, "spec.topology")
    if topology and pool["kind"].endswith("ControlPlane"):
        return topology["controlPlane"]
    entry_name = labels(pool).get(keys.TOPOLOGY_DEPLOYMENT) or labels(pool).get(keys.TOPOLOGY_POOL)
    entries = (entry for listed in get(topology, "workers", {}).values() for entry in listed)
    return next((each for each in entries if each["name"] == entry_name), None)


def replicas(world, pool):
    return get(entry_of(world.cluster_of(pool), pool), "replicas", pool["spec"]["replicas"])


def infrastructure(world, pool):
    """Its machine template, or its provider's pool."""
    return world.follow(get(pool, PLANE_TEMPLATE) or get(pool, WORKER_TEMPLATES["infrastructure"]))


def hardware(world, pool):
    cluster = world.cluster_of(pool)
    if entry := entry_of(cluster, pool):
        variable = classes.WORKER_IMAGE if "name" in entry else classes.CONTROL_PLANE_IMAGE
        given = (*get(cluster, "spec.topology.variables", ()), *get(entry, "variables.overrides", ()))
        return cloud.Hardware(image={each["name"]: each["value"] for each in given}.get(variable, ""))
    spec = get(infrastructure(world, pool), "spec", {})
    if "scaling" in spec:
        return cloud.Hardware(spec["instanceType"], spec.get("amiVersion", ""))
    return cloud.hardware(get(spec, "template.spec") or spec.get("template") or spec.get("awsLaunchTemplate"))


def bounds(world, pool):
    """None if it has none."""
    entry = entry_of(world.cluster_of(pool), pool)
    notes = get(entry, "metadata.annotations", {}) if entry else annotations(pool)
    if keys.AUTOSCALER_MAX in notes:
        return int(notes.get(keys.AUTOSCALER_MIN, 0)), int(notes[keys.AUTOSCALER_MAX])
    spec = get(infrastructure(world, pool), "spec", {})
    group = spec.get("scaling", spec)
    return (group["minSize"], group["maxSize"]) if "maxSize" in group else None

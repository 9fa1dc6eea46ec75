"""Cluster topologies: generate the pools, undo direct edits to them, and upgrade the control plane first."""

from typing import NamedTuple

from capi_dashboard.demo import keys, manifests
from capi_dashboard.demo.conditions import Conditions
from capi_dashboard.demo.controllers import machine
from capi_dashboard.demo.controllers.class_templates import (
    CONTROL_PLANE,
    TopologyError,
    patched,
    variables_of,
)
from capi_dashboard.demo.controllers.instance_group import members
from capi_dashboard.demo.objects import Object, annotate, clone, get, labels, name, put, reference
from capi_dashboard.demo.world import World

OWNED = {keys.TOPOLOGY_OWNED: ""}
# Kind -> its list in a topology, the label that names its entry, and how a patch selects it.
WORKERS = {
    "MachineDeployment": ("machineDeployments", keys.TOPOLOGY_DEPLOYMENT, "machineDeploymentClass"),
    "MachinePool": ("machinePools", keys.TOPOLOGY_POOL, "machinePoolClass"),
}
PLANE_TEMPLATE = "spec.machineTemplate.spec.infrastructureRef"
WORKER_TEMPLATES = {
    "infrastructure": "spec.template.spec.infrastructureRef",
    "bootstrap": "spec.template.spec.bootstrap.configRef",
}


class Wanted(NamedTuple):
    """One pool, as its entry and its class describe it."""

    entry: Object
    pool_class: Object
    templates: dict[str, Object]  # patched, by the field of the pool that refers to each


def reconcile(world: World, cluster: Object) -> None:
    if not get(cluster, "spec.topology"):
        return
    conditions = Conditions(cluster, world.now)
    try:
        wanted_plane, workers = _wanted(world, cluster)
    except TopologyError as error:
        conditions.new("TopologyReconciled", False, "ReconcileFailed", str(error))
        conditions.old("TopologyReconciled", False, "TopologyReconcileFailed", str(error), "Error")
        return
    version = cluster["spec"]["topology"]["version"]
    plane = _apply_control_plane(world, cluster, wanted_plane)
    plane_upgrading = get(plane, "status.version", version) != version
    notes = [f"KubeadmControlPlane upgrading to version {version}"] if plane_upgrading else []
    for kind in WORKERS:
        notes += _apply_workers(world, cluster, kind, workers[kind], plane_upgrading)
    _delete_unused_templates(world, cluster)

    # Only an upgrade shows here. After any other change it is True at once, while the machines still roll.
    message = "\n  * ".join([f"Cluster is upgrading to {version}", *notes]) if notes else ""
    conditions.new(
        "TopologyReconciled", not notes, "ClusterUpgrading" if notes else "ReconcileSucceeded", message
    )
    conditions.old("TopologyReconciled", not notes, "ClusterUpgrading", message)


def report_pause(world: World, cluster: Object, cause: str) -> None:
    if get(cluster, "spec.topology"):
        conditions = Conditions(cluster, world.now)
        conditions.new("TopologyReconciled", False, "Paused", cause)
        conditions.old("TopologyReconciled", False, "Paused", cause)


def _wanted(world: World, cluster: Object) -> tuple[Wanted, dict[str, list[Wanted]]]:
    """The control plane, and the workers of each kind."""
    topology = cluster["spec"]["topology"]
    class_name = get(topology, "classRef.name", "")
    blueprint = world.find("ClusterClass", class_name)
    if not blueprint:
        raise TopologyError(f"failed to retrieve ClusterClass {world.namespace}/{class_name}: not found")

    def describe(entry: Object, pool_class: Object, user: str, parts: dict[str, str]) -> Wanted:
        values, selected = variables_of(blueprint, cluster, entry), (user, entry.get("class", ""))
        links = {field: get(pool_class, f"{part}.templateRef") for part, field in parts.items()}
        templates = {
            field: patched(world, blueprint, link, selected, values) for field, link in links.items()
        }
        return Wanted(entry, pool_class, templates)

    workers: dict[str, list[Wanted]] = {kind: [] for kind in WORKERS}
    for kind, (field, _, user) in WORKERS.items():
        classes = {found["class"]: found for found in get(blueprint, f"spec.workers.{field}", ())}
        for entry in get(topology, f"workers.{field}", ()):
            if entry["class"] not in classes:
                raise TopologyError(f"{kind} class {entry['class']} not found in ClusterClass {class_name}")
            workers[kind].append(describe(entry, classes[entry["class"]], user, WORKER_TEMPLATES))
    entry, parts = topology.get("controlPlane", {}), {"machineInfrastructure": PLANE_TEMPLATE}
    return describe(entry, blueprint["spec"]["controlPlane"], CONTROL_PLANE, parts), workers


def _apply_control_plane(world: World, cluster: Object, wanted: Wanted) -> Object:
    version = cluster["spec"]["topology"]["version"]
    plane = next(iter(world.owned(cluster, "KubeadmControlPlane")), None)
    template = _generated(world, cluster, wanted, PLANE_TEMPLATE, plane)
    if not plane:
        plane_name = f"{name(cluster)}-{world.suffix()}"
        plane = world.create(manifests.control_plane(cluster, plane_name, 1, version, template, OWNED))
    put(cluster, "spec.controlPlaneRef", reference("KubeadmControlPlane", name(plane)))
    with world.edit(plane) as edited:
        edited["spec"]["version"] = version
        put(edited, PLANE_TEMPLATE, template)
        _apply_entry(edited, wanted, "spec.machineTemplate")
    return edited


def _apply_workers(
    world: World, cluster: Object, kind: str, workers: list[Wanted], plane_upgrading: bool
) -> list[str]:
    """Apply the entries of one kind, and say which of their pools are not yet on the Cluster's version."""
    label = WORKERS[kind][1]
    version = cluster["spec"]["topology"]["version"]
    pools = {labels(pool)[label]: pool for pool in world.owned(cluster, kind) if label in labels(pool)}
    busy = plane_upgrading or any(_upgrading(world, pool) for pool in pools.values())
    notes, held = [], False
    for wanted in workers:
        entry = wanted.entry
        pool = pools.pop(entry["name"], None) or _create(world, cluster, kind, wanted)
        entry_notes = get(entry, "metadata.annotations", {})
        held = held or keys.HOLD_UPGRADES in entry_notes
        title = f"{kind} {name(pool)}"
        pending = get(pool, "spec.template.spec.version") != version
        # While a pool waits for its upgrade, every other change to its entry waits too.
        if pending and (held or keys.DEFER_UPGRADE in entry_notes):
            cause = "using defer-upgrade or hold-upgrade-sequence annotations"
            notes.append(f"{title} upgrade to version {version} deferred {cause}")
            continue
        if pending and busy:
            notes.append(f"{title} pending upgrade to version {version}")
            continue
        if pending or _upgrading(world, pool):
            notes.append(f"{title} upgrading to version {version}")
            busy = True
        with world.edit(pool) as edited:
            put(edited, "spec.template.spec.version", version)
            _apply_entry(edited, wanted, "spec.template")
            if kind == "MachineDeployment":
                for field in wanted.templates:
                    put(edited, field, _generated(world, cluster, wanted, field, pool))
                # Any `rollout` on the entry replaces the class's whole strategy.
                rollout = entry.get("rollout") or wanted.pool_class.get("rollout")
                put(
                    edited, "spec.rollout.strategy", clone(get(rollout, "strategy", manifests.ROLLING_UPDATE))
                )
            else:
                _apply_infra_pool(world, pool, wanted)
    for unlisted in pools.values():
        world.delete(unlisted)
    return notes


def _generated(world: World, cluster: Object, wanted: Wanted, field: str, pool: Object | None) -> Object:
    """A reference to the pool's own copy of a template. Each change makes another, even a change back."""
    template, current = wanted.templates[field], world.follow(get(pool, field))
    if not current or current["spec"] != template["spec"] or keys.TOPOLOGY_OWNED not in labels(current):
        copy_name = "-".join(filter(None, [name(cluster), wanted.entry.get("name"), world.suffix()]))
        current = manifests.in_cluster(cluster, template["kind"], copy_name, template["spec"], OWNED)
        annotate(current, keys.CLONED_FROM, template["name"])
        world.create(current)
    return reference(current["kind"], name(current))


def _delete_unused_templates(world: World, cluster: Object) -> None:
    """A control plane's old template goes at once, and a MachineDeployment's with its last MachineSet."""
    users = (
        found
        for kind in ("KubeadmControlPlane", "MachineDeployment", "MachineSet")
        for found in world.all(kind)
    )
    used = [get(user, field) for user in users for field in (PLANE_TEMPLATE, *WORKER_TEMPLATES.values())]
    for kind in ("DockerMachineTemplate", "KubeadmConfigTemplate"):
        for template in world.owned(cluster, kind):
            if keys.TOPOLOGY_OWNED in labels(template) and reference(kind, name(template)) not in used:
                world.delete(template)


def _apply_infra_pool(world: World, pool: Object, wanted: Wanted) -> None:
    """A MachinePool's objects are no templates, so they are changed in place."""
    field = WORKER_TEMPLATES["infrastructure"]
    if infra_pool := world.follow(get(pool, field)):
        with world.edit(infra_pool) as edited:
            edited["spec"] |= get(wanted.templates[field], "spec.template.spec", {})


def _annotations(wanted: Wanted) -> dict[str, str]:
    given = get(wanted.pool_class, "metadata.annotations", {}) | get(wanted.entry, "metadata.annotations", {})
    return {key: value for key, value in given.items() if key not in (keys.DEFER_UPGRADE, keys.HOLD_UPGRADES)}


def _apply_entry(pool: Object, wanted: Wanted, machine_template: str) -> None:
    for path in ("replicas", "rollout.after", "deletion.order"):
        if get(wanted.entry, path) is not None:
            put(pool, f"spec.{path}", get(wanted.entry, path))
    # The machines' template gets the annotations too, and so tells which of the pool's came from here.
    notes, path = _annotations(wanted), f"{machine_template}.metadata.annotations"
    for key in (*get(pool, path, ()), *notes):
        annotate(pool, key, notes.get(key))
    put(pool, path, notes or None)


def _upgrading(world: World, pool: Object) -> bool:
    version = get(pool, "spec.template.spec.version")
    if pool["kind"] == "MachinePool":
        infra_pool = world.follow(get(pool, "spec.template.spec.infrastructureRef"))
        return bool(infra_pool and any(m.instance.kubelet != version for m in members(world, infra_pool)))
    sets = world.owned(pool, "MachineSet")
    return any(m["spec"]["version"] != version for found in sets for m in world.owned(found, "Machine"))


def _create(world: World, cluster: Object, kind: str, wanted: Wanted) -> Object:
    pool_name = f"{name(cluster)}-{wanted.entry['name']}-{world.suffix()}"
    pool_labels = OWNED | {WORKERS[kind][1]: wanted.entry["name"]}
    version = cluster["spec"]["topology"]["version"]
    replicas = wanted.entry.get("replicas", int(_annotations(wanted).get(keys.AUTOSCALER_MIN, 1)))
    if kind == "MachineDeployment":
        parts = [_generated(world, cluster, wanted, field, None) for field in wanted.templates]
        spec = manifests.machine_spec(cluster, version, parts[0], parts[1])
        return world.create(manifests.deployment(cluster, pool_name, replicas, spec, pool_labels))
    parts = [
        {"kind": template["kind"].removesuffix("Template"), "name": pool_name}
        for template in wanted.templates.values()
    ]
    spec = manifests.machine_spec(cluster, version, parts[0], parts[1])
    pool = world.create(manifests.machine_pool(cluster, pool_name, replicas, spec, pool_labels))
    settings = get(wanted.templates[WORKER_TEMPLATES["infrastructure"]], "spec.template.spec", {})
    infra_pool = manifests.pool_part(pool, parts[0]["kind"], settings)
    world.create(
        infra_pool | {"status": {"infrastructureMachineKind": parts[0]["kind"].removesuffix("Pool")}}
    )
    world.create(machine.bootstrap_config(pool, labels(pool)))
    return pool

"""MachinePools: make a Machine for each instance, and write a status as misleading as upstream's."""

from capi_dashboard.demo import cloud
from capi_dashboard.demo.conditions import Conditions
from capi_dashboard.demo.controllers import counting, machine
from capi_dashboard.demo.controllers.instance_group import members
from capi_dashboard.demo.objects import Object, adopt, clone, deleting, get, labels, name, new, put, reference
from capi_dashboard.demo.world import World


def reconcile(world: World, pool: Object) -> None:
    infra_pool = world.follow(get(pool, "spec.template.spec.infrastructureRef"))
    if not infra_pool:
        return
    group = members(world, infra_pool)
    for member in group:
        if member.infra and not member.machine and not deleting(member.infra):
            _create_machine(world, pool, member.infra)
    machines = world.owned(pool, "Machine")
    for found in machines:
        infra = world.follow(found["spec"]["infrastructureRef"])
        if not infra or deleting(infra):
            world.delete(found)

    before = clone(pool)
    has_machines = bool(get(infra_pool, "status.infrastructureMachineKind"))
    # A Node counts as ready from the moment it joins, and is never checked again.
    joined = [
        member.instance
        for member in group
        if (get(member.machine, "status.nodeRef") if has_machines else cloud.has_node(world, member.instance))
    ]
    replicas, desired = get(infra_pool, "status.replicas", 0), get(pool, "spec.replicas", 1)
    put(pool, "spec.providerIDList", get(infra_pool, "spec.providerIDList"))
    put(pool, "status.replicas", replicas)
    put(
        pool,
        "status.nodeRefs",
        [{"apiVersion": "v1", "kind": "Node", "name": i.node} for i in joined] or None,
    )
    put(pool, "status.versions", counting.versions(instance.kubelet for instance in joined))
    put(
        pool, "status.initialization", {"bootstrapDataSecretCreated": True, "infrastructureProvisioned": True}
    )
    put(pool, f"{counting.OLD}.readyReplicas", len(joined))
    put(pool, f"{counting.OLD}.availableReplicas", len(joined))
    phase = "ScalingUp" if len(joined) < desired else "ScalingDown" if len(joined) > desired else "Running"
    put(pool, "status.phase", phase)
    conditions = Conditions(pool, world.now)
    for kind in ("Ready", "ReplicasReady"):
        conditions.old(kind, len(joined) >= replicas, "WaitingForReplicasReady")
    conditions.old("BootstrapReady", True)
    conditions.old("InfrastructureReady", True)

    if not has_machines:
        pool["status"] |= {
            "readyReplicas": replicas,
            "availableReplicas": replicas,
            "upToDateReplicas": desired,
        }
    elif pool != before:  # Upstream does not watch the Machines, so it recounts only on some other change.
        pool["status"] |= counting.counters(machines) | {"replicas": replicas}


def _create_machine(world: World, pool: Object, infra: Object) -> None:
    template = pool["spec"]["template"]
    spec = {
        "clusterName": pool["spec"]["clusterName"],
        "bootstrap": {"dataSecretName": ""},
        "infrastructureRef": reference(infra["kind"], name(infra)),
    }
    machine_labels = get(template, "metadata.labels", {}) | labels(infra)
    made = world.find("Machine", name(infra)) or world.create(
        new(
            "Machine",
            name(infra),
            spec,
            owner=pool,
            labels=machine_labels,
            annotations=get(template, "metadata.annotations"),
            finalizers=[machine.FINALIZER],
        )
    )
    with world.edit(infra) as adopted:
        adopt(adopted, made)

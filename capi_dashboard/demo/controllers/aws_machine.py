"""AWSMachines. That of a pool only reports on an instance that the group launched, and terminates it."""

from capi_dashboard.demo import cloud
from capi_dashboard.demo.conditions import NEW_STYLE, Conditions
from capi_dashboard.demo.controllers import auto_scaling_group, infra_machine
from capi_dashboard.demo.objects import Object, deleting, get, put
from capi_dashboard.demo.world import World


def reconcile(world: World, infra: Object) -> None:
    owners = infra["metadata"].get("ownerReferences", ())
    link = next((each for each in owners if each["kind"] == "AWSMachinePool"), None)
    if not link:
        infra_machine.reconcile(world, infra)
        return
    (instance,) = cloud.instances(infra)
    if deleting(infra):
        _delete(world, infra, instance, world.follow(link))
    elif not world.controller(infra):
        return
    elif instance.ended_at:
        # It looks again only when its Machine changes, which it does once the Node is missed.
        if not get(infra, "status.ready") or cloud.node_state(world, instance) == "deleted":
            _report(world, infra, "terminated", "InstanceTerminated")
    elif world.reached(instance.running_at):
        _report(world, infra, "running")
        put(infra, "status.addresses", cloud.addresses(instance))
    else:
        _report(world, infra, "pending", "InstanceNotReady", "Warning")


def _delete(
    world: World, infra: Object, instance: cloud.SimulatedInstance, infra_pool: Object | None
) -> None:
    if instance.ended_because in (None, "deleted"):
        _report(world, infra, get(infra, "status.instanceState"), "Deleting")
    else:
        _report(world, infra, "terminated", "InstanceTerminated")
    if infra_pool and auto_scaling_group.find(infra_pool):
        with auto_scaling_group.edit(world, infra_pool) as group:
            group.terminate(world, instance.provider_id, "deleted")
    if world.reached(instance.ended_at or infra["metadata"]["deletionTimestamp"], world.pace.terminate):
        put(infra, "metadata.finalizers", None)


def _report(world: World, infra: Object, state: str | None, reason: str = "", severity: str = "Info") -> None:
    conditions = Conditions(infra, world.now, NEW_STYLE)
    steps = f"{int(bool(get(infra, 'status.addresses')))} of 2 completed"
    conditions.old("Ready", not reason, reason, steps, severity)
    conditions.old("InstanceReady", not reason, reason, "", severity)
    if not reason:
        conditions.old("SecurityGroupsReady", True)
    put(infra, "status.instanceState", state)
    put(infra, "status.ready", state == "running")

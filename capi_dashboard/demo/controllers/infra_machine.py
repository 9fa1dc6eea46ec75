"""Every provider's infrastructure machines: launch an instance, report on it, terminate it."""

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.conditions import NEW_STYLE, Conditions
from capi_dashboard.demo.objects import Object, annotations, deleting, get, name, put
from capi_dashboard.demo.world import World

FINALIZER = "machine.infrastructure.cluster.x-k8s.io"
QUOTA_REASONS = {"AzureMachine": "Failed"}


def reconcile(world: World, infra: Object) -> None:
    machine = world.controller(infra)
    if deleting(infra):
        if world.reached(infra["metadata"]["deletionTimestamp"], world.pace.terminate):
            put(infra, "metadata.finalizers", None)
        return
    if not cloud.instances(infra):
        if not machine:
            return
        wanted = cloud.hardware(infra["spec"])
        if (refusal := cloud.refusal(world.pool_of(machine) or machine, wanted)) is not None:
            reason = QUOTA_REASONS.get(infra["kind"], "InstanceProvisionFailed")
            _report(world, infra, False, reason, refusal)
            return
        zone = get(machine, "spec.failureDomain") or world.random.choice(
            cloud.zones_of(world.cluster_of(infra)) or ["zone-a"]
        )
        launched = cloud.launch(
            world, infra, name(infra), wanted, kubelet=machine["spec"]["version"], zone=zone
        )
        cloud.remember(infra, [launched])

    (instance,) = cloud.instances(infra)
    running = world.reached(instance.running_at)
    if infra["kind"] == "AzureMachinePoolMachine":
        _report_scale_set_instance(world, infra, instance, running, machine)
        return
    _report(world, infra, running, "Provisioning")
    if running:
        put(infra, "spec.providerID", instance.provider_id)
        put(infra, "status.addresses", cloud.addresses(instance))
    if infra["kind"] == "AWSMachine":
        put(infra, "spec.instanceID", instance.provider_id.rpartition("/")[2])
        put(infra, "status.instanceState", "running" if running else "pending")
    elif infra["kind"] == "AzureMachine":
        put(infra, "status.vmState", "Succeeded" if running else "Creating")


def _report(world: World, infra: Object, ready: bool, reason: str, error: str = "") -> None:
    if infra["kind"] == "DockerMachine":
        Conditions(infra, world.now).new("Ready", ready, "Ready" if ready else reason, error)
        Conditions(infra, world.now).old("Ready", ready, reason, error, "Error" if error else "Info")
        put(infra, "status.initialization.provisioned", ready or None)
    else:
        # These providers have only old-style conditions, and keep them where new-style ones go.
        Conditions(infra, world.now, NEW_STYLE).old(
            "Ready", ready, reason, error, "Error" if error else "Info"
        )
        put(infra, "status.ready", ready)


def _report_scale_set_instance(
    world: World, infra: Object, instance: cloud.SimulatedInstance, running: bool, machine: Object | None
) -> None:
    joined = world.reached(instance.joined_at)
    dead = bool(machine and keys.DEAD_NODE in annotations(machine))
    _report(world, infra, joined and not dead, "NodeNotReady" if joined else "Creating")
    put(infra, "status.provisioningState", "Succeeded" if running else "Creating")
    put(infra, "status.instanceName", instance.node)
    if joined:
        put(infra, "status.nodeRef", {"apiVersion": "v1", "kind": "Node", "name": instance.node})
        put(infra, "status.version", instance.kubelet)

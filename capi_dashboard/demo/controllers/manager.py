"""Run every controller over a World."""

from collections.abc import Callable
from datetime import datetime, timedelta

from capi_dashboard.demo.conditions import Conditions
from capi_dashboard.demo.controllers import (
    auto_scaling_group,
    autoscaler,
    aws_machine,
    aws_pool,
    azure_pool,
    cluster,
    control_plane,
    deployment,
    docker_pool,
    eks_pool,
    health_check,
    hosted_control_plane,
    infra_machine,
    join_token,
    machine,
    machine_pool,
    machine_set,
    topology,
)
from capi_dashboard.demo.kinds import KINDS
from capi_dashboard.demo.objects import Object, deleting, get, put
from capi_dashboard.demo.world import World

Reconcile = Callable[[World, Object], None]

# Children come before their owners, so that an owner counts what they have just reported.
CONTROLLERS: list[tuple[str, Reconcile]] = [
    ("DockerMachine", infra_machine.reconcile),
    ("AWSMachine", aws_machine.reconcile),
    ("AzureMachine", infra_machine.reconcile),
    ("AzureMachinePoolMachine", infra_machine.reconcile),
    ("Machine", machine.reconcile),
    ("MachineHealthCheck", health_check.reconcile),
    ("MachineSet", machine_set.reconcile),
    ("MachineDeployment", deployment.reconcile),
    ("KubeadmControlPlane", control_plane.reconcile),
    ("RKE2ControlPlane", control_plane.reconcile),
    ("AWSManagedControlPlane", hosted_control_plane.reconcile),
    ("AzureMachinePool", azure_pool.reconcile),
    ("DockerMachinePool", docker_pool.reconcile),
    ("AWSMachinePool", aws_pool.reconcile),
    ("AWSManagedMachinePool", eks_pool.reconcile),
    ("MachinePool", machine_pool.reconcile),
    ("Cluster", topology.reconcile),
    ("Cluster", cluster.reconcile),
]
MAX_PASSES = 20_000


def run_once(world: World) -> bool:
    """One pass of each controller. True if anything changed."""
    writes = world.writes
    world.wake_at = None
    for infra_pool in world.all("AWSMachinePool"):  # No pause or stopped provider holds these up.
        join_token.run(world, infra_pool)
        auto_scaling_group.run(world, infra_pool)
    autoscaler.run(world)
    alarms: list[datetime | None] = [world.wake_at]
    for kind, reconcile in CONTROLLERS:
        if KINDS[kind].provider in world.stopped:
            continue
        for found in world.all(kind):
            world.wake_at = None
            if kind.endswith("Machine"):
                _run_unless_at_rest(world, found, reconcile)
            else:
                _run(world, found, reconcile)
            alarms.append(world.wake_at)
    world.wake_at = min(filter(None, alarms), default=None)
    _collect_garbage(world)
    return world.writes != writes


def settle(
    world: World, until: datetime | None = None, observe: Callable[[World], None] | None = None
) -> None:
    """Run the controllers, moving the World's clock on, until nothing is left to happen or time is up."""
    for _ in range(MAX_PASSES):
        changed = run_once(world)
        if changed and observe:
            observe(world)
        next_pass = world.now + timedelta(seconds=0.2) if changed else world.wake_at
        if next_pass is None or (until and next_pass > until):
            return
        world.now = next_pass
    raise RuntimeError(f"The simulated controllers are still writing after {MAX_PASSES} passes.")


def _run(world: World, found: Object, reconcile: Reconcile) -> None:
    with world.edit(found) as obj:
        pause = world.pause_cause(obj)
        if not KINDS[obj["kind"]].provider.startswith("infrastructure-"):
            Conditions(obj, world.now).activity("Paused", pause)
            if not pause:
                put(obj, "status.observedGeneration", obj["metadata"]["generation"])
        if not pause:
            reconcile(world, obj)
        elif reconcile is topology.reconcile:
            topology.report_pause(world, obj, pause)


def _run_unless_at_rest(world: World, found: Object, reconcile: Reconcile) -> None:
    """Skips settled Machines, which are most of the work. One changes only if it or its InfraMachine does."""
    other_half = world.follow(get(found, "spec.infrastructureRef")) or world.controller(found)
    inputs = (found, other_half, world.pause_cause(found))
    if world.at_rest.get(found["metadata"]["uid"]) != inputs:
        _run(world, found, reconcile)
        if get(found, "spec.providerID") and not deleting(found) and not world.wake_at:
            world.at_rest[found["metadata"]["uid"]] = inputs


def _collect_garbage(world: World) -> None:
    """Replaces the garbage collector of kube-controller-manager, which the demo does not run."""
    objects = world.everything()
    alive = {obj["metadata"]["uid"] for obj in objects}
    world.at_rest = {uid: inputs for uid, inputs in world.at_rest.items() if uid in alive}
    for obj in objects:
        owners = obj["metadata"].get("ownerReferences")
        orphan = owners and all(link["kind"] in KINDS and link["uid"] not in alive for link in owners)
        if orphan and not deleting(obj):
            world.delete(obj)

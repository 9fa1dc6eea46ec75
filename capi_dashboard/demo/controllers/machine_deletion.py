"""The stages of deleting a Machine."""

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.conditions import Conditions
from capi_dashboard.demo.objects import Object, annotations, deleting, get, put, stamp
from capi_dashboard.demo.world import World


def advance(world: World, machine: Object, infra: Object | None) -> tuple[str, str]:
    """Go as far as possible, and give the reason and message of the stage reached."""
    if infra and not deleting(infra):
        if message := _hooks(machine, keys.PRE_DRAIN_HOOK):
            return "WaitingForPreDrainHook", message
        ended = any(instance.ended_at for instance in cloud.instances(infra))
        if get(machine, "status.nodeRef") and world.cluster_of(machine) and not ended:
            if message := _drain(world, machine):
                return "DrainingNode", message
            if message := _volumes(world, machine):
                return "WaitingForVolumeDetach", message
        if world.controller(machine) and (message := _hooks(machine, keys.PRE_TERMINATE_HOOK)):
            return "WaitingForPreTerminateHook", message
    if infra:
        world.delete(infra)
        return "WaitingForInfrastructureDeletion", f"Waiting for {infra['kind']} to be deleted"
    if config := world.follow(get(machine, "spec.bootstrap.configRef")):
        world.delete(config)
    put(machine, "metadata.finalizers", None)
    return "DeletionCompleted", "Deletion completed"


def pods_under_budget(world: World, budget: str) -> int:
    blockers = (annotations(machine).get(keys.BLOCKED_DRAIN, "") for machine in world.all("Machine"))
    return sum(blocker.rpartition("/")[2] == budget for blocker in blockers)


def _hooks(machine: Object, prefix: str) -> str:
    hooks = ", ".join(sorted(key for key in annotations(machine) if key.startswith(prefix)))
    return hooks and f"Waiting for {prefix.partition('.')[0]} hooks to succeed (hooks: {hooks})"


def _drain(world: World, machine: Object) -> str:
    if keys.SKIP_DRAIN in annotations(machine):
        return ""
    started = _start(world, machine, "nodeDrainStartTime")
    if _timed_out(world, machine, started, "nodeDrainTimeoutSeconds"):
        return ""
    waiting = ""
    if keys.BLOCKED_DRAIN in annotations(machine):
        pod, _, budget = annotations(machine)[keys.BLOCKED_DRAIN].rpartition("/")
        pods = pods_under_budget(world, budget)
        waiting = (
            f"* Pod {pod}: cannot evict pod as it would violate the pod's disruption budget. "
            f"The disruption budget {budget} needs {pods} healthy pods and has {pods} currently"
        )
    elif not world.reached(started, world.pace.drain):
        waiting = "* Pod default/app-x2vqk: deletionTimestamp set, but still not removed from the Node"
    message = waiting and f"Drain not completed yet (started at {started}):\n{waiting}"
    Conditions(machine, world.now).old("DrainingSucceeded", not message, "Draining", message)
    return message


def _volumes(world: World, machine: Object) -> str:
    if keys.STUCK_VOLUME not in annotations(machine) or keys.SKIP_VOLUMES in annotations(machine):
        return ""
    started = _start(world, machine, "waitForNodeVolumeDetachStartTime")
    if _timed_out(world, machine, started, "nodeVolumeDetachTimeoutSeconds"):
        return ""
    message = (
        f"Waiting for Node volumes to be detached (started at {started})\n"
        f"* PersistentVolumeClaims: {annotations(machine)[keys.STUCK_VOLUME]}"
    )
    Conditions(machine, world.now).old("VolumeDetachSucceeded", False, "WaitingForVolumeDetach", message)
    return message


def _start(world: World, machine: Object, field: str) -> str:
    started: str = get(machine, f"status.deletion.{field}", stamp(world.now))
    put(machine, f"status.deletion.{field}", started)
    return started


def _timed_out(world: World, machine: Object, started: str, field: str) -> bool:
    seconds = get(machine, f"spec.deletion.{field}")
    return bool(seconds) and world.reached(started, seconds)

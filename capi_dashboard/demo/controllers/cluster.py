"""Clusters: sum up the infrastructure, the control plane and the workers."""

from capi_dashboard.demo import keys
from capi_dashboard.demo.conditions import Conditions, condition, is_false, is_true
from capi_dashboard.demo.controllers import counting
from capi_dashboard.demo.objects import Object, get, labels, name, put
from capi_dashboard.demo.world import World


def reconcile(world: World, cluster: Object) -> None:
    infra = world.follow(get(cluster, "spec.infrastructureRef"))
    plane = world.follow(get(cluster, "spec.controlPlaneRef"))
    if not infra or not plane:
        return
    domains = get(infra, "status.failureDomains")
    if isinstance(domains, dict):
        domains = [{"name": zone, **details} for zone, details in domains.items()]
    hosted = bool(get(plane, "status.externalManagedControlPlane"))
    initialized = hosted or is_true(plane, "Initialized")
    put(cluster, "status.failureDomains", domains)
    put(cluster, "status.phase", "Provisioned")
    put(cluster, "status.initialization.infrastructureProvisioned", True)
    put(cluster, "status.initialization.controlPlaneInitialized", initialized or None)

    pools = [*world.owned(cluster, "MachineDeployment"), *world.owned(cluster, "MachinePool")]
    machines = [m for m in world.all("Machine") if m["spec"]["clusterName"] == name(cluster)]
    members = [machine for machine in machines if keys.CONTROL_PLANE in labels(machine)]
    workers = [machine for machine in machines if keys.CONTROL_PLANE not in labels(machine)]
    put(cluster, "status.controlPlane", None if hosted else _totals([plane]))
    put(cluster, "status.workers", _totals(pools))

    conditions = Conditions(cluster, world.now)
    plane_available = hosted or is_true(plane, "Available")
    short = _quote([pool for pool in pools if is_false(pool, "Available")], "Available")
    conditions.flag("Available", plane_available and not short, short and f"* WorkersAvailable:\n  {short}")
    conditions.new("RemoteConnectionProbe", True, "ProbeSucceeded")
    conditions.flag("InfrastructureReady", True, word="Ready")
    conditions.flag("ControlPlaneInitialized", initialized, word="Initialized")
    conditions.flag("ControlPlaneAvailable", plane_available, word="Available")
    conditions.flag("WorkersAvailable", not short, short, "Available")
    # MachinePools set none of these, so their rollouts never show here.
    for kind in ("RollingOut", "Remediating", "ScalingUp", "ScalingDown"):
        conditions.activity(kind, _quote([pool for pool in (plane, *pools) if is_true(pool, kind)], kind))
    for word in ("Ready", "UpToDate"):
        counting.summarise(conditions, f"ControlPlaneMachines{word}", members, word)
        counting.summarise(conditions, f"WorkerMachines{word}", workers, word)
    conditions.flag("Deleting", False)
    conditions.old("InfrastructureReady", True)
    conditions.old("ControlPlaneInitialized", initialized, "WaitingForControlPlaneProviderInitialized")
    for kind in ("ControlPlaneReady", "Ready"):
        conditions.old(kind, plane_available, "WaitingForControlPlane")


def _totals(pools: list[Object]) -> Object:
    fields = ("replicas", "readyReplicas", "availableReplicas", "upToDateReplicas")
    totals = {field: sum(get(pool, f"status.{field}", 0) for pool in pools) for field in fields}
    return totals | {"desiredReplicas": sum(get(pool, "spec.replicas", 0) for pool in pools)}


def _quote(pools: list[Object], kind: str) -> str:
    return "\n".join(f"* {pool['kind']} {name(pool)}: {condition(pool, kind)['message']}" for pool in pools)

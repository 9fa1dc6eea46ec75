"""kubeadm and RKE2 control planes: add or remove one Machine at a time, while the others are healthy."""

from collections import Counter
from datetime import datetime, timedelta

from capi_dashboard.demo import keys
from capi_dashboard.demo.conditions import Conditions, condition, is_false, is_true
from capi_dashboard.demo.controllers import counting, machine
from capi_dashboard.demo.manifests import label_value
from capi_dashboard.demo.objects import (
    Object,
    annotate,
    annotations,
    created,
    deleting,
    get,
    labels,
    name,
    put,
    stamp,
)
from capi_dashboard.demo.world import World


def candidates(machines: list[Object], domains: list[str], *, external_etcd: bool = False) -> list[Object]:
    """The Machines that a scale-down may take: one, unless failure domains tie."""
    components = [f"{component}Healthy" for component in machine.COMPONENTS.split()]
    checked = [kind for kind in components if not (external_etcd and kind.startswith("Etcd"))]
    marked = [m for m in machines if keys.MARK in annotations(m)]
    outdated = [m for m in machines if is_false(m, "UpToDate")]
    broken = [m for m in outdated if any(is_false(m, kind) for kind in checked)]
    group = [m for m in marked if m in outdated] or marked or broken or outdated or machines
    group = sorted(group, key=lambda m: (created(m), name(m)))

    if strays := [m for m in group if _domain(m) not in domains]:
        return strays[:1]
    in_group, in_all = Counter(map(_domain, group)), Counter(map(_domain, machines))
    fullest = max((in_group[domain], in_all[domain]) for domain in in_group)
    tied = [domain for domain in in_group if (in_group[domain], in_all[domain]) == fullest]
    return [next(m for m in group if _domain(m) == domain) for domain in tied]


def _domain(member: Object) -> str:
    return str(get(member, "spec.failureDomain", ""))


def reconcile(world: World, plane: Object) -> None:
    for member in world.owned(plane, "Machine"):
        counting.set_up_to_date(world, member, _difference(world, plane, member))
        if condition(member, "Deleting").get("reason") == "WaitingForPreTerminateHook":
            with world.edit(member) as leaving:
                annotate(leaving, keys.CONTROL_PLANE_HOOK, None)
        elif is_true(member, "HealthCheckSucceeded") and is_false(member, "OwnerRemediated"):
            with world.edit(member) as recovered:
                Conditions(recovered, world.now).remove("OwnerRemediated")
    if not any(map(deleting, world.owned(plane, "Machine"))):
        _take_one_step(world, plane)
    _report(world, plane, world.owned(plane, "Machine"))


def _difference(world: World, plane: Object, member: Object) -> str:
    if member["spec"]["version"] != plane["spec"]["version"]:
        return f"Version {member['spec']['version']}, {plane['spec']['version']} required"
    infra = world.follow(member["spec"]["infrastructureRef"])
    template = get(plane, "spec.machineTemplate.spec.infrastructureRef.name")
    if infra and annotations(infra).get(keys.CLONED_FROM, template) != template:
        return f"{infra['kind']} is not up-to-date"
    after = get(plane, "spec.rollout.after")
    if (
        after
        and world.reached(after)
        and created(member) < datetime.fromisoformat(after).replace(microsecond=0)
    ):
        return "KubeadmControlPlane spec.rolloutAfter expired"
    return ""


def _take_one_step(world: World, plane: Object) -> None:
    machines = world.owned(plane, "Machine")
    listed = get(world.cluster_of(plane), "status.failureDomains", ())
    domains = [domain["name"] for domain in listed if domain.get("controlPlane")]
    unhealthy = [member for member in machines if not is_true(member, "Ready")]
    if flagged := [member for member in machines if is_false(member, "OwnerRemediated")]:
        others_healthy = sum(is_true(member, "Ready") for member in machines if member is not flagged[0])
        if others_healthy > (len(machines) - 1) // 2:
            world.delete(flagged[0])
        return

    outdated = [member for member in machines if is_false(member, "UpToDate")]
    strategy = get(plane, "spec.rolloutStrategy") or get(plane, "spec.rollout.strategy")
    surge = get(strategy, "rollingUpdate.maxSurge", 1)
    replicas = get(plane, "spec.replicas", 1)
    room = replicas + (counting.amount(surge, replicas, round_up=True) if outdated else 0)
    if len(machines) < room and len(machines) - len(outdated) < replicas:
        if not unhealthy:
            _add(world, plane, machines, domains)
    elif len(machines) > replicas or outdated:
        world.refresh("Machine")  # A mark made before the decrement must be seen.
        external = bool(get(plane, "spec.kubeadmConfigSpec.clusterConfiguration.etcd.external"))
        victim = world.random.choice(
            candidates(world.owned(plane, "Machine"), domains, external_etcd=external)
        )
        if all(name(member) == name(victim) for member in unhealthy):
            world.delete(victim)


def _add(world: World, plane: Object, machines: list[Object], domains: list[str]) -> None:
    fresh = Counter(_domain(member) for member in machines if is_true(member, "UpToDate"))
    rke2 = plane["kind"] == "RKE2ControlPlane"
    spec = {
        **plane["spec"]["machineTemplate"]["spec"],
        "clusterName": labels(plane)[keys.CLUSTER_NAME],
        "version": plane["spec"]["version"],
        "bootstrap": {"configRef": {"kind": "RKE2Config" if rke2 else "KubeadmConfig"}},
    }
    put(spec, "failureDomain", min(domains, key=lambda domain: fresh[domain], default=None))
    role = {keys.CONTROL_PLANE: "", keys.CONTROL_PLANE_NAME: label_value(name(plane))}
    expiry = stamp(world.now + timedelta(days=365))
    annotations = {} if rke2 else {keys.CONTROL_PLANE_HOOK: "", keys.CERTIFICATES_EXPIRY: expiry}
    machine.create(world, plane, spec, {"labels": labels(plane) | role, "annotations": annotations})


def _report(world: World, plane: Object, machines: list[Object]) -> None:
    conditions = counting.report(world, plane, machines)
    healthy = counting.count(machines, "EtcdMemberHealthy")
    members = sum(bool(get(member, "status.nodeRef")) and not deleting(member) for member in machines)
    quorum = healthy > members // 2
    if healthy:
        put(plane, "status.initialization.controlPlaneInitialized", True)
    conditions.flag("Initialized", bool(get(plane, "status.initialization.controlPlaneInitialized")))
    conditions.flag("CertificatesAvailable", True, word="Available")
    shortfall = f"* {healthy} of {members} etcd members are healthy" if healthy < members else ""
    conditions.flag("Available", quorum, shortfall)
    for kind in ("EtcdClusterHealthy", "ControlPlaneComponentsHealthy"):
        conditions.flag(kind, not shortfall, shortfall, "Healthy")
        conditions.old(kind, not shortfall, "Unhealthy", shortfall, "Warning")
    conditions.old("Available", quorum, "NotAvailable")
    conditions.old("Ready", not is_true(plane, "RollingOut"), "RollingUpdateInProgress", "", "Warning")
    running = [member["spec"]["version"] for member in machines]
    oldest = min(running, key=lambda text: [part.zfill(4) for part in text.split(".")], default=None)
    put(plane, "status.version", oldest)
    if plane["kind"] == "RKE2ControlPlane":
        for field in ("deprecated", "versions"):  # Its schema has neither.
            put(plane, f"status.{field}", None)

"""MachineDeployments: move replicas from old MachineSets to the one that matches the template."""

from datetime import datetime

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.controllers import counting
from capi_dashboard.demo.objects import (
    Object,
    adopt,
    annotate,
    annotations,
    clone,
    created,
    deleting,
    get,
    name,
    new,
    put,
)
from capi_dashboard.demo.world import World

TEMPLATE_HASH = "machine-template-hash"


def reconcile(world: World, deployment: Object) -> None:
    template = world.follow(get(deployment, "spec.template.spec.infrastructureRef"))
    if template and (cluster := world.cluster_of(deployment)):
        with world.edit(template) as adopted:
            adopt(adopted, cluster, controller=False)
    sets = sorted(world.owned(deployment, "MachineSet"), key=_revision)
    current = next((found for found in reversed(sets) if not _difference(world, deployment, found)), None)
    if not current and not get(deployment, "spec.paused"):
        current = world.create(_new_set(world, deployment, _revision(sets[-1]) + 1 if sets else 1))
        sets.append(current)
    old = [found for found in sets if found is not current]
    machines = {name(found): world.owned(found, "Machine") for found in sets}
    # The oldest set shrinks first. After a rollback, that need not be the lowest revision.
    sizes = {name(found): get(found, "spec.replicas", 0) for found in sorted(sets, key=created)}
    on_delete = get(deployment, "spec.rollout.strategy.type") == "OnDelete"

    if not current or get(deployment, "spec.paused"):
        _scale_while_paused(deployment, sizes)
    else:
        (_replace_on_delete if on_delete else _roll)(deployment, name(current), sizes, machines)
        revision = max([_revision(current), *(_revision(found) + 1 for found in old)])
        annotate(deployment, keys.REVISION, str(revision))

    for found in sets:
        for machine in machines[name(found)]:
            counting.set_up_to_date(world, machine, _difference(world, deployment, found))
        with world.edit(found) as machine_set:
            machine_set["spec"]["replicas"] = sizes[name(found)]
            put(machine_set, "spec.deletion.order", get(deployment, "spec.deletion.order"))
            annotate(machine_set, keys.NO_NEW_MACHINES, str(on_delete and found is not current).lower())
            if found is current:
                annotate(machine_set, keys.REVISION, annotations(deployment).get(keys.REVISION))
    members = [machine for found in sets for machine in world.owned(found, "Machine")]
    _report(world, deployment, members)
    complete = set(counting.counters(members).values()) == {get(deployment, "spec.replicas", 1)}
    if current and complete and not get(deployment, "spec.paused"):
        for found in old:
            if not sizes[name(found)] and not machines[name(found)]:
                world.delete(found)


def _revision(machine_set: Object) -> int:
    return int(annotations(machine_set).get(keys.REVISION, 0))


def _difference(world: World, deployment: Object, machine_set: Object) -> str:
    """Why this set's Machines need replacing, if they do."""
    has, wants = machine_set["spec"]["template"]["spec"], deployment["spec"]["template"]["spec"]
    if has.get("version") != wants.get("version"):
        return f"Version {has.get('version')}, {wants.get('version')} required"
    for field in ("infrastructureRef", "bootstrap", "failureDomain"):
        if has.get(field) != wants.get(field):
            return f"spec.{field} is not up-to-date"
    after = get(deployment, "spec.rollout.after")
    if (
        after
        and world.reached(after)
        and created(machine_set) < datetime.fromisoformat(after).replace(microsecond=0)
    ):
        return "MachineDeployment spec.rolloutAfter expired"
    return ""


def _new_set(world: World, deployment: Object, revision: int) -> Object:
    suffix = world.suffix()
    spec = clone({field: deployment["spec"][field] for field in ("clusterName", "selector", "template")})
    unique = {TEMPLATE_HASH: f"{int(cloud.digest(spec['template']), 16) % 2**32}-{suffix}"}
    labels = get(spec, "template.metadata.labels", {}) | unique
    put(spec, "template.metadata.labels", labels)
    put(spec, "selector.matchLabels", get(spec, "selector.matchLabels", {}) | unique)
    return new(
        "MachineSet",
        f"{name(deployment)}-{suffix}",
        spec | {"replicas": 0},
        owner=deployment,
        labels=labels,
        annotations={keys.REVISION: str(revision)},
    )


def _limits(deployment: Object) -> tuple[int, int, int]:
    """Replicas, the most Machines that there may be, and the fewest that must be available."""
    replicas = get(deployment, "spec.replicas", 1)
    update = get(deployment, "spec.rollout.strategy.rollingUpdate", {})
    surge = counting.amount(update.get("maxSurge", 1), replicas, round_up=True)
    unavailable = counting.amount(update.get("maxUnavailable", 0), replicas) or int(not surge)
    return replicas, replicas + surge, max(replicas - unavailable, 0)


def _roll(deployment: Object, current: str, sizes: dict[str, int], machines: dict[str, list[Object]]) -> None:
    replicas, most, fewest = _limits(deployment)
    before = dict(sizes)
    present = {set_name: len(machines[set_name]) for set_name in sizes}
    available = {set_name: counting.count(machines[set_name], "Available") for set_name in sizes}
    old = [set_name for set_name in sizes if set_name != current]

    total = sum(max(size, present[set_name]) for set_name, size in sizes.items())
    sizes[current] = min(replicas, sizes[current] + max(most - total, 0))
    leaving = sum(max(present[each] - min(before[each], sizes[each]), 0) for each in sizes)
    starting = max(before[current] - available[current], 0)
    spare = sum(before.values()) - leaving - fewest - starting
    _shrink_old(old, sizes, present, available, spare, margin=sum(available.values()) - fewest)

    # Where nothing else can move, an old set with an unavailable Machine loses one, whatever the limit.
    deadlocked = sizes == before == present and available[current] == present[current]
    if deadlocked and (broken := [each for each in old if available[each] < present[each]]):
        sizes[broken[0]] -= 1


def _shrink_old(
    old: list[str],
    sizes: dict[str, int],
    present: dict[str, int],
    available: dict[str, int],
    spare: int,
    margin: int,
) -> None:
    """Takes up to `spare` replicas, unavailable ones first, at a cost of up to `margin` available Machines.

    A MachineSet picks its own victims, so each Machine that it deletes is assumed to be an available one.
    """
    for kept in (available, dict.fromkeys(old, 0)):
        for set_name in old:
            cut = min(sizes[set_name] - kept[set_name], spare)
            if cut <= 0:
                continue
            size = sizes[set_name] - cut
            if available[set_name]:
                size = min(max(size, present[set_name] - max(margin, 0)), sizes[set_name])
                margin -= min(available[set_name], max(present[set_name] - size, 0))
            spare -= sizes[set_name] - size
            sizes[set_name] = size


def _replace_on_delete(
    deployment: Object, current: str, sizes: dict[str, int], machines: dict[str, list[Object]]
) -> None:
    replicas = get(deployment, "spec.replicas", 1)
    old = [set_name for set_name in sizes if set_name != current]
    for set_name in old:
        sizes[set_name] = min(sizes[set_name], sum(not deleting(machine) for machine in machines[set_name]))
    room = replicas - sum(len(machines[set_name]) for set_name in old)
    sizes[current] = min(replicas, max(sizes[current], room))
    for set_name in old:
        sizes[set_name] -= min(sizes[set_name], max(sum(sizes.values()) - replicas, 0))


def _scale_while_paused(deployment: Object, sizes: dict[str, int]) -> None:
    if not sizes:
        return
    replicas, most, _ = _limits(deployment)
    total = sum(sizes.values())
    mid_rollout = sum(map(bool, sizes.values())) > 1
    wanted = min(max(total, replicas), most) if mid_rollout and replicas else replicas
    largest = max(reversed(sizes), key=lambda set_name: sizes[set_name])
    sizes[largest] = max(sizes[largest] + wanted - total, 0)


def _report(world: World, deployment: Object, machines: list[Object]) -> None:
    replicas, _, fewest = _limits(deployment)
    conditions = counting.report(world, deployment, machines)
    available, ready = counting.count(machines, "Available"), counting.count(machines, "NodeReady")
    shortfall = f"{available} available replicas, at least {fewest} required" if available < fewest else ""
    conditions.flag("Available", not shortfall, shortfall)
    for kind in ("Available", "Ready"):
        conditions.old(kind, ready >= fewest, "WaitingForAvailableMachines", shortfall, "Warning")
    phase = (
        "ScalingUp" if len(machines) < replicas else "ScalingDown" if len(machines) > replicas else "Running"
    )
    put(deployment, "status.phase", phase)

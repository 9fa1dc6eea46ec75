"""MachineSets: keep the number of Machines, and replace those that fail a health check."""

import math
from datetime import datetime

from capi_dashboard.demo import keys
from capi_dashboard.demo.conditions import Conditions, is_false
from capi_dashboard.demo.controllers import counting, machine
from capi_dashboard.demo.manifests import label_value
from capi_dashboard.demo.objects import Object, annotations, created, deleting, get, name
from capi_dashboard.demo.world import World

TEN_DAYS = 864_000


def victims(machines: list[Object], count: int, order: str | None, now: datetime) -> list[Object]:
    """Which `count` Machines one pass deletes. Some may be deleting already."""
    ranked = sorted(machines, key=lambda candidate: (-_score(candidate, order, now), name(candidate)))
    return ranked[: max(count, 0)]


def _score(candidate: Object, order: str | None, now: datetime) -> float:
    notes = annotations(candidate)
    if deleting(candidate):
        return 100
    if keys.MARK in notes:
        return 80
    if keys.UPDATING in notes or "UpdateMachine" in map(
        str.strip, notes.get(keys.PENDING_HOOKS, "").split(",")
    ):
        return 75
    unhealthy = is_false(candidate, "NodeHealthy") or is_false(candidate, "HealthCheckSucceeded")
    if unhealthy or not get(candidate, "status.nodeRef"):
        return 50
    age = max((now - created(candidate)).total_seconds(), 0)
    seniority = 50 * (1 - math.exp(-age / TEN_DAYS))
    return {"Oldest": seniority, "Newest": 50 - seniority}.get(order or "", 20)


def reconcile(world: World, machine_set: Object) -> None:
    machines = world.owned(machine_set, "Machine")
    replicas = get(machine_set, "spec.replicas", 1)
    if len(machines) > replicas:
        world.refresh("Machine")  # A mark made before the decrement must be seen.
        machines = world.owned(machine_set, "Machine")
        order = get(machine_set, "spec.deletion.order")
        for victim in victims(machines, len(machines) - replicas, order, world.now):
            world.delete(victim)
    elif annotations(machine_set).get(keys.NO_NEW_MACHINES) != "true":
        template = machine_set["spec"]["template"]
        labels = get(template, "metadata.labels", {}) | {keys.SET_NAME: label_value(name(machine_set))}
        for _ in range(replicas - len(machines)):
            machine.create(
                world, machine_set, template["spec"], template.get("metadata", {}) | {"labels": labels}
            )

    owner = world.controller(machine_set)
    if not owner or annotations(owner).get(keys.REVISION) == annotations(machine_set).get(keys.REVISION):
        for flagged in machines:
            if is_false(flagged, "OwnerRemediated") and not deleting(flagged):
                with world.edit(flagged) as edited:
                    said = Conditions(edited, world.now)
                    said.new("OwnerRemediated", False, "MachineDeleting", "Machine is deleting")
                    said.old("OwnerRemediated", True, "")
                world.delete(flagged)

    machines = world.owned(machine_set, "Machine")
    conditions = counting.report(world, machine_set, machines)
    conditions.old(
        "Resized", len(machines) == replicas, "ScalingUp" if len(machines) < replicas else "ScalingDown"
    )
    conditions.old("Ready", counting.count(machines, "NodeReady") >= replicas, "ScalingUp")

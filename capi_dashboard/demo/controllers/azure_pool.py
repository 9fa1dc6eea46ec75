"""AzureMachinePools: a mark deletes at once, and only a new image makes instances outdated."""

import random

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.controllers import counting
from capi_dashboard.demo.controllers.instance_group import InstanceGroup, members
from capi_dashboard.demo.objects import Object, annotate, annotations, created, deleting, get, name, put
from capi_dashboard.demo.world import World


def victims(
    instances: list[Object], replicas: int, update: Object | None, chance: random.Random
) -> list[Object]:
    """Which AzureMachinePoolMachines one pass deletes, given the pool's `rollingUpdate` block."""
    if broken := [
        found
        for found in instances
        if _state(found) == "Failed" or (_state(found) == "Deleting" and not deleting(found))
    ]:
        return broken
    if marked := [found for found in instances if keys.MARK in annotations(found)]:
        return marked

    def in_policy_order(group: list[Object]) -> list[Object]:
        group = chance.sample(group, len(group))
        policy = get(update, "deletePolicy")
        return (
            sorted(group, key=created, reverse=policy == "Newest")
            if policy in ("Oldest", "Newest")
            else group
        )

    ready = in_policy_order([found for found in instances if _ready(found)])
    if len(ready) < replicas:
        return []
    if len(ready) > replicas:
        outdated = in_policy_order([found for found in instances if not _latest(found)])
        places = (outdated + ready)[: len(ready) - replicas]
        return list({name(found): found for found in places}.values())
    budget = counting.amount(get(update, "maxUnavailable", 0), replicas)
    return [found for found in ready if not _latest(found)][:budget]


def _state(instance: Object) -> str:
    return str(get(instance, "status.provisioningState"))


def _ready(instance: Object) -> bool:
    return bool(get(instance, "status.ready")) and _state(instance) == "Succeeded" and not deleting(instance)


def _latest(instance: Object) -> bool:
    return bool(get(instance, "status.latestModelApplied"))


def reconcile(world: World, infra_pool: Object) -> None:
    pool = world.controller(infra_pool)
    if not pool:
        return
    image = get(infra_pool, "spec.template.image") or get(pool, "spec.template.spec.version")
    wanted = cloud.hardware(get(infra_pool, "spec.template"))
    group = InstanceGroup(world, infra_pool, pool, image, wanted)
    for member in group.members:
        assert member.infra
        with world.edit(member.infra) as instance:
            put(instance, "status.latestModelApplied", not group.outdated(member))
            if member.machine and keys.MARK in annotations(member.machine):
                # The provider never removes this mark.
                annotate(instance, keys.MARK, annotations(member.machine)[keys.MARK])

    update = get(infra_pool, "spec.strategy.rollingUpdate")
    by_name = {member.instance.name: member for member in members(world, infra_pool)}
    instances = [member.infra for member in by_name.values() if member.infra]
    surge = 0
    if not group.managed_elsewhere:
        surge = counting.amount(get(update, "maxSurge", 1), group.size, round_up=True)
        for victim in victims(instances, group.size, update, world.random):
            group.drain_and_terminate(by_name[name(victim)])
    # A new size surges the scale set once. No instance is outdated, so only that many are then replaced.
    resized = annotations(infra_pool).get(keys.CLOUD_TYPE, wanted.instance_type) != wanted.instance_type
    if group.grow(get(pool, "spec.failureDomains", []), surge=surge, extra=surge * resized):
        annotate(infra_pool, keys.CLOUD_TYPE, wanted.instance_type)
    group.publish(sum(map(_ready, instances)))
    settled = len(group.members) == group.size and not any(map(group.outdated, group.members))
    put(infra_pool, "status.provisioningState", "Succeeded" if settled else "Updating")

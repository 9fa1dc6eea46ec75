"""DockerMachinePools: a scale-down takes outdated machines first, and then marked ones."""

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.controllers.instance_group import GroupMember, InstanceGroup
from capi_dashboard.demo.objects import Object, annotations, get
from capi_dashboard.demo.world import World


def reconcile(world: World, infra_pool: Object) -> None:
    pool = world.controller(infra_pool)
    if not pool:
        return
    wanted = cloud.hardware(get(infra_pool, "spec.template"))
    group = InstanceGroup(
        world, infra_pool, pool, wanted.image or get(pool, "spec.template.spec.version"), wanted
    )

    def rank(member: GroupMember) -> tuple[bool, bool, str]:
        marked = bool(member.machine and keys.MARK in annotations(member.machine))
        return not group.outdated(member), not marked, member.instance.name

    staying = sorted((member for member in group.members if not member.leaving), key=rank)
    for member in staying[: group.surplus()]:
        group.drain_and_terminate(member)
    group.grow(cloud.zones_of(world.cluster_of(pool)))
    group.publish(len(group.members))

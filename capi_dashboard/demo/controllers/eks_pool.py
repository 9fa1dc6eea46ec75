"""EKS node groups: the cloud picks instances, ignoring marks, and starts a successor first."""

from collections import Counter

from capi_dashboard.demo.controllers.instance_group import InstanceGroup
from capi_dashboard.demo.objects import Object, get
from capi_dashboard.demo.world import World


def reconcile(world: World, infra_pool: Object) -> None:
    pool = world.controller(infra_pool)
    if not pool:
        return
    spec, version = infra_pool["spec"], get(pool, "spec.template.spec.version", "")
    settings = [version.split(".")[:2], spec.get("amiVersion"), spec.get("awsLaunchTemplate")]
    group = InstanceGroup(world, infra_pool, pool, settings)

    for _ in range(group.surplus()):
        crowd = Counter(member.instance.zone for member in group.members)
        victim = min(
            group.members,
            key=lambda m: (not group.outdated(m), -crowd[m.instance.zone], m.instance.launched_at),
        )
        group.members.remove(victim)
    group.grow(spec.get("availabilityZones", []), kubelet_suffix="-eks-113cf36")
    group.publish(len(group.members))

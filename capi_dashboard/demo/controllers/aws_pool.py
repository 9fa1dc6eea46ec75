"""AWSMachinePools and EKS node groups: the cloud picks instances, ignoring marks and draining nothing."""

from collections import Counter

from capi_dashboard.demo import cloud
from capi_dashboard.demo.controllers.instance_group import InstanceGroup
from capi_dashboard.demo.objects import Object, get
from capi_dashboard.demo.world import World


def reconcile(world: World, infra_pool: Object) -> None:
    pool = world.controller(infra_pool)
    if not pool:
        return
    spec, version = infra_pool["spec"], get(pool, "spec.template.spec.version", "")
    image = get(spec, "awsLaunchTemplate.ami.id") or f"ami-{cloud.digest(version)}"
    managed = infra_pool["kind"] == "AWSManagedMachinePool"
    if managed:
        settings = [version.split(".")[:2], spec.get("amiVersion"), spec.get("awsLaunchTemplate")]
    else:
        settings = [image, spec.get("awsLaunchTemplate"), spec.get("additionalTags")]
    group = InstanceGroup(world, infra_pool, pool, settings)
    refreshing = not get(spec, "refreshPreferences.disable")

    for _ in range(group.surplus()):
        staying = [member for member in group.members if not member.leaving]
        crowd = Counter(member.instance.zone for member in staying)
        victim = min(
            staying, key=lambda m: (not group.outdated(m), -crowd[m.instance.zone], m.instance.launched_at)
        )
        group.terminate(victim)
        group.members = [member for member in group.members if member is not victim]
    group.grow(
        spec.get("availabilityZones", []),
        {"instanceType": get(spec, "awsLaunchTemplate.instanceType"), "ami": {"id": image}},
        surge=int(refreshing),
        kubelet_suffix="-eks-113cf36" if managed else "",
    )
    group.publish(len(group.members))

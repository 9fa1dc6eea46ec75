"""AWSManagedControlPlanes: EKS takes a while over a new minor version, and picks its own patch."""

from capi_dashboard.demo.conditions import NEW_STYLE, Conditions, condition, is_true
from capi_dashboard.demo.objects import Object, get, put
from capi_dashboard.demo.world import World

_UPDATING = "EKSControlPlaneUpdating"


def reconcile(world: World, plane: Object) -> None:
    # This provider has only old-style conditions, and keeps them where new-style ones go.
    conditions = Conditions(plane, world.now, NEW_STYLE)
    wanted, running = plane["spec"]["version"], get(plane, "status.version", "")
    if _minor(wanted) != _minor(running):
        conditions.old(_UPDATING, True)
        if not world.reached(condition(plane, _UPDATING)["lastTransitionTime"], 3 * world.pace.boot):
            return
        put(plane, "status.version", wanted)
    elif wanted.count(".") > 1:
        # Once the minor versions match, the provider reports the version as the spec spells it.
        put(plane, "status.version", wanted)
    if is_true(plane, _UPDATING):
        conditions.old(_UPDATING, False, "updated")


def _minor(version: str) -> list[str]:
    return version.removeprefix("v").split(".")[:2]

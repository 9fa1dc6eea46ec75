"""The cluster autoscaler with its default flags, for pools that have its annotations.

There are no Pods, so a pool's `demand` annotation says how many Nodes they need. Without it they just fit.
"""

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.conditions import is_true
from capi_dashboard.demo.objects import Object, annotate, annotations, get, stamp
from capi_dashboard.demo.world import World


def bounds(pool: Object) -> tuple[int, int] | None:
    """A missing bound is 0. A pool whose bounds make no sense, or whose maximum is 0, is no node group."""
    texts = [annotations(pool).get(key, "0") for key in (keys.AUTOSCALER_MIN, keys.AUTOSCALER_MAX)]
    if not all(map(str.isdecimal, texts)):
        return None
    least, most = map(int, texts)
    return (least, most) if most and least <= most else None


def node_groups(world: World) -> list[Object]:
    return [pool for kind in ("MachineDeployment", "MachinePool") for pool in world.all(kind) if bounds(pool)]


def run(world: World) -> None:
    for pool in node_groups(world):
        if annotations(pool).keys() & {keys.DEMAND, keys.BACKOFF_SINCE}:
            with world.edit(pool) as edited:
                _resize(world, edited)


def _resize(world: World, pool: Object) -> None:
    """Bounds only limit its steps: it neither grows a pool to its minimum nor shrinks one to its maximum."""
    least, most = bounds(pool) or (0, 0)
    size, text = get(pool, "spec.replicas", 1), annotations(pool).get(keys.DEMAND, "")
    demand = int(text) if text.isdecimal() else size
    grows = size < min(demand, most)
    # It has given up on a scale-up that the cloud refused, and taken the new machines back.
    refused = grows and cloud.refusal(pool) is not None
    since = annotations(pool).get(keys.BACKOFF_SINCE, stamp(world.now))
    annotate(pool, keys.BACKOFF_SINCE, since if refused else None)
    if grows and not refused:
        pool["spec"]["replicas"] = min(demand, most)
    elif size > max(demand, least) and not is_true(pool, "RollingOut"):
        pool["spec"]["replicas"] = max(demand, least)

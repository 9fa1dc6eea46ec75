"""The ConfigMap in which the simulated autoscaler reports, in the format of its releases from 1.30 on."""

from datetime import datetime, timedelta

import yaml

from capi_dashboard.demo import keys
from capi_dashboard.demo.controllers import autoscaler
from capi_dashboard.demo.objects import Object, annotations, created, get, name, stamp
from capi_dashboard.demo.world import World

NAME = "cluster-autoscaler-status"
SECONDS_BETWEEN_REPORTS = 30  # The real one reports every 10.


def config_map(world: World, cluster_name: str) -> Object | None:
    pools = [pool for pool in autoscaler.node_groups(world) if pool["spec"]["clusterName"] == cluster_name]
    if not pools:
        return None
    now = world.now - timedelta(seconds=world.now.second % SECONDS_BETWEEN_REPORTS)
    now = now.replace(microsecond=0)
    world.reached(now, SECONDS_BETWEEN_REPORTS)
    time, times = f"{now:%Y-%m-%d %H:%M:%S} +0000 UTC", _times(now, stamp(min(map(created, pools))))
    groups = [_group(world, pool, now) for pool in pools]
    growing = any(group["scaleUp"]["status"] == "InProgress" for group in groups)
    status = {
        "time": time,
        "autoscalerStatus": "Running",
        "clusterWide": {
            "health": {"status": "Healthy", "nodeCounts": _node_counts(pools), **times},
            "scaleUp": {"status": "InProgress" if growing else "NoActivity", **times},
            "scaleDown": {"status": "NoCandidates", **times},
        },
        "nodeGroups": groups,
    }
    notes = {"cluster-autoscaler.kubernetes.io/last-updated": time}
    metadata = {"name": NAME, "namespace": "kube-system", "annotations": notes}
    data = {"status": yaml.safe_dump(status)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def _group(world: World, pool: Object, now: datetime) -> Object:
    least, most = autoscaler.bounds(pool) or (0, 0)
    size, times = get(pool, "spec.replicas", 1), _times(now, stamp(created(pool)))
    scale_up: Object = {
        "status": "InProgress" if get(pool, "status.replicas", 0) < size else "NoActivity",
        **times,
    }
    if since := annotations(pool).get(keys.BACKOFF_SINCE):
        # Its Cluster API provider does not pass the cloud's words on.
        error = {"errorCode": "ProvisioningFailed", "errorMessage": "Machine provisioning failed"}
        scale_up = {"status": "Backoff", "backoffInfo": error, **_times(now, since)}
    sizes = {"cloudProviderTarget": size, "minSize": least, "maxSize": most}
    return {
        "name": f"{pool['kind']}/{world.namespace}/{name(pool)}",
        "health": {"status": "Healthy", "nodeCounts": _node_counts([pool]), **sizes, **times},
        "scaleUp": scale_up,
        "scaleDown": {"status": "NoCandidates", **times},
    }


def _node_counts(pools: list[Object]) -> Object:
    total, ready = (
        sum(get(pool, f"status.{field}", 0) for pool in pools) for field in ("replicas", "readyReplicas")
    )
    registered = {"total": total, "ready": ready, "notStarted": total - ready}
    return {"registered": registered, "longUnregistered": 0, "unregistered": 0}


def _times(now: datetime, since: str) -> Object:
    return {"lastProbeTime": stamp(now), "lastTransitionTime": since}

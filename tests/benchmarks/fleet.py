"""A fleet of real-size objects. The simulated controllers build a few clusters, and the rest are copies."""

import functools
import re
import uuid
from typing import NamedTuple

import msgspec

from tests.support.objects import set_condition
from tests.support.simulation import ClusterBuilder, new_world, settle

PROVIDERS = ("azure", "aws", "docker")
VERSIONS = ("v1.33.5", "v1.34.1", "v1.33.5", "v1.32.9")
CONTROL_PLANE, GENERAL, BATCH = 3, 25, 17
# With the large pool, which holds a tenth of the fleet.
MACHINES_PER_CLUSTER = 50
TEAMS = 10

_NAME = "tenant-XXX"
_UID = re.compile(rb'(?<="uid":")[0-9a-f]{8}|(?<=uid\\":\\")[0-9a-f]{8}')
_MERGE_KEYS = {"conditions": "type", "ownerReferences": "uid"}


class Pool(NamedTuple):
    namespace: str
    name: str

    def path(self, management="local"):
        return f"/pools/{management}/{self.namespace}/machinepool/{self.name}"


def cluster_name(number):
    return _NAME.replace("XXX", f"{number:03}")


def pool_of(number, role):
    return Pool(cluster_name(number), f"{cluster_name(number)}-{role}")


LARGE = pool_of(0, "large")
# On Azure like the large one, but in another namespace, or kubectl would have to scan the large one too.
SMALL = pool_of(3, "general")


def clusters(machines):
    """Each cluster's objects. It has a namespace of its own, a control plane and two MachinePools."""
    for number in range(machines // MACHINES_PER_CLUSTER):
        large = 0 if number else machines // 10
        original = _original(PROVIDERS[number % 3], VERSIONS[number % 4], large)
        copy = original.replace(_NAME.encode(), cluster_name(number).encode())
        copy = copy.replace(b"TEAM-HERE", b"team-%d" % (number % TEAMS))
        yield msgspec.json.decode(copy.replace(b"UID-HERE", b"%08x" % number))


@functools.cache
def _original(provider, version, large):
    world = new_world(_NAME)
    cluster = ClusterBuilder(world, _NAME, provider, version)
    cluster.cluster["metadata"]["labels"] |= {"team": "TEAM-HERE"}
    cluster.control_plane(CONTROL_PLANE)
    cluster.machine_pool("general", GENERAL)
    cluster.machine_pool("batch", BATCH)
    if large:
        cluster.machine_pool("large", large)
    settle(world)
    return _UID.sub(b"UID-HERE", msgspec.json.encode([*map(_as_stored, world.everything())]))


def _as_stored(obj):
    """Without the simulator's notes, and with managed fields, which are nearly half of a real object."""
    if obj["kind"] == "Machine":
        _fill_in(obj)
    meta = obj["metadata"]
    annotations = {key: text for key, text in meta.get("annotations", {}).items() if "simulator" not in key}
    meta = meta | {"annotations": annotations, "resourceVersion": "1"}
    owned = {
        key: meta[key] for key in ("annotations", "finalizers", "labels", "ownerReferences") if key in meta
    }
    entry = {"apiVersion": obj["apiVersion"], "fieldsType": "FieldsV1", "manager": "manager"}
    entry |= {"operation": "Update", "time": meta["creationTimestamp"]}
    managed = [entry | {"fieldsV1": _fields({"metadata": owned, "spec": obj.get("spec", {})})}]
    if "status" in obj:
        managed.append(entry | {"subresource": "status", "fieldsV1": _fields({"status": obj["status"]})})
    return obj | {"metadata": meta | {"managedFields": managed}}


def _fill_in(machine):
    """What a real Machine has, and the simulator leaves out."""
    machine["spec"].setdefault("deletion", {"nodeDeletionTimeoutSeconds": 10})
    status = machine["status"]
    status["nodeInfo"] |= {key: str(uuid.uuid4()) for key in ("bootID", "machineID", "systemUUID")}
    status["lastUpdated"] = machine["metadata"]["creationTimestamp"]
    set_condition(machine, "Updating", "False", "NotUpdating", since=status["lastUpdated"])


def _fields(value, name=""):
    if isinstance(value, dict):
        return {".": {}} | {
            f"f:{key}": _fields(each, key) for key, each in value.items() if key != "deprecated"
        }
    if key := _MERGE_KEYS.get(name):
        return {f'k:{{"{key}":"{each[key]}"}}': _fields(each) for each in value}
    return {}

"""Plans made from raw objects or on an API server, and their writes applied to a simulated World."""

from itertools import pairwise

from pools.actions.execution.recheck import next_write
from pools.actions.planning.build_plan import decide
from pools.actions.planning.outcomes import judge
from pools.actions.planning.planner import make_plan
from pools.actions.planning.request import parse_request
from pools.actions.planning.sending import send
from pools.actions.planning.situation import ClusterSituation, PoolSituation
from pools.actions.planning.template_copies import manifest_of
from pools.status.state.recipe import followed
from tests.support.objects import CORE, NOW, ago, set_condition
from tests.support.recordings import is_mirrored
from topology.graph.index import Index
from topology.providers import BUILT_IN
from topology.records import ClusterKey, PoolType, fields, read
from topology.records.related_reading import read_bootstrap_config

_NO_PAST = {
    "profiles": BUILT_IN,
    "rolling": lambda pool: False,
    "recipes": lambda management, records: followed(None, records, None),
}


def request_for(action, *targets, **params):
    """Targets are raw objects."""
    names = [target["metadata"]["name"] for target in targets]
    return parse_request(
        action, "test", targets[0]["metadata"]["namespace"], targets[0]["kind"], names, params
    )


def situation_of(objects, request, now=NOW, pool=None, **more):
    """With `pool`, a key, the target machines may have gone."""
    objects = list(objects)
    records = [(read(raw), raw) for raw in objects if is_mirrored(raw)]
    templates = [read_bootstrap_config(raw) for raw in objects if raw["kind"].endswith("ConfigTemplate")]
    index = Index([*(record for record, _ in records), *templates])
    shared = {"now": now, "params": request.params, "action_id": "action-1"}
    shared["raw"] = {record.ref: raw for record, raw in records}
    pools = [index.pool(key) for key in index.pool_keys()]
    name = request.names[0]
    if request.kind == "cluster":
        found = index.cluster(ClusterKey(request.namespace, name))
        members = tuple(PoolSituation(records=index.pool(each.key), **shared) for each in found.pools)
        return ClusterSituation(
            cluster=found.cluster, cluster_class=found.cluster_class, pools=members, **shared
        )
    if pool:
        return PoolSituation(records=index.pool(pool), **shared)
    if request.kind == "machine":
        found = next(each for each in pools if each.machine(name))
        return PoolSituation(
            records=found, targets=tuple(map(found.machine, request.names)), **shared, **more
        )
    found = index.pool((request.namespace, request.kind, name))
    workers = tuple(each.pool for each in pools if each.pool.type is not PoolType.CONTROL_PLANE)
    return PoolSituation(records=found, workers=workers, **shared, **more)


def plan_for(source, action, *targets, now=None, **params):
    """`source` is a Fleet, a World or a list of raw objects."""
    request = request_for(action, *targets, **params)
    return decide(request, situation_of(objects_of(source), request, now or getattr(source, "now", NOW)))


def plan_on(client, action, *targets, read_only=False, **params):
    request = request_for(action, *targets, **params)
    return make_plan(client, request, action_id="action-1", read_only=read_only, **_NO_PAST)


def next_write_on(client, plan, index):
    return next_write(client, plan, index, **_NO_PAST)


def make_write(client, write, **options):
    """Raises if the write is not applied."""
    if failure := send(client, write, **options):
        raise failure.error


def objects_of(source):
    return source.everything() if hasattr(source, "everything") else getattr(source, "objects", source)


def verdict_on(source, plan, overdue=False):
    situation = situation_of(objects_of(source), plan.request, getattr(source, "now", NOW), plan.pool)
    return judge(plan, situation, overdue=overdue)


def levels(plan):
    return {guard.code: guard.level for guard in plan.guards}


def guard(plan, code):
    return next(each for each in plan.guards if each.code == code)


def names(members):
    return [member.name for member in members]


def changes(plan):
    return {(write.ref.kind, change.path): change.after for write in plan.writes for change in write.changes}


def apply(world, *writes):
    for write in writes:
        if write.verb == "create":
            world.create(manifest_of(write, world.find(write.ref.kind, write.original.name)))
            continue
        target = world.find(write.ref.kind, write.ref.name)
        if write.verb == "delete":
            world.delete(target)
            continue
        with world.edit(target) as raw:
            for change in write.changes:
                set_value(raw, change)


def set_value(raw, change):
    """In place, since tests hold on to parts of the object."""
    last = change.steps[-1]
    for step, following in pairwise(change.steps):
        if name := fields.item_name(step):
            if fields.position(raw, name) is None:
                raw.append({"name": name})
            raw = raw[fields.position(raw, name)]
        else:
            raw = raw.setdefault(step, [] if fields.item_name(following) else {})
    key = fields.position(raw, fields.item_name(last)) if fields.item_name(last) else last
    if change.after is None:
        del raw[key]
    else:
        raw[key] = change.after


def add_topology(fleet, pool, **entry):
    """Makes a Fleet's pool one that its Cluster's topology generates. Returns the entry."""
    topology = fleet.cluster["spec"].setdefault("topology", {"classRef": {"name": "standard"}})
    topology.setdefault("version", read(pool).version)
    labels = pool["metadata"]["labels"]
    labels["topology.cluster.x-k8s.io/owned"] = ""
    if pool["kind"].endswith("ControlPlane"):
        topology["controlPlane"] = entry
        return entry
    label, listed = {
        "MachineDeployment": ("deployment-name", "machineDeployments"),
        "MachinePool": ("pool-name", "machinePools"),
    }[pool["kind"]]
    entry |= {"name": pool["metadata"]["name"], "class": "general"}
    labels[f"topology.cluster.x-k8s.io/{label}"] = entry["name"]
    topology.setdefault("workers", {}).setdefault(listed, []).append(entry)
    return entry


def start_deleting(machine, stage="DrainingNode", message=""):
    machine["metadata"]["deletionTimestamp"] = ago(minutes=30)
    set_condition(machine, "Deleting", "True", stage, message)


def health_check(fleet, **status):
    check = fleet.add(CORE, "MachineHealthCheck", "all", {"clusterName": fleet.name, "selector": {}})
    check["status"] |= {"expectedMachines": 3, "remediationsAllowed": 1} | status


def write_to(fleet, *writes):
    assert writes
    for write in writes:
        if write.verb == "create":
            copy = manifest_of(write, fleet.find(write.ref.kind, write.original.name))
            fleet.add(write.ref.group, write.ref.kind, write.ref.name, copy["spec"])["metadata"] |= copy[
                "metadata"
            ]
            continue
        for change in write.changes:
            set_value(fleet.find(write.ref.kind, write.ref.name), change)


def add_class(fleet, strategy=None, **spec):
    worker = {"class": "general"} | ({"rollout": {"strategy": strategy}} if strategy else {})
    return fleet.add(CORE, "ClusterClass", "standard", {"workers": {"machineDeployments": [worker]}, **spec})

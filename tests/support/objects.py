"""Builds raw v1beta2 objects for tests that need no server. All start out healthy; edit what you test.

fleet = Fleet()
pool = fleet.machine_pool("web", "AzureMachinePool", replicas=3)
set_condition(fleet.machines(pool)[0], "NodeReady", "False", since=ago(minutes=9))
records = fleet.records(pool)
"""

import uuid
from datetime import UTC, datetime, timedelta

from topology.graph.index import Index
from topology.graph.lookup import label_value
from topology.records import ClusterKey, PoolKey, keys, read

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
VERSION = "v1.33.4"
CORE = "cluster.x-k8s.io"
INFRA = "infrastructure.cluster.x-k8s.io"
POOL_MACHINE_KINDS = {
    "AzureMachinePool": "AzureMachinePoolMachine",
    "DockerMachinePool": "DockerMachine",
    "DevMachinePool": "DevMachine",
    "OCIMachinePool": "OCIMachinePoolMachine",
    "OCIManagedMachinePool": "OCIMachinePoolMachine",
    "OCIVirtualMachinePool": "OCIMachinePoolMachine",
}


def ago(**delta):
    return (NOW - timedelta(**delta)).strftime("%Y-%m-%dT%H:%M:%SZ")


def put(raw, path, value):
    """Sets a dotted path, making the sections on the way."""
    *parents, last = path.split(".")
    for parent in parents:
        raw = raw.setdefault(parent, {})
    raw[last] = value


def annotate(raw, key, value=""):
    raw["metadata"].setdefault("annotations", {})[key] = value


def set_condition(raw, type, status, reason="", message="", since=None):
    conditions = raw.setdefault("status", {}).setdefault("conditions", [])
    conditions[:] = [each for each in conditions if each["type"] != type]
    since = since or ago(days=9)
    conditions.append(
        {
            "type": type,
            "status": status,
            "reason": reason or type,
            "message": message,
            "lastTransitionTime": since,
        }
    )


def ref_to(raw):
    return {
        "apiGroup": raw["apiVersion"].partition("/")[0],
        "kind": raw["kind"],
        "name": raw["metadata"]["name"],
    }


def own(owner, owned, controller=True):
    entry = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": controller}
    entry |= {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}
    owned["metadata"].setdefault("ownerReferences", []).append(entry)


class Fleet:
    """One Cluster, and the pools added to it."""

    def __init__(self, cluster="shop", namespace="default"):
        self.name, self.namespace, self.objects = cluster, namespace, []
        self.cluster = self.add(CORE, "Cluster", cluster)
        self.cluster["status"] |= {
            "phase": "Provisioned",
            "initialization": {"infrastructureProvisioned": True, "controlPlaneInitialized": True},
            "failureDomains": [{"name": f"zone-{zone}", "controlPlane": True} for zone in "abc"],
        }
        for type in ("Available", "RemoteConnectionProbe", "InfrastructureReady", "ControlPlaneInitialized"):
            set_condition(self.cluster, type, "True")

    def add(self, group, kind, name, spec=None, labels=None):
        metadata = {"name": name, "namespace": self.namespace, "uid": str(uuid.uuid4()), "generation": 1}
        metadata |= {"resourceVersion": "1", "creationTimestamp": ago(days=10)}
        metadata["labels"] = {keys.CLUSTER_LABEL: self.name, **(labels or {})}
        raw = {"apiVersion": f"{group}/v1beta2", "kind": kind, "metadata": metadata, "spec": spec or {}}
        raw["status"] = {"observedGeneration": 1}
        self.objects.append(raw)
        return raw

    def machine_pool(
        self, name="workers", kind="DockerMachinePool", replicas=3, machine_kind=None, spec=None
    ):
        """Kinds that always have Machines get them; name a `machine_kind` to give them to another."""
        machine_kind = machine_kind or POOL_MACHINE_KINDS.get(kind)
        infra = self.add(INFRA, kind, name, spec)
        pool = self._pool(CORE, "MachinePool", name, replicas, {"template": self._template(infra)})
        own(pool, infra)
        names = [f"{name}-{number}" for number in range(replicas)]
        ids = [f"aws:///eu-west-1a/i-{each}" if "AWS" in kind else f"cloud:///{each}" for each in names]
        pool["spec"]["providerIDList"], infra["spec"]["providerIDList"] = ids, list(ids)
        pool["status"] |= {"nodeRefs": [{"name": each} for each in names], "phase": "Running"}
        put(pool, "status.initialization.infrastructureProvisioned", True)
        ready = [
            {"type": type, "status": "True"} for type in ("Ready", "InfrastructureReady", "ReplicasReady")
        ]
        put(pool, "status.deprecated.v1beta1", {"readyReplicas": replicas, "conditions": ready})
        infra["status"] |= {"ready": True, "replicas": replicas}
        if machine_kind:
            infra["status"]["infrastructureMachineKind"] = machine_kind
            for each, provider_id in zip(names, ids, strict=True):
                machine = self.machine(
                    pool, each, {keys.POOL_LABEL: label_value(name)}, machine_kind, provider_id
                )
                own(infra, self.infra(machine), controller=False)
        return pool

    def deployment(self, name="web", replicas=3, machine_kind="DockerMachine"):
        template = self.add(INFRA, f"{machine_kind}Template", name, {"template": {"spec": {}}})
        pool = self._pool(CORE, "MachineDeployment", name, replicas, {"template": self._template(template)})
        set_condition(pool, "Available", "True")
        self.machine_set(pool, f"{name}-a", replicas)
        return pool

    def machine_set(self, pool, name, replicas, revision=1):
        """A set with the pool's present template."""
        labels = {keys.DEPLOYMENT_LABEL: label_value(pool["metadata"]["name"])}
        template = {"spec": dict(pool["spec"]["template"]["spec"])}
        spec = {"clusterName": self.name, "replicas": replicas, "template": template}
        machine_set = self.add(CORE, "MachineSet", name, spec, labels)
        own(pool, machine_set)
        for raw in (pool, machine_set):
            annotate(raw, keys.REVISION, str(revision))
        kind = template["spec"]["infrastructureRef"]["kind"].removesuffix("Template")
        for number in range(replicas):
            version = template["spec"]["version"]
            self.machine(
                machine_set, f"{name}-{number}", labels | {keys.SET_LABEL: name}, kind, version=version
            )
        return machine_set

    def control_plane(self, name="control", replicas=3):
        template = self.add(INFRA, "DockerMachineTemplate", name, {"template": {"spec": {}}})
        spec = {"version": VERSION, "machineTemplate": {"spec": {"infrastructureRef": ref_to(template)}}}
        pool = self._pool("controlplane.cluster.x-k8s.io", "KubeadmControlPlane", name, replicas, spec)
        del pool["spec"]["clusterName"]
        pool["status"] |= {"version": VERSION, "initialization": {"controlPlaneInitialized": True}}
        set_condition(pool, "Available", "True")
        set_condition(pool, "EtcdClusterHealthy", "True")
        self.cluster["spec"]["controlPlaneRef"] = ref_to(pool)
        for number in range(replicas):
            machine = self.machine(pool, f"{name}-{number}", {keys.CONTROL_PLANE_LABEL: name})
            machine["spec"]["failureDomain"] = f"zone-{'abc'[number % 3]}"
        return pool

    def machine(self, owner, name, labels, kind="DockerMachine", provider_id=None, version=VERSION):
        provider_id = provider_id or f"cloud:///{name}"
        infra = self.add(INFRA, kind, name, {"providerID": provider_id}, labels)
        infra["status"]["ready"] = True
        if kind == "AzureMachinePoolMachine":
            infra["status"] |= {"provisioningState": "Succeeded", "latestModelApplied": True}
        spec = {"clusterName": self.name, "providerID": provider_id, "version": version}
        machine = self.add(CORE, "Machine", name, spec | {"infrastructureRef": ref_to(infra)}, labels)
        count = len(self.objects)
        machine["status"] |= {
            "phase": "Running",
            "nodeRef": {"name": name},
            "nodeInfo": {"kubeletVersion": version},
            "addresses": [{"type": "InternalIP", "address": f"10.0.{count // 250}.{count % 250}"}],
            "initialization": {"infrastructureProvisioned": True},
        }
        for type in ("Available", "Ready", "UpToDate", "InfrastructureReady", "NodeHealthy", "NodeReady"):
            set_condition(machine, type, "True")
        own(owner, machine)
        own(machine, infra)
        return machine

    def find(self, kind, name):
        return next(raw for raw in self.objects if (raw["kind"], raw["metadata"]["name"]) == (kind, name))

    def infra(self, raw):
        """The InfraMachine of a Machine, or the infrastructure pool or template of a pool."""
        ref = raw["spec"].get("infrastructureRef") or raw["spec"]["template"]["spec"]["infrastructureRef"]
        return self.find(ref["kind"], ref["name"])

    def machines(self, pool):
        return [self.find("Machine", machine.name) for machine in self.records(pool).machines]

    def index(self, *extra_records):
        return Index([*map(read, self.objects), *extra_records])

    def records(self, pool, *extra_records):
        key = PoolKey(self.namespace, pool["kind"].lower(), pool["metadata"]["name"])
        return self.index(*extra_records).pool(key)

    def cluster_records(self, *extra_records):
        return self.index(*extra_records).cluster(ClusterKey(self.namespace, self.name))

    def _template(self, infra):
        return {"spec": {"clusterName": self.name, "version": VERSION, "infrastructureRef": ref_to(infra)}}

    def _pool(self, group, kind, name, replicas, spec):
        pool = self.add(group, kind, name, {"clusterName": self.name, "replicas": replicas, **spec})
        pool["status"] |= {"replicas": replicas, "readyReplicas": replicas, "upToDateReplicas": replicas}
        own(self.cluster, pool, controller=False)
        return pool

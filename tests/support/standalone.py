"""Adds three machines that belong to no ordinary pool to a `Fleet`. Each gives the key of their pool."""

from tests.support.objects import CORE, INFRA, VERSION, own, ref_to
from topology.records import PoolKey, keys

ETCD_ENDPOINTS = [f"https://10.0.0.{number}:2379" for number in (1, 2, 3)]


def lone_set(fleet, labels=None):
    labels = {"pool": "lone", **(labels or {})}
    template = fleet.add(INFRA, "DockerMachineTemplate", "lone", {"template": {"spec": {}}})
    machine = {"clusterName": fleet.name, "version": VERSION, "infrastructureRef": ref_to(template)}
    spec = {"clusterName": fleet.name, "replicas": 3, "selector": {"matchLabels": labels}}
    machine_set = fleet.add(CORE, "MachineSet", "lone", spec | {"template": {"spec": machine}})
    machine_set["status"] |= {"replicas": 3, "readyReplicas": 3}
    own(fleet.cluster, machine_set, controller=False)
    _machines(fleet, machine_set, labels)
    return PoolKey(fleet.namespace, "machineset", "lone")


def lone_machines(fleet):
    _machines(fleet, fleet.cluster, {})
    return PoolKey(fleet.namespace, "machines", fleet.name)


def etcd_cluster(fleet, name="etcd", readable=True):
    """Its Machines never have Nodes."""
    owner = fleet.add(f"etcdcluster.{CORE}", "EtcdadmCluster", name, {"replicas": 3})
    owner["apiVersion"] = f"etcdcluster.{CORE}/v1beta1"
    owner["status"] |= {"ready": True, "creationComplete": True, "replicas": 3}
    owner["status"]["endpoints"] = ",".join(ETCD_ENDPOINTS)
    if not readable:
        fleet.objects.remove(owner)
    for machine in _machines(fleet, owner, {keys.ETCD_LABEL: "etcd"}):
        status = machine["status"]
        del status["nodeRef"], status["nodeInfo"], machine["spec"]["version"]
        status["conditions"] = [each for each in status["conditions"] if not each["type"].startswith("Node")]
    return PoolKey(fleet.namespace, "etcdadmcluster", name)


def _machines(fleet, owner, labels):
    return [fleet.machine(owner, f"lone-{number}", labels) for number in range(3)]

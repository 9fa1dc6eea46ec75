"""Summarises the pools of a `Fleet`, and breaks its machines in the usual ways."""

from datetime import timedelta

from tests.support.objects import NOW, ago, put, set_condition
from tests.support.status import cluster_summary_at, status_at
from topology.records import Unseen

BUDGET_MESSAGE = (
    "Drain not completed yet (started at 2026-05-18T12:00:00Z):\n"
    "* Pods shop/orders-0, shop/orders-1: cannot evict pod as it would violate the pod's disruption budget. "
    "The disruption budget orders needs 2 healthy pods and has 2 currently\n"
    "* Pod shop/slow-0: deletionTimestamp set, but still not removed from the Node"
)


def summary_at(records, now):
    return status_at(records, now).summary


def summary_of(fleet, pool, *extra_records, **later):
    return summary_at(fleet.records(pool, *extra_records), NOW + timedelta(**later))


def cluster_summary_of(fleet, *extra_records, **later):
    return cluster_summary_at(fleet.cluster_records(*extra_records), NOW + timedelta(**later))


def codes(summary):
    return [each.code for each in summary.findings]


def finding(summary, code):
    assert code in codes(summary)
    return next(each for each in summary.findings if each.code == code)


def unseen(group, kind, reason="forbidden"):
    return Unseen(meta=Unseen.meta_for(group, kind), group=group, unseen_kind=kind, reason=reason)


def stop_kubelet(machine, **age):
    for type in ("Ready", "NodeReady", "NodeHealthy"):
        message = "* Node.Ready: Kubelet stopped posting node status."
        set_condition(machine, type, "Unknown", f"{type}Unknown", message, since=ago(**age))


def start_over(fleet, machine, provisioned=False, **age):
    """Makes it a Machine that has no Node yet."""
    since = machine["metadata"]["creationTimestamp"] = ago(**age)
    machine["status"] = {"initialization": {"infrastructureProvisioned": provisioned}}
    fleet.infra(machine)["status"]["ready"] = provisioned
    set_condition(machine, "Ready", "False", "NotReady", since=since)
    set_condition(machine, "InfrastructureReady", str(provisioned), since=since)


def delete(raw, reason=None, message="", finalizer="machine.cluster.x-k8s.io", **age):
    raw["metadata"] |= {"deletionTimestamp": ago(**age), "finalizers": [finalizer]}
    if reason:
        set_condition(raw, "Deleting", "True", reason, message, since=ago(**age))


def scale(pool, replicas, **age):
    pool["spec"]["replicas"] = replicas
    written(pool, {"f:replicas": {}}, **age)


def written(raw, spec_fields=None, manager="kubectl-edit", **age):
    entry = {"manager": manager, "time": ago(**age), "fieldsV1": {"f:spec": spec_fields or {}}}
    raw["metadata"].setdefault("managedFields", []).append(entry)


def put_in_topology(fleet, pool, **entry):
    name = pool["metadata"]["name"]
    deployment = pool["kind"] == "MachineDeployment"
    label = f"topology.cluster.x-k8s.io/{'deployment' if deployment else 'pool'}-name"
    pool["metadata"]["labels"] |= {"topology.cluster.x-k8s.io/owned": "", label: name}
    version = pool["spec"]["template"]["spec"]["version"]
    workers = {"machineDeployments" if deployment else "machinePools": [{"name": name, **entry}]}
    put(
        fleet.cluster, "spec.topology", {"classRef": {"name": "base"}, "version": version, "workers": workers}
    )

"""Convert between the simulator's v1beta2 objects and the v1beta1 of Cluster API v1.10."""

import re
from typing import Any

from capi_dashboard.demo.kinds import KINDS, Kind
from capi_dashboard.demo.objects import Object, clone, get, put, take

OLD = "deprecated.v1beta1"
CONDITIONS = {"conditions": "v1beta2.conditions", f"{OLD}.conditions": "conditions"}
COUNTERS = {
    **{f"{field}Replicas": f"v1beta2.{field}Replicas" for field in ("ready", "available", "upToDate")},
    **{
        f"{OLD}.{field}Replicas": f"{field}Replicas"
        for field in ("ready", "available", "updated", "unavailable")
    },
}
FLAGS = {
    "initialization.infrastructureProvisioned": "infrastructureReady",
    "initialization.bootstrapDataSecretCreated": "bootstrapReady",
}
TIMEOUTS = {
    f"deletion.node{step}Timeout": f"node{step}Timeout" for step in ("Drain", "VolumeDetach", "Deletion")
}
STRATEGY = {"rollout.strategy": "strategy", "deletion.order": "strategy.rollingUpdate.deletePolicy"}
TEMPLATES = {f"{part}.templateRef": f"template.{part}.ref" for part in ("bootstrap", "infrastructure")}
PROVISIONED = {"status": {**CONDITIONS, "initialization.provisioned": "ready"}}

# Kind -> a place in the object -> its fields that moved, from v1beta2 to v1beta1.
MOVES: dict[str, dict[str, dict[str, str]]] = {
    "Cluster": {
        "spec.topology": {"classRef.name": "class", "classRef.namespace": "classNamespace"},
        "spec.topology.workers.machineDeployments": STRATEGY,
        "status": {
            **CONDITIONS,
            **FLAGS,
            "initialization.controlPlaneInitialized": "controlPlaneReady",
            "controlPlane": "v1beta2.controlPlane",
            "workers": "v1beta2.workers",
        },
    },
    "ClusterClass": {
        "spec": {
            f"{part}.templateRef": f"{part}.ref"
            for part in ("infrastructure", "controlPlane", "controlPlane.machineInfrastructure")
        },
        "spec.workers.machineDeployments": TEMPLATES | STRATEGY,
        "spec.workers.machinePools": TEMPLATES,
        "status": CONDITIONS,
    },
    "KubeadmControlPlane": {
        "spec": {"rollout.after": "rolloutAfter", "rollout.strategy": "rolloutStrategy"},
        "spec.machineTemplate": {
            "spec.infrastructureRef": "infrastructureRef",
            **{f"spec.{new}": old for new, old in TIMEOUTS.items()},
        },
        "status": {**CONDITIONS, **COUNTERS, "initialization.controlPlaneInitialized": "initialized"},
    },
    "MachineDeployment": {
        "spec": {"rollout.after": "rolloutAfter", **STRATEGY},
        "spec.template.spec": TIMEOUTS,
        "status": CONDITIONS | COUNTERS,
    },
    "MachineSet": {
        "spec": {"deletion.order": "deletePolicy"},
        "spec.template.spec": TIMEOUTS,
        "status": CONDITIONS | COUNTERS,
    },
    "MachinePool": {"spec.template.spec": TIMEOUTS, "status": CONDITIONS | COUNTERS | FLAGS},
    "Machine": {"spec": TIMEOUTS, "status": CONDITIONS | FLAGS},
    "MachineHealthCheck": {
        "spec": {
            "checks.unhealthyNodeConditions": "unhealthyConditions",
            "checks.nodeStartupTimeout": "nodeStartupTimeout",
            "remediation.triggerIf.unhealthyLessThanOrEqualTo": "maxUnhealthy",
        },
        "status": CONDITIONS,
    },
    "ClusterResourceSet": {"status": CONDITIONS},
    "KubeadmConfig": {"status": {**CONDITIONS, "initialization.dataSecretCreated": "ready"}},
    "DockerCluster": PROVISIONED,
    "DockerMachine": PROVISIONED,
    "DockerMachinePool": {"status": {f"{OLD}.conditions": "conditions"}},
}
REFERENCES = ("infrastructureRef", "configRef", "controlPlaneRef")
SECONDS = {"h": 3600, "m": 60, "s": 1}


def for_server(obj: Object, api_version: str) -> Object:
    if api_version == "v1beta2":
        return obj
    obj = clone(obj)
    _rewrite(_convertible(obj), obj["metadata"].get("namespace", ""), to_old=True)
    for entry in get(obj, "metadata.managedFields", ()):
        entry["apiVersion"] = obj["apiVersion"]
    if obj["kind"] not in MOVES:
        return obj
    _drop_what_came_later(obj)
    if domains := get(obj, "status.failureDomains"):
        put(obj, "status.failureDomains", {domain.pop("name"): domain for domain in domains})
    if get(obj, "status.nodeRef"):
        obj["status"]["nodeRef"] |= {"apiVersion": "v1", "kind": "Node"}
    for place, moves in MOVES[obj["kind"]].items():
        _move(obj, place, moves)
    return obj


def from_server(obj: Object, api_version: str) -> Object:
    if api_version == "v1beta2":
        return obj
    obj = clone(obj)
    for place, moves in MOVES.get(obj["kind"], {}).items():
        _move(obj, place, {old: new for new, old in reversed(moves.items())})
    if obj["kind"] in MOVES:
        if domains := get(obj, "status.failureDomains"):
            put(obj, "status.failureDomains", [{"name": zone, **rest} for zone, rest in domains.items()])
        if node := get(obj, "status.nodeRef.name"):
            put(obj, "status.nodeRef", {"name": node})
    _rewrite(_convertible(obj), "", to_old=False)
    return obj


def _convertible(obj: Object) -> Object:
    """A kind that always follows v1beta2 differs only in the API versions of its owners."""
    kind = KINDS.get(obj["kind"])
    return obj["metadata"] if kind and kind.contract("v1beta1") == "v1beta2" else obj


def _drop_what_came_later(obj: Object) -> None:
    take(obj, "status.versions")
    if obj["kind"] == "MachinePool":
        for field in ("ready", "available", "upToDate"):
            take(obj, f"status.{field}Replicas")
    owners = obj["metadata"].get("ownerReferences", ())
    if obj["kind"] == "Machine" and any(link["kind"] == "MachinePool" for link in owners):
        kept = [found for found in get(obj, "status.conditions", ()) if found["type"] != "UpToDate"]
        put(obj, "status.conditions", kept or None)


def _move(obj: Object, place: str, moves: dict[str, str]) -> None:
    found = get(obj, place, [])
    for container in found if isinstance(found, list) else [found]:
        # Take all before putting any: some fields swap places.
        for path, value in [(target, take(container, source)) for source, target in moves.items()]:
            if value is not None:
                put(container, path, value)


def _rewrite(value: Any, namespace: str, *, to_old: bool) -> None:
    """Convert what can appear at any depth: API versions, references and timeouts."""
    if isinstance(value, list):
        for item in value:
            _rewrite(item, namespace, to_old=to_old)
    if not isinstance(value, dict):
        return
    if "apiVersion" in value and value.get("kind") in KINDS:
        value["apiVersion"] = KINDS[value["kind"]].api_version("v1beta1" if to_old else "v1beta2")
    for key, child in list(value.items()):
        if key in REFERENCES and to_old:
            kind = KINDS.get(child["kind"], Kind(child["kind"], child.pop("apiGroup")))
            child |= {"apiVersion": kind.api_version("v1beta1"), "namespace": namespace}
        elif key in REFERENCES:
            value[key] = {
                "apiGroup": child["apiVersion"].partition("/")[0],
                "kind": child["kind"],
                "name": child["name"],
            }
        elif to_old and key.lower().endswith("timeoutseconds"):
            value[key.removesuffix("Seconds")] = f"{value.pop(key)}s"
        elif not to_old and key.lower().endswith("timeout") and isinstance(child, str):
            parts = re.findall(r"(\d+)([hms])", value.pop(key))
            value[f"{key}Seconds"] = sum(int(number) * SECONDS[unit] for number, unit in parts)
        elif key not in ("annotations", "labels", "conditions", "managedFields"):
            _rewrite(child, namespace, to_old=to_old)

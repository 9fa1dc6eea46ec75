"""Compact CRDs that stand in for Cluster API's: v1beta2 as in v1.14, and v1beta1 as in v1.10.

They name the fields on which the two differ or that the dashboard writes, and accept anything below those.
"""

from typing import Any

from capi_dashboard.demo.kinds import CORE, Kind

TIMEOUTS = "nodeDrainTimeout nodeVolumeDetachTimeout nodeDeletionTimeout"
MACHINE = "clusterName bootstrap infrastructureRef version providerID failureDomain readinessGates"
ENTRY = "name class metadata replicas variables minReadySeconds"
WORKERS = "topology.workers"

# Kind -> path under spec -> its fields in (both versions, v1beta2 only, v1beta1 only). Other fields are
# refused at these paths, unless "*" is listed.
FIELDS: dict[str, dict[str, tuple[str, str, str]]] = {
    "Cluster": {
        "": ("paused clusterNetwork controlPlaneEndpoint controlPlaneRef infrastructureRef", "", ""),
        "availabilityGates[]": ("conditionType polarity", "", ""),
        "topology": ("version variables", "classRef", "class classNamespace rolloutAfter"),
        "topology.controlPlane": (
            "metadata replicas variables readinessGates",
            "deletion healthCheck taints rollout.after",
            f"machineHealthCheck {TIMEOUTS}",
        ),
        f"{WORKERS}.machineDeployments[]": (
            f"{ENTRY} failureDomain readinessGates",
            "deletion healthCheck taints rollout.after rollout.strategy",
            f"machineHealthCheck strategy {TIMEOUTS}",
        ),
        f"{WORKERS}.machinePools[]": (f"{ENTRY} failureDomains", "deletion taints", TIMEOUTS),
    },
    "KubeadmControlPlane": {
        "": (
            "replicas version kubeadmConfigSpec machineTemplate",
            "rollout.after rollout.before rollout.strategy remediation machineNaming",
            "rolloutAfter rolloutBefore rolloutStrategy remediationStrategy machineNamingStrategy",
        )
    },
    "RKE2ControlPlane": {
        "": ("replicas version machineTemplate rolloutStrategy", "agentConfig serverConfig", "")
    },
    "MachineDeployment": {
        "": (
            "clusterName replicas selector paused template.metadata",
            "rollout.after rollout.strategy deletion remediation machineNaming",
            "rolloutAfter strategy minReadySeconds revisionHistoryLimit progressDeadlineSeconds "
            "machineNamingStrategy",
        ),
        "template.spec": (MACHINE, "deletion minReadySeconds taints", TIMEOUTS),
    },
    "MachineSet": {
        "": (
            "clusterName replicas selector template",
            "deletion machineNaming",
            "deletePolicy minReadySeconds machineNamingStrategy",
        )
    },
    "MachinePool": {
        "": ("clusterName replicas providerIDList failureDomains template.metadata", "", "minReadySeconds"),
        "template.spec": (MACHINE, "deletion minReadySeconds taints", TIMEOUTS),
    },
    "Machine": {"": (MACHINE, "deletion minReadySeconds taints", TIMEOUTS)},
    "AWSMachinePool": {"": ("* additionalTags awsLaunchTemplate.* awsLaunchTemplate.ami.*", "", "")},
}
TYPES: dict[str, dict[str, Any]] = {
    "replicas": {"type": "integer", "format": "int32"},
    "paused": {"type": "boolean"},
    "version": {"type": "string"},
    "after": {"type": "string", "format": "date-time"},
    "rolloutAfter": {"type": "string", "format": "date-time"},
}
ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}

SIZE = {"Desired": ".spec.replicas", "Current": ".status.replicas", "Ready": ".status.readyReplicas"}
POOL = {"Cluster": ".spec.clusterName", **SIZE, "Version": ".spec.template.spec.version"}
COLUMNS = {
    "Cluster": {"Phase": ".status.phase", "Version": ".spec.topology.version"},
    "KubeadmControlPlane": {**SIZE, "Version": ".spec.version"},
    "RKE2ControlPlane": {**SIZE, "Version": ".spec.version"},
    "MachineDeployment": {**POOL, "Phase": ".status.phase"},
    "MachineSet": POOL,
    "MachinePool": {**POOL, "Phase": ".status.phase"},
    "Machine": {
        "Cluster": ".spec.clusterName",
        "Node": ".status.nodeRef.name",
        "Phase": ".status.phase",
        "Version": ".spec.version",
    },
}
SHORT_NAMES = {
    "Cluster": "cl",
    "KubeadmControlPlane": "kcp",
    "MachineDeployment": "md",
    "MachineSet": "ms",
    "MachinePool": "mp",
    "Machine": "ma",
    "MachineHealthCheck": "mhc",
}
SCALABLE = {"KubeadmControlPlane", "MachineDeployment", "MachineSet", "MachinePool"}


def definition(kind: Kind, core_version: str) -> dict[str, Any]:
    version = kind.own_version or core_version
    contract = kind.contract(core_version)
    subresources: dict[str, Any] = {"status": {}}
    if kind.name in SCALABLE:
        subresources["scale"] = {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
        }
        if kind.name != "MachinePool":
            subresources["scale"]["labelSelectorPath"] = ".status.selector"
    columns = [
        {"name": name, "jsonPath": path, "type": "integer" if name in SIZE else "string"}
        for name, path in COLUMNS.get(kind.name, {}).items()
    ]
    age = {"name": "Age", "jsonPath": ".metadata.creationTimestamp", "type": "date"}
    properties = {"spec": _spec_schema(kind, version), "status": {"type": "object", **ANYTHING}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{kind.group}",
            "labels": {f"{CORE}/{contract}": version, f"{CORE}/provider": kind.provider},
        },
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {
                "kind": kind.name,
                "plural": kind.plural,
                "shortNames": [SHORT_NAMES[kind.name]] if kind.name in SHORT_NAMES else [],
                "categories": ["cluster-api"],
            },
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": True,
                    "subresources": subresources,
                    "additionalPrinterColumns": [*columns, age],
                    "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
                }
            ],
        },
    }


def _spec_schema(kind: Kind, version: str) -> dict[str, Any]:
    schema: dict[str, Any] = {}
    for parent, (both, new, old) in FIELDS.get(kind.name, {"": ("*", "", "")}).items():
        for field in f"{both} {new if version == 'v1beta2' else old}".split():
            _declare(schema, f"{parent}.{field}".lstrip(".").split("."))
    return schema


def _declare(schema: dict[str, Any], path: list[str]) -> None:
    step, *rest = path
    schema["type"] = "object"
    if step == "*":
        schema.update(ANYTHING)
        return
    properties = schema.setdefault("properties", {})
    if step.endswith("[]"):
        _declare(properties.setdefault(step[:-2], {"type": "array", "items": {}})["items"], rest)
    elif rest:
        _declare(properties.setdefault(step, {}), rest)
    else:
        properties[step] = TYPES.get(step, ANYTHING)

"""A healthy control plane of each kind, as its own controller would report it, added to a `Fleet`."""

import copy
from dataclasses import dataclass, field

from tests.support.objects import INFRA, Fleet, ago, own, put, ref_to, set_condition
from topology.records import keys

GROUP = "controlplane.cluster.x-k8s.io"
EXTERNAL = {"externalManagedControlPlane": True}
INITIALIZED = {"initialization": {"controlPlaneInitialized": True}}
READY = {"ready": True, "initialized": True}


@dataclass
class Shape:
    api_version: str
    spec: dict = field(default_factory=dict)
    status: dict = field(default_factory=dict)
    template: str = ""  # where it names its machine template
    pods: bool = False
    version: str = "v1.33.4"
    next_version: str = "v1.34.1"
    version_field: str = "version"
    conditions: tuple = ("Available",)
    member_conditions: tuple = ()


SHAPES = {
    "KubeadmControlPlane": Shape(
        f"{GROUP}/v1beta2",
        status=INITIALIZED,
        template="machineTemplate.spec.infrastructureRef",
        conditions=("Available", "EtcdClusterHealthy"),
        member_conditions=("UpToDate", "EtcdMemberHealthy", "EtcdPodHealthy", "APIServerPodHealthy"),
    ),
    "RKE2ControlPlane": Shape(
        f"{GROUP}/v1beta2",
        {"rolloutStrategy": {"type": "RollingUpdate"}},
        INITIALIZED,
        "machineTemplate.spec.infrastructureRef",
        version="v1.33.4+rke2r1",
        next_version="v1.34.1+rke2r1",
        conditions=("Available", "EtcdClusterHealthy"),
        member_conditions=("UpToDate", "EtcdMemberHealthy", "AgentHealthy"),
    ),
    "KThreesControlPlane": Shape(
        f"{GROUP}/v1beta2",
        status=READY,
        template="machineTemplate.infrastructureRef",
        version="v1.33.4+k3s1",
        next_version="v1.34.1+k3s1",
        conditions=("Available", "EtcdClusterHealthyCondition"),
        member_conditions=("EtcdMemberHealthy", "AgentHealthy"),
    ),
    "TalosControlPlane": Shape(
        f"{GROUP}/v1alpha3",
        {"controlPlaneConfig": {"controlplane": {"generateType": "controlplane"}}},
        READY,
        "infrastructureTemplate",
        conditions=("Available", "EtcdClusterHealthyCondition"),
    ),
    "K0sControlPlane": Shape(
        f"{GROUP}/v1beta2",
        {"k0sConfigSpec": {}, "updateStrategy": "InPlace"},
        INITIALIZED | EXTERNAL,
        "machineTemplate.infrastructureRef",
        version="v1.33.4+k0s.0",
        next_version="v1.34.1+k0s.0",
    ),
    "K0smotronControlPlane": Shape(
        f"{GROUP}/v1beta2",
        status=INITIALIZED | EXTERNAL,
        pods=True,
        version="v1.33.4-k0s.0",
        next_version="v1.34.1-k0s.0",
    ),
    "KamajiControlPlane": Shape(
        f"{GROUP}/v1alpha2", status={"ready": True} | INITIALIZED | EXTERNAL, pods=True
    ),
    "RKEControlPlane": Shape(
        "rke.cattle.io/v1",
        status=READY,
        version="v1.33.4+rke2r1",
        next_version="v1.34.1+rke2r1",
        version_field="kubernetesVersion",
        conditions=("Ready",),
    ),
    "AWSManagedControlPlane": Shape(f"{GROUP}/v1beta2", status=READY | EXTERNAL, conditions=("Ready",)),
    "AzureManagedControlPlane": Shape(
        f"{INFRA}/v1beta1",
        # A ClusterClass leaves an empty machineTemplate here, though there are no machines.
        {"identityRef": {}, "location": "westeurope", "resourceGroupName": "shop", "machineTemplate": {}},
        READY,
        conditions=("Ready",),
    ),
    "AzureASOManagedControlPlane": Shape(f"{INFRA}/v1beta1", status=READY, conditions=()),
    "GCPManagedControlPlane": Shape(
        f"{INFRA}/v1beta1", {"location": "europe-west4", "project": "shop"}, READY, conditions=("Ready",)
    ),
    "ROSAControlPlane": Shape(
        f"{GROUP}/v1beta2", status=READY | EXTERNAL, version="4.18.9", next_version="4.19.3", conditions=()
    ),
}


def cluster_with(kind, replicas=3, namespace="default", like=None):
    """Returns a Fleet and its control plane. A kind with no shape of its own is made `like` another."""
    fleet, shape = Fleet(namespace=namespace), SHAPES[like or kind]
    plane = fleet.add(
        GROUP, kind, "control", copy.deepcopy(shape.spec) | {shape.version_field: shape.version}
    )
    plane |= {
        "apiVersion": shape.api_version,
        "status": copy.deepcopy(shape.status) | {"version": shape.version},
    }
    own(fleet.cluster, plane)
    fleet.cluster["spec"]["controlPlaneRef"] = ref_to(plane)
    for type in shape.conditions:
        set_condition(plane, type, "True")
    if shape.template or shape.pods:
        plane["spec"]["replicas"] = replicas
        plane["status"] |= {"replicas": replicas, "readyReplicas": replicas}
    if shape.template:
        ref = ref_to(add_template(fleet, "old"))
        if ".spec." not in shape.template:
            ref["apiVersion"] = f"{ref.pop('apiGroup')}/v1beta2"
        put(plane["spec"], shape.template, ref)
        for number in range(replicas):
            add_member(fleet, plane, f"control-{number}", shape)
    return fleet, plane


def add_template(fleet, name, kind="DockerMachineTemplate", **spec):
    return fleet.add(INFRA, kind, name, {"template": {"spec": spec}})


def add_member(fleet, plane, name, shape):
    labels = {keys.CONTROL_PLANE_LABEL: "control", keys.CONTROL_PLANE_ROLE_LABEL: ""}
    machine = fleet.machine(plane, name, labels, version=plane["spec"]["version"])
    status = machine["status"]
    status["conditions"] = [each for each in status["conditions"] if each["type"] != "UpToDate"]
    for type in shape.member_conditions:
        set_condition(machine, type, "True")
    if plane["status"].get("externalManagedControlPlane"):
        del status["nodeRef"], status["nodeInfo"]
        status["phase"], plane["status"]["readyReplicas"] = "Provisioned", 0
        for type in ("NodeReady", "NodeHealthy"):
            set_condition(machine, type, "Unknown", "NodeDoesNotExist", "Waiting for a Node to exist")
        for type in ("Ready", "Available"):
            set_condition(machine, type, "Unknown", f"{type}Unknown", "* NodeHealthy: Waiting for a Node")
    return machine


def break_etcd(plane, **age):
    message = "control-0: expected to have 3 members, got 2"
    set_condition(plane, "EtcdClusterHealthyCondition", "False", "EtcdClusterUnhealthy", message, ago(**age))

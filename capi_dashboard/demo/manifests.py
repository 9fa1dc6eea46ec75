"""The objects that a user, or the topology controller, would apply."""

import base64

from capi_dashboard.demo import keys
from capi_dashboard.demo.objects import Object, adopt, name, new, reference

ROLLING_UPDATE = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
KUBEADM = {"format": "cloud-config"}


def label_value(text: str) -> str:
    """A name as Cluster API puts it in a label: hashed with 32-bit FNV-1a if it is too long."""
    if len(text) <= 63:
        return text
    digest = 0x811C9DC5
    for byte in text.encode():
        digest = (digest ^ byte) * 0x01000193 % 2**32
    return f"hash_{base64.urlsafe_b64encode(digest.to_bytes(4)).decode().rstrip('=')}_z"


def in_cluster(
    cluster: Object, kind: str, object_name: str, spec: Object, labels: Object | None = None
) -> Object:
    obj = new(kind, object_name, spec, labels={keys.CLUSTER_NAME: name(cluster), **(labels or {})})
    adopt(obj, cluster, controller=False)
    return obj


def control_plane(
    cluster: Object,
    object_name: str,
    replicas: int,
    version: str,
    template: Object,
    labels: Object | None = None,
) -> Object:
    spec = {
        "replicas": replicas,
        "version": version,
        "kubeadmConfigSpec": KUBEADM,
        "machineTemplate": {"spec": {"infrastructureRef": reference(template["kind"], template["name"])}},
        "rollout": {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}},
    }
    return in_cluster(cluster, "KubeadmControlPlane", object_name, spec, labels)


def rke2_control_plane(
    cluster: Object, object_name: str, replicas: int, version: str, template: Object
) -> Object:
    spec = {
        "replicas": replicas,
        "version": version,
        "machineTemplate": {"spec": {"infrastructureRef": reference(template["kind"], template["name"])}},
        "rolloutStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}},
    }
    return in_cluster(cluster, "RKE2ControlPlane", object_name, spec)


def deployment(
    cluster: Object, object_name: str, replicas: int, machine: Object, labels: Object | None = None
) -> Object:
    selector = {keys.CLUSTER_NAME: name(cluster), keys.DEPLOYMENT_NAME: label_value(object_name)}
    spec = {
        "clusterName": name(cluster),
        "replicas": replicas,
        "selector": {"matchLabels": selector},
        "rollout": {"strategy": ROLLING_UPDATE},
        "template": {"metadata": {"labels": selector | (labels or {})}, "spec": machine},
    }
    return in_cluster(cluster, "MachineDeployment", object_name, spec, labels)


def machine_pool(
    cluster: Object, object_name: str, replicas: int, machine: Object, labels: Object | None = None
) -> Object:
    spec = {"clusterName": name(cluster), "replicas": replicas, "template": {"spec": machine}}
    return in_cluster(cluster, "MachinePool", object_name, spec, labels)


def pool_part(pool: Object, kind: str, spec: Object) -> Object:
    """A MachinePool's infrastructure pool or bootstrap config."""
    return new(kind, name(pool), spec, owner=pool, labels=pool["metadata"]["labels"])


def machine_spec(cluster: Object, version: str, infrastructure: Object, bootstrap: Object | None) -> Object:
    return {
        "clusterName": name(cluster),
        "version": version,
        "infrastructureRef": reference(infrastructure["kind"], infrastructure["name"]),
        "bootstrap": (
            {"configRef": reference(bootstrap["kind"], bootstrap["name"])}
            if bootstrap
            else {"dataSecretName": f"{name(cluster)}-bootstrap"}
        ),
    }

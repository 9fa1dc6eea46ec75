"""The demo's ClusterClasses, for Docker clusters.

The deployment classes are "general" and "stateful" (OnDelete); the machine pool class is "pool".
"""

from capi_dashboard.demo import manifests
from capi_dashboard.demo.kinds import KINDS
from capi_dashboard.demo.objects import Object, new
from capi_dashboard.demo.world import World

WORKER_IMAGE, CONTROL_PLANE_IMAGE, PASSWORD = "workerImage", "controlPlaneImage", "registryPassword"
HARMLESS_VARIABLES = (WORKER_IMAGE, CONTROL_PLANE_IMAGE)
# The classes differ in what their machines mount, so a move from one to the other replaces them.
MOUNTS = {
    "standard": {},
    "audited": {"extraMounts": [{"hostPath": "/var/log/audit", "containerPath": "/var/log/audit"}]},
}
DEPLOYMENTS = {"machineDeploymentClass": {"names": ["general", "stateful"]}}
POOLS = {"machinePoolClass": {"names": ["pool"]}}
# Variable -> the templates that it is copied into, and where in their spec.template.spec.
USES: dict[str, list[tuple[str, Object, str]]] = {
    WORKER_IMAGE: [
        ("DockerMachineTemplate", DEPLOYMENTS, "customImage"),
        ("DockerMachinePoolTemplate", POOLS, "template/customImage"),
    ],
    CONTROL_PLANE_IMAGE: [("DockerMachineTemplate", {"controlPlane": True}, "customImage")],
    PASSWORD: [("KubeadmConfigTemplate", DEPLOYMENTS, "files/0/content")],
}


def create(world: World, class_name: str) -> Object:
    def template(kind: str, spec: Object) -> Object:
        world.create(new(kind, class_name, {"template": {"spec": spec}}))
        return {"templateRef": {"apiVersion": KINDS[kind].api_version(), "kind": kind, "name": class_name}}

    mounts = MOUNTS[class_name]
    machines = template("DockerMachineTemplate", {"bootstrapTimeout": "3m", **mounts})
    files = [{"path": "/etc/containerd/registry-password", "content": "none"}]
    worker = {
        "bootstrap": template("KubeadmConfigTemplate", manifests.KUBEADM | {"files": files}),
        "infrastructure": machines,
    }
    pool = template(
        "DockerMachinePoolTemplate", {"template": {"preLoadImages": ["registry.k8s.io/pause:3.10"], **mounts}}
    )
    plane = template("KubeadmControlPlaneTemplate", {"kubeadmConfigSpec": manifests.KUBEADM})
    spec = {
        "infrastructure": template("DockerClusterTemplate", {"loadBalancer": {"imageTag": "latest"}}),
        "controlPlane": plane | {"machineInfrastructure": machines},
        "workers": {
            "machineDeployments": [
                {"class": "general", **worker},
                {"class": "stateful", **worker, "rollout": {"strategy": {"type": "OnDelete"}}},
            ],
            "machinePools": [{"class": "pool", **worker, "infrastructure": pool}],
        },
        "variables": [
            {"name": variable, "required": False, "schema": {"openAPIV3Schema": {"type": "string"}}}
            for variable in USES
        ],
        "patches": [_patch(variable) for variable in USES],
    }
    return world.create(new("ClusterClass", class_name, spec))


def _patch(variable: str) -> Object:
    definitions = [
        {
            "selector": {"apiVersion": KINDS[kind].api_version(), "kind": kind, "matchResources": users},
            "jsonPatches": [
                {"op": "add", "path": f"/spec/template/spec/{field}", "valueFrom": {"variable": variable}}
            ],
        }
        for kind, users, field in USES[variable]
    ]
    enabled = "{{ if ." + variable + " }}true{{ end }}"
    return {"name": variable, "enabledIf": enabled, "definitions": definitions}

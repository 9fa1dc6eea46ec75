"""Describe a cluster in a few lines. The simulated controllers then make its machines."""

from typing import Any, NamedTuple

from capi_dashboard.demo import classes, keys, manifests
from capi_dashboard.demo.controllers.machine import bootstrap_config
from capi_dashboard.demo.kinds import KINDS
from capi_dashboard.demo.objects import Object, labels, name, new, put, reference
from capi_dashboard.demo.world import World

VERSION = "v1.33.5"


class Provider(NamedTuple):
    prefix: str
    zones: list[str]
    size: str
    cluster_spec: Object


AWS_ZONES = ["eu-west-1a", "eu-west-1b", "eu-west-1c"]
PROVIDERS = {
    "docker": Provider("Docker", ["zone-a", "zone-b", "zone-c"], "", {}),
    "azure": Provider("Azure", ["1", "2", "3"], "Standard_D4s_v5", {"location": "westeurope"}),
    "aws": Provider("AWS", AWS_ZONES, "m6i.xlarge", {"region": "eu-west-1"}),
    "eks": Provider("AWS", AWS_ZONES, "m6i.xlarge", {}),
}


class ClusterBuilder:
    """Creates a Cluster with its infrastructure. Each method adds to it, and gives what it made.

    A version such as v1.33.5+rke2r1 makes it an RKE2 cluster.
    """

    def __init__(
        self, world: World, cluster_name: str, provider: str = "docker", version: str = VERSION
    ) -> None:
        self.world = world
        self.name = cluster_name
        self.version = version
        self._provider = PROVIDERS[provider]
        self._hosted = provider == "eks"
        self._rke2 = "+rke2" in version
        kind = "AWSManagedCluster" if self._hosted else f"{self._provider.prefix}Cluster"
        endpoint = {"controlPlaneEndpoint": {"host": f"{cluster_name}.k8s.example.com", "port": 6443}}
        spec = {"infrastructureRef": reference(kind, cluster_name), **endpoint}
        self._labels = {keys.CLUSTER_NAME: cluster_name}
        self.cluster = world.create(new("Cluster", cluster_name, spec, labels=self._labels))
        infra = new(
            kind,
            cluster_name,
            self._provider.cluster_spec | endpoint,
            owner=self.cluster,
            labels=self._labels,
        )
        zones = self._provider.zones
        if provider == "docker":
            domains = [{"name": zone, "controlPlane": True} for zone in zones]
            infra["status"] = {"initialization": {"provisioned": True}, "failureDomains": domains}
        else:
            infra["status"] = {
                "ready": True,
                "failureDomains": {zone: {"controlPlane": True} for zone in zones},
            }
        world.create(infra)

    def control_plane(self, replicas: int = 3, *, image: str = "") -> Object:
        plane_name = f"{self.name}-control-plane"
        if self._hosted:
            spec = {"region": "eu-west-1", "version": self.version.rpartition(".")[0]}
            plane = manifests.in_cluster(self.cluster, "AWSManagedControlPlane", plane_name, spec)
            plane["status"] = {"ready": True, "initialized": True, "version": spec["version"]}
            plane["status"]["externalManagedControlPlane"] = True
        else:
            manifest = manifests.rke2_control_plane if self._rke2 else manifests.control_plane
            plane = manifest(
                self.cluster,
                plane_name,
                replicas,
                self.version,
                self._machine_template(plane_name, image=image),
            )
        with self.world.edit(self.cluster) as cluster:
            put(cluster, "spec.controlPlaneRef", reference(plane["kind"], plane_name))
        return self.world.create(plane)

    def deployment(
        self, role: str, replicas: int, *, size: str = "", image: str = "", order: str | None = None
    ) -> Object:
        pool_name = f"{self.name}-{role}"
        config = "RKE2ConfigTemplate" if self._rke2 else "KubeadmConfigTemplate"
        settings: Object = {"agentConfig": {"format": "cloud-config"}} if self._rke2 else manifests.KUBEADM
        bootstrap = None if self._hosted else self._template(config, pool_name, settings)
        spec = manifests.machine_spec(
            self.cluster, self.version, self._machine_template(pool_name, size, image), bootstrap
        )
        pool = manifests.deployment(self.cluster, pool_name, replicas, spec)
        put(pool, "spec.deletion.order", order)
        return self.world.create(pool)

    def machine_pool(
        self,
        role: str,
        replicas: int,
        *,
        size: str = "",
        image: str = "",
        machines: bool = True,
        **infra_spec: Any,
    ) -> Object:
        """`machines` matters on AWS, where they are optional. `infra_spec` goes into the provider's pool."""
        pool_name = f"{self.name}-{role}"
        kind, spec, machine_kind = self._infra_pool(size or self._provider.size, image, replicas)
        bootstrap = None if self._hosted else {"kind": "KubeadmConfig", "name": pool_name}
        template = manifests.machine_spec(
            self.cluster, self.version, {"kind": kind, "name": pool_name}, bootstrap
        )
        pool = manifests.machine_pool(self.cluster, pool_name, replicas, template)
        if kind == "AzureMachinePool":
            put(pool, "spec.failureDomains", list(self._provider.zones))
        pool = self.world.create(pool)
        infra_pool = manifests.pool_part(pool, kind, spec | infra_spec)
        if machine_kind and (machines or kind != "AWSMachinePool"):
            infra_pool["status"] = {"infrastructureMachineKind": machine_kind}
        self.world.create(infra_pool)
        if bootstrap:
            self.world.create(bootstrap_config(pool, labels(pool)))
        return pool

    def health_check(self, pool: Object, *, max_unhealthy: int | str = "40%", timeout: int = 300) -> Object:
        label = {"MachineDeployment": keys.DEPLOYMENT_NAME, "MachinePool": keys.POOL_NAME}
        rules = [
            {"type": "Ready", "status": status, "timeoutSeconds": timeout} for status in ("False", "Unknown")
        ]
        spec = {
            "clusterName": self.name,
            "selector": {"matchLabels": {label.get(pool["kind"], keys.CONTROL_PLANE_NAME): name(pool)}},
            "checks": {"nodeStartupTimeoutSeconds": 600, "unhealthyNodeConditions": rules},
            "remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": max_unhealthy}},
        }
        return self.world.create(manifests.in_cluster(self.cluster, "MachineHealthCheck", name(pool), spec))

    def topology(
        self, control_plane: int = 1, deployments: Any = (), machine_pools: Any = (), **variables: str
    ) -> Object:
        """Make this a Docker cluster of the class "standard", with these topology entries and variables."""
        if not self.world.find("ClusterClass", "standard"):
            classes.create(self.world, "standard")
        workers = {"machineDeployments": list(deployments), "machinePools": list(machine_pools)}
        with self.world.edit(self.cluster) as cluster:
            cluster["metadata"]["labels"][keys.TOPOLOGY_OWNED] = ""
            topology = {"classRef": {"name": "standard"}, "version": self.version}
            cluster["spec"]["topology"] = topology | {"controlPlane": {"replicas": control_plane}}
            values = [{"name": variable, "value": value} for variable, value in variables.items()]
            put(cluster, "spec.topology.variables", values or None)
            put(
                cluster,
                "spec.topology.workers",
                {field: found for field, found in workers.items() if found} or None,
            )
        return cluster

    def _infra_pool(self, size: str, image: str, replicas: int) -> tuple[str, Object, str]:
        """The provider's pool kind, its spec, and the kind of its machines."""
        zones = {"availabilityZones": self._provider.zones}
        if self._hosted:
            scaling = {"minSize": 1, "maxSize": replicas * 3}
            release = {"amiVersion": image} if image else {}
            return "AWSManagedMachinePool", {**zones, **release, "instanceType": size, "scaling": scaling}, ""
        if self._provider.prefix == "AWS":
            bounds = {"minSize": 0, "maxSize": max(replicas * 3, 10)}
            return (
                "AWSMachinePool",
                {**zones, **bounds, "awsLaunchTemplate": self._machine(size, image)},
                "AWSMachine",
            )
        if self._provider.prefix == "Azure":
            update = {"maxSurge": 1, "maxUnavailable": 0, "deletePolicy": "Oldest"}
            strategy = {"type": "RollingUpdate", "rollingUpdate": update}
            spec = {"location": "westeurope", "template": self._machine(size, image), "strategy": strategy}
            return "AzureMachinePool", spec, "AzureMachinePoolMachine"
        return "DockerMachinePool", {"template": {"customImage": image}} if image else {}, "DockerMachine"

    def _machine(self, size: str, image: str) -> Object:
        """An Azure image is a version in a gallery."""
        if self._provider.prefix == "Azure":
            gallery = {"computeGallery": {"gallery": "platform", "name": "capi-ubuntu", "version": image}}
            disk = {"osType": "Linux", "diskSizeGB": 128}
            return {"vmSize": size, "osDisk": disk} | ({"image": gallery} if image else {})
        if self._provider.prefix == "AWS":
            return {"instanceType": size} | ({"ami": {"id": image}} if image else {})
        return {"bootstrapTimeout": "3m"} | ({"customImage": image} if image else {})

    def _machine_template(self, template_name: str, size: str = "", image: str = "") -> Object:
        kind = f"{self._provider.prefix}MachineTemplate"
        return self._template(kind, template_name, self._machine(size or self._provider.size, image))

    def _template(self, kind: str, template_name: str, spec: Object) -> Object:
        body = {"template": {"spec": spec}}
        self.world.create(manifests.in_cluster(self.cluster, kind, template_name, body))
        return {"apiVersion": KINDS[kind].api_version(), "kind": kind, "name": template_name}

"""The kinds that the demo installs."""

import re
from typing import NamedTuple

API_VERSIONS = ("v1beta2", "v1beta1")

CORE = "cluster.x-k8s.io"
ADDONS = f"addons.{CORE}"
BOOTSTRAP = f"bootstrap.{CORE}"
CONTROL_PLANE = f"controlplane.{CORE}"
INFRASTRUCTURE = f"infrastructure.{CORE}"


class Kind(NamedTuple):
    name: str
    group: str
    own_version: str | None = None  # Set for providers whose API version does not follow Cluster API's.

    @property
    def plural(self) -> str:
        return self.name.lower() + ("es" if self.name.endswith("s") else "s")

    @property
    def provider(self) -> str:
        """The provider whose controller reconciles this kind, as spelt in Cluster API's provider label."""
        if self.group in (CORE, ADDONS):
            return "cluster-api"
        if cloud := next((each for each in ("AWS", "Azure", "Docker") if self.name.startswith(each)), None):
            return f"infrastructure-{cloud.lower()}"
        role = self.group.partition(".")[0].replace("controlplane", "control-plane")
        return f"{role}-{re.split('Config|ControlPlane|Machine|Cluster', self.name)[0].lower()}"

    def contract(self, core_version: str) -> str:
        """The version of Cluster API whose conventions this kind follows."""
        if self.name.startswith("RKE2"):
            return "v1beta2"
        return "v1beta1" if self.own_version else core_version

    def api_version(self, core_version: str = "v1beta2") -> str:
        return f"{self.group}/{self.own_version or core_version}"


KINDS = {
    name: Kind(name, group, version)
    for group, version, names in [
        (CORE, None, "Cluster ClusterClass MachineDeployment MachineSet MachinePool Machine"),
        (CORE, None, "MachineHealthCheck MachineDrainRule"),
        (ADDONS, None, "ClusterResourceSet ClusterResourceSetBinding"),
        (BOOTSTRAP, None, "KubeadmConfig KubeadmConfigTemplate"),
        (CONTROL_PLANE, None, "KubeadmControlPlane KubeadmControlPlaneTemplate"),
        (CONTROL_PLANE, "v1beta2", "AWSManagedControlPlane RKE2ControlPlane"),
        (BOOTSTRAP, "v1beta2", "RKE2Config RKE2ConfigTemplate"),
        (INFRASTRUCTURE, None, "DockerCluster DockerMachine DockerMachinePool"),
        (INFRASTRUCTURE, None, "DockerClusterTemplate DockerMachineTemplate DockerMachinePoolTemplate"),
        (INFRASTRUCTURE, "v1beta1", "AzureCluster AzureMachine AzureMachineTemplate"),
        (INFRASTRUCTURE, "v1beta1", "AzureMachinePool AzureMachinePoolMachine"),
        (INFRASTRUCTURE, "v1beta2", "AWSCluster AWSMachine AWSMachineTemplate AWSMachinePool"),
        (INFRASTRUCTURE, "v1beta2", "AWSManagedCluster AWSManagedMachinePool"),
    ]
    for name in names.split()
}

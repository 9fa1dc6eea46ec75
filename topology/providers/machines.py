"""Where providers keep facts about a single machine or machine template.

Core Cluster API runs such machines, so no behaviour depends on these paths, and one list serves every
provider.
"""

import re

from topology.providers.profile import Fields, Test

# These are named like a provider's machine, but list hosts that are free to become one.
INVENTORY_KINDS = frozenset({"PooledRemoteMachine"})

_KUBEVIRT = "spec.virtualMachineTemplate.spec"

MACHINE_FIELDS = Fields(
    instance_type=(
        "spec.instanceType",
        "spec.vmSize",
        "spec.machineType",
        "spec.flavor",
        "spec.shape",
        "spec.type",
    ),
    image=("spec.imageFamily", "spec.imageLookupBaseOS"),
    pinned_image=(
        "spec.ami.id",
        "spec.image.id",
        "spec.image.computeGallery.version",
        "spec.image.marketplace.version",
        "spec.image.sharedGallery.version",
        "spec.image.filter.name",
        "spec.image.imageRef.name",
        "spec.image.filter.tags[]",
        "spec.image.url",
        "spec.image",
        "spec.imageId",
        "spec.imageName",
        "spec.imageURL",
        "spec.installImage.image.url",
        "spec.installImage.image.path",
        "spec.customImage",
        "spec.backend.docker.customImage",
        "spec.template",
        "spec.templateID",
        "spec.templateSelector.matchTags[]",
        f"{_KUBEVIRT}.template.spec.volumes[].containerDisk.image",
        f"{_KUBEVIRT}.dataVolumeTemplates[].spec.source.registry.url",
        f"{_KUBEVIRT}.dataVolumeTemplates[].spec.source.http.url",
        f"{_KUBEVIRT}.dataVolumeTemplates[].spec.source.pvc.name",
        f"{_KUBEVIRT}.dataVolumeTemplates[].spec.source.snapshot.name",
        f"{_KUBEVIRT}.dataVolumeTemplates[].spec.sourceRef.name",
    ),
    spot=(
        Test("spec.spotMarketOptions"),
        Test("spec.spotVMOptions"),
        Test("spec.preemptible", equals=(True,)),
        Test("spec.provisioningModel", equals=("Spot",)),
        Test("spec.marketType", equals=("Spot",)),
        Test("status.interruptible", equals=(True,)),
    ),
)

_KIND_ENDING = re.compile(
    r"(ASO)?(Managed|Virtual)?(Machine(Pool)?(Machine)?|Cluster|ControlPlane)(Template)?$"
)
_BRANDS = {"VSphere": "vSphere", "HCloud": "Hetzner", "DO": "DigitalOcean", "Kubevirt": "KubeVirt"}


def provider_of(kind: str) -> str:
    """VSphereMachineTemplate -> vSphere."""
    prefix = _KIND_ENDING.sub("", kind) or kind
    return _BRANDS.get(prefix, prefix)

"""Where providers keep facts about a single machine or machine template.

One list of paths serves to read every provider's. To write one takes knowing the kind.
"""

import re

from topology.providers.profile import Editing, Fields, Test

# These are named like a provider's machine, but list hosts that are free to become one.
INVENTORY_KINDS = frozenset({"PooledRemoteMachine"})

_KUBEVIRT = "spec.virtualMachineTemplate.spec"

MACHINE_FIELDS = Fields(
    instance_type=(
        "spec.instanceType",
        "spec.vmSize",
        "spec.machineType",
        "spec.flavor",
        "spec.flavor.filter.name",
        "spec.flavor.id",
        "spec.flavorID",
        "spec.shape",
        "spec.type",
        f"{_KUBEVIRT}.instancetype.name",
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

_PLAIN = Editing()
_ANYWHERE = Editing(regional=False)
_GALLERY = Editing(takes=r"\d+\.\d+\.\d+|latest", example="1.34.1")

# By the kind of template: the paths above that `change` writes in its copy. It refuses any other.
TEMPLATE_EDITING: dict[str, dict[str, Editing]] = {
    "AWSMachineTemplate": {
        "spec.instanceType": _PLAIN,
        "spec.ami.id": Editing(takes=r"ami-[\w-]+", example="ami-0123456789abcdef0", adds=True),
        "spec.imageLookupBaseOS": _ANYWHERE,
    },
    "AzureMachineTemplate": {
        "spec.vmSize": _PLAIN,
        "spec.image.id": Editing(takes="/.+", example="/subscriptions/…", adds=True, unless=("spec.image",)),
        "spec.image.computeGallery.version": _GALLERY,
        "spec.image.marketplace.version": _GALLERY,
        "spec.image.sharedGallery.version": _GALLERY,
    },
    "GCPMachineTemplate": {
        "spec.instanceType": _PLAIN,
        "spec.image": Editing(adds="(?!.*/family/).+", regional=False),
        "spec.imageFamily": Editing(adds=True, regional=False),
    },
    "DockerMachineTemplate": {"spec.customImage": Editing(adds=True, regional=False)},
    "DevMachineTemplate": {
        "spec.backend.docker.customImage": Editing(adds=True, needs="spec.backend.docker", regional=False)
    },
    "HCloudMachineTemplate": {"spec.type": _PLAIN, "spec.imageName": _ANYWHERE, "spec.imageURL": _ANYWHERE},
    "OpenStackMachineTemplate": dict.fromkeys(
        (
            *("spec.flavor", "spec.flavor.filter.name", "spec.flavor.id", "spec.flavorID"),
            *(
                "spec.image.id",
                "spec.image.filter.name",
                "spec.image.imageRef.name",
                "spec.image.filter.tags[]",
            ),
        ),
        _PLAIN,
    ),
    "VSphereMachineTemplate": {"spec.template": _PLAIN},
    "ProxmoxMachineTemplate": {
        "spec.templateID": Editing(takes=r"\d{1,9}", example="9001"),
        "spec.templateSelector.matchTags[]": _PLAIN,
    },
    "KubevirtMachineTemplate": {
        path: _ANYWHERE
        for path in (*MACHINE_FIELDS.instance_type, *MACHINE_FIELDS.pinned_image)
        if path.startswith(_KUBEVIRT)
    },
    "Metal3MachineTemplate": {"spec.image.url": Editing(refused="Its checksum must change with it.")},
}

_KIND_ENDING = re.compile(
    r"(ASO)?(Managed|Virtual)?(Machine(Pool)?(Machine)?|Cluster|ControlPlane)(Template)?$"
)
_BRANDS = {"VSphere": "vSphere", "HCloud": "Hetzner", "DO": "DigitalOcean", "Kubevirt": "KubeVirt"}


def provider_of(kind: str) -> str:
    """VSphereMachineTemplate -> vSphere."""
    prefix = _KIND_ENDING.sub("", kind) or kind
    return _BRANDS.get(prefix, prefix)

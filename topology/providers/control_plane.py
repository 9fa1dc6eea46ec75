"""What a profile says about one kind of control plane."""

from typing import Annotated, Literal

from msgspec import Meta

from topology.providers.profile import Declared, Group, Kind, Name, Path, Test, Text, VersionScheme

Replicas = Literal["machines", "pods", "hosted", "deployments"]
Updates = Literal["replaces", "deletes-first", "in-place", "provider"]
ROLLOUT_PATHS = ("spec.rollout.after", "spec.rolloutAfter")
Suffix = Annotated[str, Meta(pattern=r"^[+-][a-z0-9.]*[a-z.][0-9]+$", max_length=50)]
SpecPath = Annotated[str, Meta(pattern=r"^spec(\.[A-Za-z][A-Za-z0-9_]*)+$")]


class ControlPlaneFields(Declared, frozen=True):
    """Where a kind keeps each fact. The first path that is set wins. The defaults are the contract's."""

    version: tuple[Path, ...] = ("spec.version",)
    observed_version: tuple[Path, ...] = ("status.version",)
    # The reference to the machine template.
    template: tuple[Path, ...] = (
        "spec.machineTemplate.spec.infrastructureRef",
        "spec.machineTemplate.infrastructureRef",
        "spec.infrastructureTemplate",
        "spec.infrastructureRef",
    )
    # All of these are bootstrap settings, besides the sections whose names end in Config or ConfigSpec.
    bootstrap: tuple[SpecPath, ...] = ()
    external_etcd: tuple[Test, ...] = ()
    etcd_endpoints: tuple[Path, ...] = ()
    without_nodes: tuple[Test, ...] = ()
    updates_in_place: tuple[Test, ...] = ()
    deletes_first: tuple[Test, ...] = ()
    air_gapped: tuple[Test, ...] = ()
    minor_gated: tuple[Test, ...] = ()


class ConditionNames(Declared, frozen=True):
    """The condition types and reasons that a kind uses."""

    # On the control plane.
    etcd: tuple[Name, ...] = ()
    checks: tuple[Name, ...] = ()
    up_to_date: tuple[Name, ...] = ()
    activities: tuple[Name, ...] = ()
    waiting_reasons: tuple[Name, ...] = ()
    error_reasons: tuple[Name, ...] = ()
    # On its Machines, each with what a sentence calls the thing that it checks.
    etcd_member: dict[Name, Text] = {}
    components: dict[Name, Text] = {}


class ControlPlaneProfile(Declared, frozen=True):
    kind: Kind
    title: Text
    # What it is made of: its own Machines, Pods, nothing that shows, or the Machines of MachineDeployments.
    replicas: Replicas
    group: Group = "controlplane.cluster.x-k8s.io"
    version_scheme: VersionScheme = "kubernetes"
    # Whether the provider acts only on the minor version. A patch that it reports only echoes the spec.
    minor_only: bool = False
    # An example of what follows the Kubernetes version in the name of a release, such as +k3s1.
    version_suffix: Suffix | None = None
    suffix_required: bool = False
    # Whether a new machine fetches its version at boot, so that one image serves every version.
    downloads_version: bool = False
    # The bootstrap configs of workers that spell and install versions in the same way.
    worker_bootstrap: tuple[Kind, ...] = ()
    workers_join_same_minor: bool = False
    # What lets a new minor version through while `fields.minor_gated` holds.
    gate_opened_by: Text = "Acknowledge it with its provider."
    # `outdated-first` is kubeadm's order: marked, then outdated, keeping the zones balanced.
    scale_down: Literal["outdated-first", "unknown"] = "unknown"
    remediates: bool = False
    # Where it keeps the time that starts a rollout. The installed schema outranks this, once it is read.
    rollout_after: tuple[Path, ...] = ROLLOUT_PATHS
    # The label of a MachineDeployment's Machines that run etcd or an API server.
    member_labels: tuple[Name, ...] = ()
    fields: ControlPlaneFields = ControlPlaneFields()
    conditions: ConditionNames = ConditionNames()

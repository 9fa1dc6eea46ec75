"""What records say about control planes, in the same words whatever their kind."""

import re
from typing import Literal

from topology.providers.control_plane import ROLLOUT_PATHS, ControlPlaneFields, Replicas, Updates
from topology.providers.profile import VersionScheme
from topology.records.base import Condition, Value
from topology.records.settings import Settings


class ControlPlane(Value, frozen=True):
    title: str = ""  # empty for a kind with no profile
    replicas: Replicas = "machines"
    has_nodes: bool = True  # whether its Machines are meant to get Nodes
    # status.externalManagedControlPlane. Without it, Cluster API drains only in clusters with control plane
    # Machines.
    declared_external: bool = False
    updates: Updates = "replaces"
    scale_down: Literal["outdated-first", "unknown"] = "unknown"
    remediates: bool = False
    version_path: str = "spec.version"
    template_paths: tuple[str, ...] = ControlPlaneFields().template  # where its machine template may be named
    etcd: Condition | None = None  # its verdict on etcd as a whole
    checks: tuple[str, ...] = ()  # the types of its other conditions that must be True
    outdated: int = 0  # how many machines it says are outdated, without saying which
    settings: Settings = {}  # the bootstrap settings that it embeds
    rollout_paths: tuple[str, ...] = ROLLOUT_PATHS
    listed_paths: tuple[str, ...] = ()  # of the settings that are read because its profile lists them

    @property
    def known(self) -> bool:
        return bool(self.title)


class Component(Value, frozen=True, array_like=True):
    """A part of the control plane that one of a Machine's conditions checks."""

    condition: str
    title: str
    etcd: bool = False


class Versioning(Value, frozen=True):
    """How a pool's versions are spelt and installed."""

    scheme: VersionScheme = "kubernetes"
    suffix: str = ""  # an example, such as +k3s1
    suffix_required: bool = False
    downloads: bool = False  # a new machine fetches its version at boot
    air_gapped: bool = False  # it would, but is set not to
    joins_same_minor: bool = False  # a worker joins only a control plane of its own minor version
    minor_only: bool = False  # its provider ignores the patch
    gate: str = ""  # set while a new minor version may wait for a person: what they must do

    def lacks_suffix(self, version: str) -> bool:
        stem = re.escape(self.suffix.rstrip("0123456789"))
        return self.suffix_required and re.search(rf"{stem}[0-9]+$", version) is None

    def spelt(self, version: str) -> str:
        return version.removeprefix("v") if self.scheme == "openshift" else version

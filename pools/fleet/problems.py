"""Places each fault in the fleet, says which faults have one cause, and describes several as one."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import replace

from pools.status.health.cause_keys import is_specific
from pools.status.health.faults import OF_A_KIND, FaultFinding, likeness_of
from pools.status.health.findings import AWAITED, Finding, Level
from pools.status.health.machine_faults import MACHINE_FAULTS
from pools.status.health.rules.controllers import controller_finding
from pools.status.summary import ClusterSummary, PoolSummary
from pools.status.wording import counted, listed
from topology.controllers.dependence import stopped
from topology.records import NO_CLUSTER, ClusterKey, Controller, PoolKey, PoolType

_CONTROLLER = "Controller"
_CLUSTER_KINDS = ("Cluster", "Namespace")
# These quote a controller's error. Others may quote a kubelet or a health check, as any dead Node would.
_QUOTE_AN_ERROR = (
    *("provisioning-failed", "machine-failed", "bootstrap-failed", "machine-not-provisioning"),
    *("instance-not-terminating", "creation-failed", "provider-error", "pool-failed", "too-few"),
    *("cluster-infrastructure", "resource-set-failed", "topology-not-reconciled"),
    *("pool-deletion-stuck", "cluster-deletion-stuck"),
)

PlaceKey = tuple[str, str, str, str]
"""A pool's, cluster's or controller's management cluster, namespace, kind and name."""


class Sighting(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One fault as it looks at one time, with its pool, cluster or controller. Stored as JSON."""

    management: str
    namespace: str  # empty for a controller that serves every namespace
    cluster: str = ""
    kind: str  # the pool's, or Cluster, Namespace or Controller
    name: str
    uid: str = ""  # of that pool, cluster or controller. Empty in what release 0.2.0 stored.
    control_plane: bool = False
    likeness: str = field(name="what")  # equal for the same finding, wherever it is
    cause: str  # equal where the findings themselves show one cause
    finding: Finding  # its level is the worst of it and its effects
    effects: tuple[str, ...] = ()

    @property
    def holder(self) -> PoolKey | ClusterKey | None:
        """None for a controller."""
        if self.kind == _CONTROLLER:
            return None
        if self.kind in _CLUSTER_KINDS:
            return ClusterKey(self.namespace, self.cluster)
        return PoolKey(self.namespace, self.kind.lower(), self.name)

    @property
    def place(self) -> PlaceKey:
        return self.management, self.namespace, self.kind, self.name

    @property
    def is_pool(self) -> bool:
        return self.kind not in (_CONTROLLER, *_CLUSTER_KINDS)


class Reach:
    """Faults with one cause, described together."""

    def __init__(self, sightings: Iterable[Sighting]) -> None:
        self.sightings = sorted(sightings, key=place_order)

    @property
    def lead(self) -> Sighting:
        return self.sightings[0]

    @cached_property
    def places(self) -> list[Sighting]:
        """The first fault of each pool, cluster or controller."""
        first: dict[object, Sighting] = {}
        for each in self.sightings:
            first.setdefault(each.place, each)
        return list(first.values())

    @cached_property
    def nouns(self) -> dict[PlaceKey, str]:
        """What each of its places is."""
        return {
            each.place: "pool" if each.is_pool else "cluster" if each.holder else "controller"
            for each in self.places
        }

    @cached_property
    def level(self) -> Level:
        return min((each.finding for each in self.sightings), key=lambda each: each.rank).level

    @cached_property
    def since(self) -> datetime | None:
        return min(filter(None, (each.finding.since for each in self.sightings)), default=None)

    @property
    def pools(self) -> int:
        return sum(each.is_pool for each in self.places)

    @property
    def control_planes(self) -> int:
        return sum(each.control_plane for each in self.places)

    @property
    def clusters(self) -> int:
        held = (each for each in self.places if each.kind != _CONTROLLER)
        return len({(each.management, each.namespace, each.cluster) for each in held})

    @property
    def machines(self) -> int:
        return sum(each.finding.machines for each in self.sightings)

    @property
    def headline(self) -> str:
        """The cause in a few words."""
        finding, others = self.lead.finding, len(self.sightings) - 1
        if others and self.machines and (fault := MACHINE_FAULTS.get(finding.code)):
            return f"{counted(self.machines, 'machine')} {fault.headline}"
        return finding.headline + f", and {others:,} more" * bool(others and finding.uid)

    @cached_property
    def message(self) -> str:
        """The first fault stands for the rest."""
        lead = self.lead
        beside = (
            each.finding for each in self.sightings[1:] if each.finding.machine or each.place == lead.place
        )
        others = [name for each in beside if (name := name_of(each)) and name != name_of(lead.finding)]
        cause = lead.finding.message + f" The same goes for {listed(others)}." * bool(others)
        effects = [f"{each}." for each in lead.effects]
        # An effect such as a lost quorum matters more than its cause.
        return " ".join([*effects, cause] if lead.finding.level == "failed" else [cause, *effects])

    @cached_property
    def extent(self) -> str:
        """Such as "2 control planes and 148 other pools in 40 clusters". Empty if it is in one place."""
        if len(self.places) == 1:
            return ""
        planes, clusters = self.control_planes, counted(self.clusters, "cluster")
        parts = [(planes, "control plane"), (self.pools - planes, "other pool" if planes else "pool")]
        pools = listed([counted(number, noun) for number, noun in parts if number])
        zones = {each.finding.zone for each in self.sightings}
        zone = f", all in zone {self.lead.finding.zone}" if len(zones) == 1 and all(zones) else ""
        return f"{pools} in {clusters}{zone}" if pools else clusters

    @property
    def urgency(self) -> tuple[int, bool, int, float]:
        """Sorts by level, then control planes first, then the widest, then the longest lasting."""
        rank, since = min(each.finding.rank for each in self.sightings), self.since
        return rank, not self.control_planes, -len(self.places), since.timestamp() if since else float("inf")


def name_of(finding: Finding) -> str:
    """Of the machine or other object that one fault is about."""
    return finding.machine or (finding.subject.name if finding.subject else "")


def place_order(each: Sighting) -> tuple[object, ...]:
    """The controller at fault, then control planes, then the worst."""
    first = each.kind != _CONTROLLER, not each.control_plane, each.finding.rank, not each.effects
    return *first, each.management, each.namespace, each.name, each.likeness, name_of(each.finding)


def place_of(management: str, summary: PoolSummary | ClusterSummary) -> PlaceKey:
    if isinstance(summary, PoolSummary):
        return management, summary.namespace, summary.kind, summary.name
    if summary.name == NO_CLUSTER:
        return management, summary.namespace, "Namespace", summary.namespace
    return management, summary.namespace, "Cluster", summary.name


def sightings_of(
    management: str, summary: PoolSummary | ClusterSummary, faults: Iterable[FaultFinding]
) -> list[Sighting]:
    _, _, kind, name = place_of(management, summary)
    cluster = summary.cluster if isinstance(summary, PoolSummary) else summary.name
    place = f"{summary.namespace}/{kind}/{name}"
    return [
        Sighting(
            management=management,
            namespace=summary.namespace,
            cluster=cluster,
            kind=kind,
            name=name,
            uid=summary.uid or place,
            control_plane=isinstance(summary, PoolSummary) and summary.type is PoolType.CONTROL_PLANE,
            likeness=likeness_of(finding),
            cause=_cause(finding, management, f"{place} {summary.uid}"),
            finding=finding,
            effects=effects,
        )
        for finding, effects in faults
    ]


def controller_sightings(management: str, controllers: Sequence[Controller]) -> list[Sighting]:
    return [
        Sighting(
            management=management,
            namespace=each.watch_namespace,
            kind=_CONTROLLER,
            name=each.name,
            uid=each.uid or each.name,
            likeness=likeness_of(finding),
            cause=_cause(finding, management, ""),
            finding=replace(finding, details=()),
        )
        for each in stopped(controllers)
        for finding in [controller_finding(each, "degraded", "What it looks after is not being reconciled.")]
    ]


def _cause(finding: Finding, management: str, place: str) -> str:
    """It names the place, unless the finding is evidence of a cause that other places can share."""
    likeness = likeness_of(finding)
    if finding.code == "cluster-unreachable" and finding.subject:
        return f"{likeness} {management} {finding.subject.namespace}/{finding.subject.name}"
    if finding.cause == AWAITED and (awaited := finding.subject):
        return f"{AWAITED} {management} {awaited.namespace}/{awaited.kind}/{awaited.name}"
    if finding.code in ("controller-down", *OF_A_KIND):
        return f"{likeness} {management}"
    if finding.code in _QUOTE_AN_ERROR and is_specific(finding.cause):
        return likeness
    return f"{likeness} {management} {place}"

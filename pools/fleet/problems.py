"""Turns alarming findings into problems: one for each cause, however many pools it reaches."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from pools.fleet.contents import STALE
from pools.status.health.faults import FAULTS
from pools.status.health.findings import Finding
from pools.status.health.rules.controllers import controller_finding
from pools.status.state.machine_state import DOWN
from pools.status.summary import ClusterSummary, PoolSummary
from pools.status.wording import counted, listed
from topology.controllers.dependence import stopped
from topology.records import NO_CLUSTER, ClusterKey, Controller, PoolKey, PoolType

# A zone is the cause when this many pools have lost machines in it, and they are most of those that lost any.
ZONE_POOLS = 3
_ZONE = "zone"
_CONTROLLER = "Controller"
_OF_A_KIND = ("kind-not-visible", "webhook-failing")
# Beside a root cause in the same pool, these are its effects and not further problems.
_EFFECTS = (
    *("none-ready", "quorum-lost", "too-few", "still-short", "rollout-stalled"),
    *("control-plane-not-ready", "remediation-stopped", "not-remediated"),
)
_ROOTS = (*FAULTS, "creation-failed", "provider-error", "pool-failed", "replacement-loop")


class Sighting(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One cause, as it shows in one pool, cluster or controller. Stored as JSON."""

    management: str
    namespace: str  # empty for a controller that serves every namespace
    cluster: str = ""
    kind: str  # the pool's, or Cluster, Namespace or Controller
    name: str
    control_plane: bool = False
    what: str  # tells it from the other sightings in the same place
    cause: str  # equal for all the sightings of one problem
    finding: Finding  # its level is the worst of it and its effects
    effects: tuple[str, ...] = ()

    @property
    def holder(self) -> PoolKey | ClusterKey | None:
        """None for a controller."""
        if self.kind == _CONTROLLER:
            return None
        if self.kind in ("Cluster", "Namespace"):
            return ClusterKey(self.namespace, self.cluster)
        return PoolKey(self.namespace, self.kind.lower(), self.name)

    @property
    def is_pool(self) -> bool:
        return isinstance(self.holder, PoolKey)

    @property
    def zone(self) -> str:
        """The zone that is taken to be the cause, if one is."""
        return self.finding.zone if self.cause.startswith(f"{_ZONE} ") else ""


class Reach(Struct, frozen=True):
    """The sightings of one problem: the controller at fault, then control planes, then the worst."""

    sightings: tuple[Sighting, ...]

    @property
    def lead(self) -> Sighting:
        return self.sightings[0]

    @property
    def level(self) -> str:
        return min((each.finding for each in self.sightings), key=lambda each: each.rank).level

    @property
    def since(self) -> datetime | None:
        return min(filter(None, (each.finding.since for each in self.sightings)), default=None)

    @property
    def pools(self) -> int:
        return len({(each.management, each.holder) for each in self.sightings if each.is_pool})

    @property
    def control_planes(self) -> int:
        return len({(each.management, each.holder) for each in self.sightings if each.control_plane})

    @property
    def clusters(self) -> int:
        return len(
            {(each.management, each.namespace, each.cluster) for each in self.sightings if each.holder}
        )

    @property
    def headline(self) -> str:
        """The cause in a few words."""
        lead = self.lead
        if len(self.sightings) == 1 or not lead.finding.machines:
            return lead.finding.headline
        if lead.zone:
            return f"Machines are down in zone {lead.zone}"
        fault = FAULTS.get(lead.finding.code)
        machines = counted(sum(each.finding.machines for each in self.sightings), "machine")
        return f"{machines} {fault.headline}" if fault else lead.finding.headline

    @property
    def message(self) -> str:
        """The cause. Where it has reached several places, the first of them stands for the rest."""
        lead = self.lead
        zone = f"Machines are down in zone {lead.zone}. " if lead.zone and len(self.sightings) > 1 else ""
        return zone + lead.finding.message

    @property
    def extent(self) -> str:
        """Such as "2 control planes and 148 other pools in 40 clusters". Empty if it is in one place."""
        if len(self.sightings) == 1:
            return ""
        planes, clusters = self.control_planes, counted(self.clusters, "cluster")
        parts = [(planes, "control plane"), (self.pools - planes, "other pool" if planes else "pool")]
        pools = listed([counted(number, noun) for number, noun in parts if number])
        return f"{pools} in {clusters}" if pools else clusters

    @property
    def urgency(self) -> tuple[int, bool, int, float]:
        """Sorts by level, then control planes first, then the widest, then the longest lasting."""
        rank = min(each.finding.rank for each in self.sightings)
        since = self.since.timestamp() if self.since else float("inf")
        return rank, not self.control_planes, -len(self.sightings), since


def reach_of(sightings: Iterable[Sighting]) -> Reach:
    return Reach(tuple(sorted(sightings, key=place_order)))


def place_order(each: Sighting) -> tuple[object, ...]:
    first = each.holder is not None, not each.control_plane, each.finding.rank
    return *first, each.management, each.namespace, each.name, each.what


def group_by_cause(sightings: Iterable[Sighting]) -> list[Reach]:
    """Worst first."""
    groups = defaultdict(list)
    for each in blame_zones(list(sightings)):
        groups[each.cause].append(each)
    return sorted(map(reach_of, groups.values()), key=lambda each: each.urgency)


def blame_zones(sightings: Sequence[Sighting]) -> list[Sighting]:
    """The same sightings, in order. Those that a zone's outage explains have it as their cause."""
    down = {(each.management, each.holder, each.finding.zone) for each in sightings if is_silent(each)}
    in_all = Counter(management for management, _, _ in down)
    by_zone = Counter((management, zone) for management, _, zone in down if zone)
    out = {key for key, pools in by_zone.items() if pools >= ZONE_POOLS and 2 * pools > in_all[key[0]]}
    return [
        replace(each, cause=f"{_ZONE} {each.finding.zone}")
        if is_silent(each) and (each.management, each.finding.zone) in out
        else each
        for each in sightings
    ]


def is_silent(sighting: Sighting) -> bool:
    """Machines are down, and nothing says why."""
    return sighting.finding.code in DOWN and not sighting.finding.cause


def sightings_of(management: str, summary: PoolSummary | ClusterSummary) -> list[Sighting]:
    if not summary.needs_attention:
        return []
    if isinstance(summary, PoolSummary):
        kind, name, cluster = summary.kind, summary.name, summary.cluster
    elif summary.name == NO_CLUSTER:
        kind, name, cluster = "Namespace", summary.namespace, summary.name
    else:
        kind, name, cluster = "Cluster", summary.name, summary.name
    return [
        Sighting(
            management=management,
            namespace=summary.namespace,
            cluster=cluster,
            kind=kind,
            name=name,
            control_plane=isinstance(summary, PoolSummary) and summary.type is PoolType.CONTROL_PLANE,
            what=what,
            cause=_cause(finding, management, f"{summary.namespace}/{kind}/{name}"),
            finding=finding,
            effects=effects,
        )
        for what, finding, effects in _distinct(summary.findings)
    ]


def controller_sightings(management: str, controllers: Sequence[Controller]) -> list[Sighting]:
    return [
        Sighting(
            management=management,
            namespace=each.watch_namespace,
            kind=_CONTROLLER,
            name=each.name,
            what=_what(finding),
            cause=_cause(finding, management, ""),
            finding=replace(finding, details=()),
        )
        for each in stopped(controllers)
        for finding in [controller_finding(each, "degraded", "What it looks after is not being reconciled.")]
    ]


def _distinct(findings: Sequence[Finding]) -> Iterator[tuple[str, Finding, tuple[str, ...]]]:
    alarming = [each for each in findings if each.alarming and each.code != STALE]
    root = next((each for each in alarming if each.code in _ROOTS and each.level != "unknown"), None)
    flapping = next((each for each in alarming if each.code == "node-flapping"), None)
    alike = defaultdict(list)
    leads: dict[str, Finding] = {}
    for each in alarming:
        lead = root if root and each.code in _EFFECTS else each
        if flapping and lead.code in DOWN and (lead.subject, lead.machines) == (flapping.subject, 1):
            lead = flapping
        leads.setdefault(_what(lead), lead)
        alike[_what(lead)].append(each)
    for what, group in alike.items():
        first = leads[what]
        merged = replace(
            first,
            level=min(group, key=lambda each: each.rank).level,
            machines=sum(each.machines for each in group if _what(each) == what),
            details=(),
        )
        yield what, merged, tuple(each.headline for each in group if each.code != first.code)


def _what(finding: Finding) -> str:
    if finding.code == "controller-down" and finding.subject:
        return f"{finding.code} {finding.subject.namespace}/{finding.subject.name}"
    if finding.code in _OF_A_KIND:
        return f"{finding.code} {finding.headline}"
    # A quote of a word or two, such as "not ready", is too common to show a shared cause.
    return f"says {finding.cause}" if len(finding.cause.split()) > 2 else f"{finding.code} {finding.cause}"


def _cause(finding: Finding, management: str, place: str) -> str:
    what = _what(finding)
    if finding.code == "cluster-unreachable" and finding.subject:
        return f"{what} {management} {finding.subject.namespace}/{finding.subject.name}"
    if finding.code in ("controller-down", *_OF_A_KIND):
        return f"{what} {management}"
    return what if finding.cause or finding.code == "node-not-ready" else f"{what} {management} {place}"

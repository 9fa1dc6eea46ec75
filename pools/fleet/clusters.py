"""Each cluster with its pools, and the one health that they add up to."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from pools.fleet.contents import STALE, Fleet
from pools.fleet.listing import version_order
from pools.fleet.ready_totals import ReadyTotals, ready_totals
from pools.fleet.versions import matches_version
from pools.status.health.findings import AWAITED, Finding, Health
from pools.status.progress.progress import RolloutState
from pools.status.summary import ClusterSummary, PoolSummary
from topology.records import PoolType
from topology.records.versions import plain_version


@dataclass(frozen=True)
class ClusterOverview:
    management: str
    summary: ClusterSummary
    pools: list[PoolSummary]
    live: bool

    @property
    def labels(self) -> dict[str, str]:
        return self.summary.labels

    @cached_property
    def health(self) -> Health:
        """The worst of its pools' health and its own findings. Never healthy if it has no pool."""
        if not self.live:
            return Health.UNKNOWN
        healths = [pool.health for pool in self.pools]
        healths += [Health(finding.level) for finding in self.summary.findings if finding.alarming]
        if self.summary.deleting:
            healths.append(Health.DELETING)
        return min(healths, key=lambda health: health.rank, default=Health.UNKNOWN)

    @cached_property
    def needs_attention(self) -> bool:
        return (
            not self.live or self.summary.needs_attention or any(pool.needs_attention for pool in self.pools)
        )

    @cached_property
    def findings(self) -> list[tuple[PoolSummary | None, Finding]]:
        """Worst first, each with its pool. The cluster's own have none."""
        found: list[tuple[PoolSummary | None, Finding]] = [(None, each) for each in self.summary.findings]
        found += [(pool, each) for pool in self.pools for each in pool.findings if each.code != STALE]
        # What only waits comes after what it may be waiting for.
        found.sort(key=lambda each: (each[1].rank, each[1].cause == AWAITED))
        if self.live:
            return found
        return [
            (None, Finding(STALE, "unknown", "This data is out of date.", headline="Out of date")),
            *found,
        ]

    @cached_property
    def cause(self) -> tuple[str, datetime | None]:
        """Why it is not healthy, in a few words, and since when."""
        for pool, finding in self.findings[:1]:
            if finding.alarming:
                words = finding.headline or finding.message
                return f"{self._short_name(pool)}: {words}" if pool else words, finding.since
        if worst := next((pool for pool in self.pools if pool.health is self.health and pool.reason), None):
            return f"{self._short_name(worst)}: {worst.reason}", None
        return "" if self.pools else "It has no pools", None

    @cached_property
    def machines(self) -> ReadyTotals:
        return ready_totals((pool, self.live) for pool in self.pools)

    @cached_property
    def pool_versions(self) -> list[str]:
        """What its workers run, newest first. Where no machine says, what their pool asks for."""
        workers = (pool for pool in self.pools if pool.type is not PoolType.CONTROL_PLANE)
        found = {
            plain_version(each) for pool in workers for each in pool.versions or [pool.effective_version]
        }
        return sorted(found - {""}, key=lambda each: (version_order(each), each), reverse=True)

    @cached_property
    def providers(self) -> list[str]:
        return sorted({pool.provider for pool in self.pools} - {""})

    @cached_property
    def rolling(self) -> list[PoolSummary]:
        """Its pools with a rollout under way, stalled first."""
        found = (pool for pool in self.pools if pool.progress.under_way)
        return sorted(found, key=lambda pool: pool.progress.state is not RolloutState.STALLED)

    @property
    def paused_pools(self) -> int:
        return sum(pool.paused for pool in self.pools)

    @property
    def frozen_pools(self) -> int:
        return sum(pool.frozen for pool in self.pools)

    @property
    def certificates_expire(self) -> datetime | None:
        """The soonest."""
        return min(filter(None, (pool.certificates_expire for pool in self.pools)), default=None)

    def _short_name(self, pool: PoolSummary) -> str:
        return pool.name.removeprefix(f"{self.summary.name}-")


def overviews_of(fleet: Fleet) -> list[ClusterOverview]:
    """Of the Clusters that exist. Objects that name a missing one have a finding of their own."""
    pools = defaultdict(list)
    for pool in fleet.pools:
        pools[pool.cluster_id].append(pool.summary)
    return [
        ClusterOverview(row.management, row.summary, pools[row.cluster_id], row.live)
        for row in fleet.clusters
        if row.summary.exists
    ]


CLUSTER_FACETS: dict[str, Callable[[ClusterOverview], Iterable[str]]] = {
    "management": lambda each: [each.management],
    "namespace": lambda each: [each.summary.namespace],
    "provider": lambda each: each.providers,
    "region": lambda each: [each.summary.region],
    "version": lambda each: [plain_version(each.summary.version)],
    "health": lambda each: [each.health, "attention"] if each.needs_attention else [each.health],
}

CLUSTER_SORTS: dict[str, Callable[[ClusterOverview], Any]] = {
    "health": lambda each: (not each.needs_attention, each.health.rank),
    "name": lambda each: each.summary.name,
    "machines": lambda each: each.machines.desired,
    "version": lambda each: version_order(each.summary.version),
    "provider": lambda each: (each.providers, each.summary.region),
    "certificates": lambda each: (each.certificates_expire is None, each.certificates_expire),
}


def select_clusters(clusters: list[ClusterOverview], filters: Mapping[str, Any]) -> list[ClusterOverview]:
    """The filters mean what they do for pools. `version` is the control plane's."""
    for name, facet in CLUSTER_FACETS.items():
        wanted = (filters.get(name) or "").strip().lower()
        if wanted and name == "version":
            clusters = [each for each in clusters if matches_version(wanted, each.summary.version)]
        elif wanted:
            clusters = [each for each in clusters if wanted in map(str.lower, facet(each))]
    if words := (filters.get("q") or "").lower().split():
        clusters = [each for each in clusters if all(map(_text_of(each).__contains__, words))]
    return clusters


def order_clusters(clusters: list[ClusterOverview], sort: str) -> list[ClusterOverview]:
    return sorted(clusters, key=CLUSTER_SORTS[sort.removeprefix("-")], reverse=sort.startswith("-"))


def _text_of(cluster: ClusterOverview) -> str:
    summary = cluster.summary
    parts = summary.name, summary.namespace, cluster.management, summary.cluster_class, summary.region
    return " ".join((*parts, summary.version, *cluster.providers)).lower()

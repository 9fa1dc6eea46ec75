"""Picks what an operator should look at first."""

import math
from collections.abc import Iterable

from msgspec import Struct

from pools.fleet.contents import STALE, ClusterRow, PoolRow
from pools.status.health.findings import Finding
from pools.web.links import cluster_url, pool_url
from topology.records import NO_CLUSTER, ClusterKey, PoolKey

# Findings that are shown once in a banner, rather than for each pool.
_IN_A_BANNER = (STALE, "controller-down")


class Alarm(Struct, frozen=True):
    management: str
    holder: PoolKey | ClusterKey
    kind: str
    finding: Finding
    others: int  # further alarming findings of the same pool or cluster
    live: bool = True

    @property
    def name(self) -> str:
        return self.holder.namespace if self.holder.name == NO_CLUSTER else self.holder.name

    @property
    def url(self) -> str:
        if isinstance(self.holder, PoolKey):
            return pool_url(self.management, self.holder)
        return cluster_url(self.management, *self.holder)


def needing_attention(pools: Iterable[PoolRow], clusters: Iterable[ClusterRow]) -> list[Alarm]:
    """One entry for each pool or cluster, worst first. What was wrong when last seen stays listed."""
    rows: list[PoolRow | ClusterRow] = [*pools, *clusters]
    alarms = []
    for row in rows:
        found = [
            finding
            for finding in row.summary.findings
            if finding.alarming and finding.code not in _IN_A_BANNER
        ]
        if not found:
            continue
        if isinstance(row, PoolRow):
            alarms.append(
                Alarm(row.management, row.summary.key, row.summary.kind, found[0], len(found) - 1, row.live)
            )
        else:
            key = row.summary.key
            kind = "Namespace" if key.name == NO_CLUSTER else "Cluster"
            alarms.append(Alarm(row.management, key, kind, found[0], len(found) - 1, row.live))
    return sorted(alarms, key=_urgency)


def _urgency(alarm: Alarm) -> tuple[int, bool, int, float]:
    """Within a level: pools before clusters, then the most problems, then the longest lasting."""
    since = alarm.finding.since
    is_cluster = isinstance(alarm.holder, ClusterKey)
    return alarm.finding.rank, is_cluster, -alarm.others, since.timestamp() if since else math.inf

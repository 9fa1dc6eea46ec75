"""A Cluster's page."""

import math
from typing import Any, NamedTuple
from urllib.parse import urlencode

from pools.fleet.clusters import ClusterOverview
from pools.fleet.contents import STALE
from pools.status.health.findings import Finding, Health
from pools.status.state.conditions import complaint_of
from pools.status.summary import ClusterSummary, PoolSummary
from pools.web.gone import says_when_gone
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Input, Section
from pools.web.pages.action_buttons import cluster_buttons
from pools.web.pages.activity.activity import waiting_in
from pools.web.pages.fleet.graph import draw
from pools.web.pages.fleet.graph_status import VertexStatuses
from pools.web.pages.problems.next_steps import with_next_steps
from pools.web.visit import Visit
from topology.graph.joined import ClusterRecords
from topology.graph.tree import cluster_tree
from topology.mirror.reader import ClusterData
from topology.mirror.topics import holder_topic, topics_within
from topology.records import NO_CLUSTER, AppliedResource, ClusterKey, ResourceSet

MOST_ALARMS = 6
# Findings that are shown once in a banner, rather than for each pool.
_IN_A_BANNER = (STALE, "controller-down")


class Alarm(NamedTuple):
    pool: PoolSummary
    finding: Finding
    others: int  # the pool's further alarming findings


@live_page(Audience.ROLES)
@says_when_gone("cluster")
def page(visit: Visit, management: str, namespace: str, name: str) -> Declared:
    found = visit.view.cluster(management, ClusterKey(namespace, name))
    topics = {holder_topic(management, each.key) for each in found.records.pools}
    topics.add(holder_topic(management, found.records.key))
    held = Input(topics, (found.revision, [pool.revision for pool in found.pools]))
    states = inputs.states_input([found.status])
    waiting = waiting_in(visit.view, management, found.records.key)
    proposed = Input(topics_within("actions", management, namespace), [each.pk for each in waiting])

    def context() -> dict[str, Any]:
        return _context(visit, management, found) | {"waiting": waiting}

    return [Section("cluster/page.html", [states, held, proposed], context)]


def _context(
    visit: Visit, management: str, found: ClusterData[PoolSummary, ClusterSummary]
) -> dict[str, Any]:
    view, records, live = visit.view, found.records, found.status.state == "live"
    members = [(pool, view.rows(pool)) for pool in found.pools]
    tree = cluster_tree(records, (pool.records for pool in found.pools))
    # A ClusterResourceSet's error can be about any cluster in it.
    sees_namespace = view.can_see(management, records.key.namespace)
    return {
        "management": management,
        "status": found.status,
        "summary": found.summary,
        "records": records,
        "cluster": records.cluster,
        "key": records.key,
        "title": "Objects of no cluster" if records.key.name == NO_CLUSTER else records.key.name,
        "health": _health(management, found),
        "actions": cluster_buttons(view, management, records),
        "findings": with_next_steps(view, management, records.key, found.summary.findings),
        "alarms": _alarms([pool.summary for pool in found.pools])[:MOST_ALARMS],
        "pools": found.pools,
        "csv_query": urlencode(
            {
                "format": "csv",
                "management": management,
                "namespace": records.key.namespace,
                "cluster": records.key.name,
            }
        ),
        "graph": draw(
            visit,
            management,
            tree,
            VertexStatuses(members, found.summary.findings, live=live),
            most_quiet=1,
        ),
        "topology_condition": records.cluster and records.cluster.condition("TopologyReconciled"),
        "resource_sets": [
            (each, _resources(each, records), complaint_of(each) if sees_namespace else None)
            for each in records.resource_sets
        ],
    }


def _alarms(pools: list[PoolSummary]) -> list[Alarm]:
    """One for each pool that needs attention: the worst first, then the most findings, then the oldest."""
    alarms = []
    for pool in pools:
        if found := [each for each in pool.findings if each.alarming and each.code not in _IN_A_BANNER]:
            alarms.append(Alarm(pool, found[0], len(found) - 1))

    def urgency(alarm: Alarm) -> tuple[int, int, float]:
        since = alarm.finding.since
        return alarm.finding.rank, -alarm.others, since.timestamp() if since else math.inf

    return sorted(alarms, key=urgency)


def _health(management: str, found: ClusterData[PoolSummary, ClusterSummary]) -> Health:
    pools = [pool.summary for pool in found.pools]
    health = ClusterOverview(management, found.summary, pools, found.status.state == "live").health
    # The pools are read just after the cluster, so one can be missing for a moment.
    missing = len(found.pools) < len(found.records.pools)
    return Health.UNKNOWN if missing and health.rank > Health.UNKNOWN.rank else health


def _resources(
    resource_set: ResourceSet, records: ClusterRecords
) -> list[tuple[str, str, AppliedResource | None]]:
    results = records.binding.resources if records.binding else ()
    by_name = {(each.kind, each.name): each for each in results if each.resource_set == resource_set.name}
    return [(kind, name, by_name.get((kind, name))) for kind, name in resource_set.resources]

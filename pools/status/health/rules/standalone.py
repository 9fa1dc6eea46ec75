"""Findings about standalone Machines as a group: an external etcd, or one whose size nothing gives."""

from collections.abc import Iterator

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.state.quoting import named
from pools.status.state.reachability import is_starting
from pools.status.state.standalone import etcd_members, is_size_unknown
from topology.records import keys

_NO_QUORUM = "etcd has probably lost its quorum."
_BRING_BACK = (
    "Bring a member back, or restore etcd from a snapshot. Delete none: that can make the loss permanent."
)


def external_etcd(facts: Facts) -> Iterator[Finding]:
    records, pool, members = facts.records, facts.pool, etcd_members(facts.records)
    cluster, owner = records.cluster, records.owner
    unlisted = any(each.unseen_kind == "Machine" for each in records.unseen)
    forming = is_starting(cluster) and owner is None
    if not members or unlisted or forming or pool.deleting or (cluster and cluster.deleting):
        return
    # Members have no Nodes, so they can still be counted when the loss has taken the API server with it.
    running = facts.total - sum(each.state.ready is False for each in facts.exceptions)
    if running <= members // 2:
        yield from _quorum_lost(facts, running, members)
    elif owner and owner.healthy_members is not None and owner.healthy_members < min(running, members):
        yield from _unhealthy(facts, owner.healthy_members, members)


def _quorum_lost(facts: Facts, running: int, members: int) -> Iterator[Finding]:
    start = facts.clock.began("quorum-lost")
    # A Machine that is leaving or starting may be routine work, and a move deletes a paused cluster's.
    lost = facts.total - sum(each.state.problem for each in facts.unready) <= members // 2
    if (lost and not facts.halted) or facts.clock.lasted(start.waits_from, facts.limits.settle):
        yield Finding(
            "quorum-lost",
            "failed",
            f"{members - running} of {members} members are down or gone, so {_NO_QUORUM}",
            start.since,
            facts.pool.ref,
            _BRING_BACK,
            headline="etcd quorum lost",
        )


def _unhealthy(facts: Facts, healthy: int, members: int) -> Iterator[Finding]:
    start, lost = facts.clock.began("etcd-unhealthy"), healthy <= members // 2
    found = f"{named(facts.pool)} finds {healthy} of its {members} members healthy"
    if facts.overdue(start.waits_from, facts.limits.settle):
        yield Finding(
            "etcd-unhealthy",
            "failed" if lost else "degraded",
            f"{found}, so {_NO_QUORUM}" if lost else f"{found}, though more of its machines run.",
            start.since,
            facts.pool.ref,
            _BRING_BACK if lost else "Look at etcd on its machines. Its controller's log names the member.",
            headline="etcd quorum lost" if lost else "An etcd member is not healthy",
        )


def size_unknown(facts: Facts) -> Iterator[Finding]:
    pool = facts.pool
    if not is_size_unknown(facts.records):
        return
    if pool.kind == keys.NO_OWNER_KIND:
        cause, step = "These machines have no owner", "Check the members with etcdctl."
    elif facts.records.owner:
        cause, step = f"{named(pool)} gives no replicas", "Check their number with the tool that made them."
    else:
        cause = f"The dashboard cannot read {named(pool)}"
        step = f"Let its account list and watch {pool.kind} objects."
    message = f"{cause}, so a machine that is missing altogether may not show here."
    yield Finding("size-unknown", "notice", message, None, pool.ref, step, headline="Its size is not known")

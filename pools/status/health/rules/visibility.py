"""Findings about missing data. A pool is never shown as healthy when its health is unknown."""

from collections.abc import Iterator, Sequence

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding, with_parts
from pools.status.state.controllers import REPAIR_WEBHOOK
from pools.status.state.quoting import bounded, named, one_line
from pools.status.state.readiness import last_seen
from pools.status.wording import counted, listed, moment
from topology.records import CertificateEnd, PoolType, Unreadable, Unseen

_UNSEEN = {
    "syncing": ("The dashboard is still loading {}.", "Wait a moment."),
    "forbidden": (
        "The dashboard is not allowed to list {}.",
        "Let its account get, list and watch that kind. capi-dashboard doctor says what is missing.",
    ),
    "not installed": (
        "The management cluster does not serve {}.",
        "Install the provider of that kind, or correct the reference to it.",
    ),
    "error": (
        "The dashboard fails to list {}.",
        "Check that the kind's provider and its webhook are running.",
    ),
}


def cluster_unreachable(facts: Facts) -> Iterator[Finding]:
    cluster = facts.records.cluster
    if facts.lost and cluster:
        faults = [each for each in last_seen(facts.records, facts.lost, facts.clock) if each.state.problem]
        names = listed([each.name for each in faults])
        earlier = f" When last seen, {names} had a fault." if faults else ""
        end = facts.records.related.certificate_end
        expired = _expiry(end) if end and facts.clock.passed(end.time) else ""
        yield Finding(
            "cluster-unreachable",
            "unknown",
            f"Cluster API cannot reach the cluster {cluster.name}, so nothing is known about its Nodes."
            + expired
            + earlier,
            facts.lost.since,
            cluster.ref,
            "Renew the control plane's certificates. Its own page says how."
            if expired
            else "Check its API server and load balancer, and the network path from the management cluster.",
            bounded(f"{each.name}: {each.state.cause}" for each in faults),
            "Cluster unreachable",
        )


def _expiry(end: CertificateEnd) -> str:
    return f" The likely cause: the certificates of its machine {end.machine} expired on {moment(end.time)}."


def unreadable(objects: Sequence[Unreadable]) -> Iterator[Finding]:
    if objects:
        yield with_parts(_unreadable, {each.uid or named(each): each for each in objects})


def _unreadable(objects: list[Unreadable]) -> Finding:
    first, more = objects[0], len(objects) - 1
    others = f" Nor can {counted(more, 'more object')}." if more else ""
    return Finding(
        "unreadable-object",
        "unknown",
        f"{named(first)} cannot be read: {first.reason}.{others}",
        None,
        first.ref,
        "Look at its YAML, and correct the field.",
        bounded(f"{named(each)}: {each.reason}" for each in objects) if more else (),
        f"{counted(len(objects), 'object')} unreadable",
    )


def unreadable_objects(facts: Facts) -> Iterator[Finding]:
    return unreadable(facts.records.unreadable)


def unseen(kind: Unseen, matters: bool) -> Finding:
    if kind.webhook:
        return Finding(
            "webhook-failing",
            "unknown" if matters else "notice",
            f"{one_line(kind.message).rstrip('.')}. What is shown of them may be out of date.",
            None,
            None,
            REPAIR_WEBHOOK,
            headline=f"The {kind.unseen_kind} webhook fails",
        )
    sentence, next_step = _UNSEEN[kind.reason]
    return Finding(
        "kind-not-visible",
        "unknown" if matters else "notice",
        sentence.format(f"{kind.unseen_kind} objects"),
        None,
        None,
        next_step,
        (one_line(kind.message),) if kind.message else (),
        f"Cannot see {kind.unseen_kind} objects",
    )


def unseen_kinds(facts: Facts) -> Iterator[Finding]:
    for kind in {each.unseen_kind: each for each in facts.records.unseen}.values():
        if kind.unseen_kind != "MachineHealthCheck":
            # A missing template does not affect the health of the machines made from it.
            yield unseen(kind, matters=not kind.unseen_kind.endswith("Template"))
        elif kind.reason in ("forbidden", "error"):
            yield unseen(kind, matters=False)


def nodes_not_visible(facts: Facts) -> Iterator[Finding]:
    workload = facts.records.workload
    wanted = facts.pool.type is PoolType.MACHINE_POOL and not facts.counted and not facts.lost
    if wanted and workload and workload.state == "unreachable":
        yield Finding(
            "nodes-not-visible",
            "notice",
            f"The dashboard cannot read the Nodes of {workload.name}: {one_line(workload.message)}. "
            "A dead Node would not show here.",
            workload.meta.created,
            facts.records.cluster.ref if facts.records.cluster else None,
            "Run capi-dashboard doctor, which checks the connection and its permissions.",
            headline="Cannot read its Nodes",
        )

"""A pool that has reached its maximum, and what the cluster autoscaler reports of it."""

from collections.abc import Iterator

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.state.quoting import says
from pools.status.state.replica_owners import replica_owners


def at_maximum(facts: Facts) -> Iterator[Finding]:
    pool, infra = facts.pool, facts.records.infra_pool
    if pool.deleting or not pool.desired or not (pool.autoscaler or (infra and infra.bounds)):
        return
    bounds = next(filter(None, (each.bounds for each in replica_owners(facts.records))), None)
    if bounds is None or bounds.max is None or bounds.min == bounds.max:  # Equal bounds pin it on purpose.
        return
    # The autoscaler's bounds may be wider than those that its cloud group enforces.
    limited = infra and infra.bounds and infra.profile and not infra.profile.fields.cloud_autoscales
    if pool.desired == bounds.max or (
        limited and infra and infra.bounds and pool.desired == infra.bounds.max
    ):
        yield Finding(
            "at-maximum",
            "notice",
            f"The pool is at its maximum of {pool.desired:,}, so autoscaling can add no machine.",
            None,
            pool.ref,
            "If Pods are waiting for room, raise the maximum.",
            headline="At its maximum",
        )


def autoscaler_report(facts: Facts) -> Iterator[Finding]:
    report = facts.records.autoscaler_report
    if report is None or facts.pool.deleting:
        return
    since, subject = report.since, facts.pool.ref
    if report.state == "backoff":
        error = says("It", report.message) if report.message else "It gives no error."
        yield Finding(
            "autoscaler-backoff",
            "notice",
            f"The cluster autoscaler failed to add a machine, and waits before it tries again. {error}",
            since,
            subject,
            "Put right what kept the machine from coming, such as a quota.",
            headline="Autoscaler is backing off",
        )
    elif report.state in ("unhealthy", "halted"):
        whose = "this pool's" if report.state == "unhealthy" else "its cluster's"
        yield Finding(
            "autoscaler-halted",
            "notice",
            f"The cluster autoscaler adds no machine, because too many of {whose} Nodes are not ready.",
            since,
            subject,
            "Repair or replace those Nodes.",
            headline="Autoscaler has halted",
        )
    elif report.state == "stale":
        yield Finding(
            "autoscaler-silent",
            "notice",
            "The cluster autoscaler has stopped updating its status, so it may not be running.",
            since,
            subject,
            "Look at its Pod and its log.",
            headline="Autoscaler is silent",
        )

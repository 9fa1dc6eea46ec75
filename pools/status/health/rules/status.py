"""Findings from what controllers report about the pool itself, or fail to report."""

from collections.abc import Iterator

from pools.status.clock import Clock
from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.state.conditions import complaint_of, error_of, is_error, is_quiet, words_of
from pools.status.state.etcd import unlocated_etcd_fault
from pools.status.state.quoting import capital, gist, named, says
from pools.status.state.reachability import is_starting
from pools.status.state.thresholds import earliest, latest
from topology.records import Condition


def reported_failures(facts: Facts) -> Iterator[Finding]:
    infra = facts.records.infra_pool
    # The pool copies its provider's failure, so one of the two is enough.
    source = infra if infra and infra.failure else facts.pool
    if source.failure:
        error = error_of(source)
        yield Finding(
            "pool-failed",
            "failed",
            f"{says(named(source), source.failure)} It has marked this failure as final.",
            error.since if error else None,
            source.ref,
            "Fix what it reports. If the failure stays, create a new pool and delete this one.",
            headline=capital(gist(source.failure)),
        )


def bootstrap_error(facts: Facts) -> Iterator[Finding]:
    config = facts.records.related.bootstrap_config(facts.pool.template.bootstrap)
    condition = error_of(config) or facts.pool.condition("BootstrapConfigReady")
    if condition and is_error(condition):
        yield Finding(
            "bootstrap-failed",
            "degraded",
            f"{says('The bootstrap provider', words_of(condition))} New instances cannot join.",
            condition.since,
            facts.pool.template.bootstrap,
            "Read the conditions of the bootstrap config, and check that the Secrets it names exist.",
            headline="Bootstrap data is failing",
        )


def is_serving(facts: Facts) -> bool:
    """Whether a control plane reports itself as available."""
    condition = facts.pool.condition("Available") or facts.pool.condition("Ready")
    return condition.status == "True" if condition else facts.pool.provisioned


def control_plane_not_ready(facts: Facts) -> Iterator[Finding]:
    pool = facts.pool
    if pool.control is None or pool.deleting or pool.failure:
        return
    starting, lasting, unsure = is_starting(facts.records.cluster), True, False
    if facts.hosted:
        error = error_of(pool)
        complaint = error or complaint_of(pool)
        since = complaint.since if complaint else None
        if not error:
            if is_serving(facts):
                return
            start = facts.clock.began("control-plane-not-ready", reported=since, not_before=pool.meta.created)
            since = start.since
            # A cloud takes a long time to upgrade its own control plane.
            if not facts.overdue(start.waits_from, facts.limits.rollout):
                return
    else:
        checks = filter(None, (pool.control.etcd, *map(pool.condition, (*pool.control.checks, "Available"))))
        loud = [each for each in checks if not is_quiet(each, pool)]
        complaint = min(loud, key=lambda each: each.status != "False", default=None)
        if facts.lost:
            facts.clock.cannot_tell("control-plane-not-ready")
            return
        if complaint is None or starting or not facts.total or _machines_explain(facts, complaint):
            return
        # The check may have failed since long before, while a machine explained it.
        start = facts.clock.began("control-plane-not-ready", reported=complaint.since)
        since, unsure = start.since, complaint.status != "False"
        lasting = facts.clock.lasted(start.waits_from, facts.limits.settle)
    cause = says(named(pool), words_of(complaint)) if complaint else f"{named(pool)} gives no reason."
    state = "has not come up" if starting else "cannot be checked" if unsure else "is not fully working"
    of_etcd = complaint is not None and complaint == pool.control.etcd and not unsure
    yield Finding(
        "control-plane-not-ready",
        "notice" if not lasting else "unknown" if unsure else "degraded",
        f"{cause} Its etcd is not healthy." if of_etcd else f"{cause} The control plane {state}.",
        since,
        pool.ref,
        "Read its conditions and Events, and the control plane provider's log.",
        headline="etcd is not healthy" if of_etcd else "Control plane not ready",
    )


def _machines_explain(facts: Facts, complaint: Condition) -> bool:
    """Checks flicker while machines are created and deleted, and an unhealthy machine has its own finding."""
    if not facts.unready:
        return False
    if facts.troubled or not unlocated_etcd_fault(facts.records):
        return True
    names = {member.name for member in facts.unready}
    changing = (
        each.meta.deleted or each.meta.created for each in facts.records.machines if each.name in names
    )
    began = earliest(*changing)
    return began is None or not Clock(began).lasted(complaint.since, facts.limits.settle)


def not_reconciled(facts: Facts) -> Iterator[Finding]:
    if facts.halted or facts.pool.deleting:
        return
    for record in (facts.pool, facts.records.infra_pool):
        if record is None:
            continue
        seen, latest_generation = record.observed_generation, record.meta.generation
        # Many providers never report a generation. Cluster API's own controllers always do.
        never = seen is None and record.ref.group == "cluster.x-k8s.io" and not record.conditions
        if never or (seen is not None and seen < latest_generation):
            written = latest(record.written, record.meta.created)
            start = facts.clock.began("not-reconciled", record.ref, not_before=written, detail=seen)
            if facts.clock.lasted(start.waits_from, facts.limits.settle):
                yield Finding(
                    "not-reconciled",
                    "degraded",
                    f"The controller of {named(record)} has not observed its latest change, "
                    "so its status may be out of date.",
                    start.since,
                    record.ref,
                    "Check that the controller is running, and read its log for errors about this object.",
                    (f"Latest generation: {latest_generation}", f"Seen by the controller: {seen or 'none'}"),
                    "Controller is behind",
                )

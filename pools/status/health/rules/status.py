"""Findings from what controllers report about the pool itself, or fail to report."""

from collections.abc import Iterator

from msgspec.structs import replace

from pools.status.clock import Clock
from pools.status.health.cause_keys import about_link
from pools.status.health.facts import Facts
from pools.status.health.findings import Finding, Level
from pools.status.state.conditions import complaint_of, error_of, is_error, is_quiet, words_of
from pools.status.state.etcd import unlocated_etcd_fault
from pools.status.state.links import copied_from, is_serving, only_waits, unready_link
from pools.status.state.quoting import capital, gist, named, says
from pools.status.state.reachability import is_starting
from pools.status.state.thresholds import earliest, latest
from topology.records import Condition


def reported_failures(facts: Facts) -> Iterator[Finding]:
    pool, infra = facts.pool, facts.records.infra_pool
    # The pool copies its provider's failure, so one of the two is enough.
    source = infra if infra and infra.failure else pool
    if not source.failure:
        return
    said = says(named(source), source.failure)
    if source is pool and infra and copied_from(pool) == infra.kind:
        yield Finding(
            "failure-outlived",
            "notice",
            f"{said} {named(infra)} no longer reports that, and Cluster API never clears its copy.",
            None,
            pool.ref,
            "Nothing. The pool's phase may go on saying Failed.",
            headline="An old failure",
        )
        return
    profile = facts.records.profile
    final = bool(
        infra and infra.failure and profile and not (profile.clears_failures or infra.is_true("Ready"))
    )
    works = not facts.lost if facts.hosted else facts.presumed_ready != 0 or not pool.desired
    dated = error_of(source) or next((each for each in source.conditions if _is_unready(each)), None)
    yield Finding(
        "pool-failed",
        "failed" if final or not works else "degraded",
        f"{said} It has marked this failure as final." if final else said,
        dated.since if dated else None,
        source.ref,
        "Fix what it reports. If the failure stays, create a new pool and delete this one."
        if final
        else "Fix what it reports, in the way that it says if it names one. Check that the failure clears.",
        headline=capital(gist(source.failure)),
    )


def _is_unready(condition: Condition) -> bool:
    return condition.type in ("Ready", "Available") and condition.status == "False"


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


def control_plane_not_ready(facts: Facts) -> Iterator[Finding]:
    pool = facts.pool
    if pool.control is None or pool.deleting or pool.failure:
        return
    starting, lasting, unsure = is_starting(facts.records.cluster), True, False
    link = unready_link(facts.records)
    # Machines that run no kubelet look ready as soon as they have an instance, and so say nothing of this.
    unjudged = not facts.records.expects_nodes and facts.total and not facts.unready
    if facts.hosted or (unjudged and (starting or not pool.condition("Available"))):
        error = error_of(pool)
        complaint = error or complaint_of(pool)
        since = complaint.since if complaint else None
        if not error:
            if is_serving(pool):
                return
            start = facts.clock.began("control-plane-not-ready", reported=since, not_before=pool.meta.created)
            since = start.since
            # A cloud takes a long time to upgrade its own control plane.
            lasting = facts.overdue(start.waits_from, facts.limits.rollout)
        if link and (link.broken or (not error and only_waits(complaint))):
            level: Level = "degraded" if lasting else "notice"
            found = Finding("control-plane-not-ready", level, link.sentence, since)
            yield about_link(replace(found, headline=f"Waiting for {link.quote}"), link)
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

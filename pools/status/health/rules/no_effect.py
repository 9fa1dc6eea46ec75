"""Findings about changes that someone made, and that do not do what they seem to."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding, with_parts
from pools.status.state.behaviour import behaviour_of
from pools.status.state.conditions import error_of, words_of
from pools.status.state.controllers import is_down
from pools.status.state.members import Member
from pools.status.state.pauses import Work, pause_stopping, paused_sets
from pools.status.state.quoting import bounded, named, says
from pools.status.state.reachability import is_starting
from pools.status.state.target import pending_version
from pools.status.state.thresholds import earliest, latest
from pools.status.state.topology_waits import is_failing, unreconciled
from pools.status.wording import counted, listed, moment
from topology.records import Machine, keys

NOT_HANDED_OVER = ("RemediationTemplateNotFound", "RemediationRequestCreationFailed")


class _Request(NamedTuple):
    """One that should have ended its machine by now."""

    machine: Machine
    since: datetime | None
    why: str  # a sentence
    excused: bool  # it waits for something that is deliberate, routine, or reported already


# By annotation: the code, what the request is called, and the next step.
REQUESTS = {
    keys.MARK: (
        "mark-without-effect",
        "mark for deletion",
        "Read the provider controller's log. To be rid of the machine now, replace it.",
    ),
    keys.REMEDIATE: (
        "remediation-without-effect",
        "request for remediation",
        "Replace the machine yourself. If it should stay, remove its remediate-machine annotation.",
    ),
}


def unanswered_requests(facts: Facts) -> Iterator[Finding]:
    for key, requests in ((keys.MARK, overdue_marks(facts)), (keys.REMEDIATE, _overdue_remediations(facts))):
        for excused in (False, True):
            if alike := {each.machine.uid: each for each in requests if each.excused == excused}:
                yield with_parts(partial(_unanswered, key), alike)


def _unanswered(key: str, requests: list[_Request]) -> Finding:
    (code, what, next_step), first = REQUESTS[key], requests[0]
    since = earliest(*(each.since for each in requests))
    names = listed([each.machine.name for each in requests])
    span = f" since {moment(since)}" if since else ""
    return Finding(
        code,
        "notice" if first.excused else "degraded",
        f"The {what} of {names} has had no effect{span}. {first.why}",
        since,
        first.machine.ref,
        next_step,
        bounded(f"{each.machine.name}: {each.why}" for each in requests) if requests[1:] else (),
        f"A {what} has had no effect",
        machines=len(requests),
    )


def overdue_marks(facts: Facts) -> list[_Request]:
    """Only where a mark deletes at once. One that sets the order of a scale-down may wait for ever."""
    if not facts.members.inputs.marks_delete:
        return []
    why = "This provider should delete a marked machine at once."
    if error := error_of(facts.records.infra_pool):
        why = f"{why} {says('It', words_of(error))}"
    return _overdue(facts, keys.MARK, [(each, why) for each in facts.members.notable if each.marked])


def _overdue_remediations(facts: Facts) -> list[_Request]:
    asked = [
        (each, why)
        for each in facts.members.notable
        if each.machine and keys.REMEDIATE in each.machine.meta.annotations
        if (why := _why_not_remediated(each.machine, facts))
    ]
    return _overdue(facts, keys.REMEDIATE, asked)


def _why_not_remediated(machine: Machine, facts: Facts) -> str:
    """Empty if it was handed to another controller, or if `not-remediated` says that nothing will act."""
    records, exempt = facts.records, keys.SKIP_REMEDIATION in machine.meta.annotations
    checks = [each for each in records.health_checks if each.selects(machine)]
    flagged = machine.is_false("HealthCheckSucceeded")
    if flagged and (exempt or behaviour_of(records).ignores_remediation):
        return ""
    if handed := machine.condition("ExternallyRemediated"):
        return says("Cluster API", words_of(handed)) if handed.reason in NOT_HANDED_OVER else ""
    if exempt:
        return "The skip-remediation annotation overrides it."
    if (owner := machine.condition("OwnerRemediated")) and owner.status == "False":
        return says("Its owner", words_of(owner))
    if not (checks or flagged or any(each.unseen_kind == "MachineHealthCheck" for each in records.unseen)):
        return "No MachineHealthCheck selects the machine, and nothing else reads the request."
    if held := next((each for each in checks if each.pause_annotated or each.short_circuited), None):
        return f"{named(held)} {'is paused' if held.pause_annotated else 'has stopped replacing machines'}."
    return "Its owner has not acted on it." if flagged else "No health check has flagged the machine."


def _overdue(facts: Facts, key: str, asked: list[tuple[Member, str]]) -> list[_Request]:
    if not asked or facts.pool.deleting:
        return []
    found, of_the_pool = [], _held_up(facts, Work.REPLACE) or _others_first(facts)
    for member, why in asked:
        machine, infra = member.machine, member.infra
        if machine is None or machine.deleting or (infra and infra.deleting):
            continue
        excuse = "The machine is paused." if member.paused else of_the_pool
        written = earliest(*(each.meta.annotated.get(key) for each in (machine, infra) if each))
        # The wait starts again when an excuse ends. An undated request waits from our first sight of it.
        start = facts.clock.began(
            REQUESTS[key][0],
            machine.ref,
            reported=written,
            not_before=written or facts.clock.now,
            detail=bool(excuse),
        )
        if facts.clock.lasted(start.waits_from, facts.limits.settle):
            found.append(_Request(machine, written or start.since, excuse or why, bool(excuse)))
    return found


def _held_up(facts: Facts, work: Work) -> str:
    records = facts.records
    if pause := pause_stopping(records, work):
        return pause.sentence
    if held := paused_sets(records):
        return f"{named(held[0])} is paused."
    if records.stopped_controllers:
        return is_down(records.stopped_controllers[0])
    return "Cluster API cannot reach the workload cluster." if facts.lost else ""


def _others_first(facts: Facts) -> str:
    """Controllers replace only so many machines at a time."""
    moving = (
        each for each in facts.exceptions if each.state.state in ("deleting", "provisioning", "joining")
    )
    busy = any(not each.state.problem for each in moving)
    return "It may be waiting for machines that are coming or going." if busy else ""


def rollout_not_started(facts: Facts) -> Iterator[Finding]:
    """A time to roll out after has passed, and no machine or MachineSet has come or gone since."""
    records, pool, clock = facts.records, facts.pool, facts.clock
    after = latest(pool.rollout_after, records.entry.rollout_after if records.entry else None)
    if not (after and records.machines and pool.desired) or pool.deleting or not clock.passed(after):
        return
    made = latest(*(each.meta.created for each in (*records.machines, *records.machine_sets)))
    if made is None or made >= after or any(each.deleting for each in facts.members.notable_machines):
        return
    first_statuses = (earliest(*(one.since for one in each.conditions)) for each in records.machines)
    if any(each and each >= after for each in first_statuses):
        return
    if _held_up(facts, Work.ROLLOUT) or _others_first(facts) or pending_version(records):
        return
    # The time may have been in the past when it was written.
    written = latest(*(each.time for each in pool.writers if "rollout_after" in each.fields))
    start = clock.began("rollout-not-started", reported=after, not_before=written, detail=after)
    # A controller may notice a scheduled time only at its next resync, which comes every ten minutes.
    if clock.lasted(start.waits_from, facts.limits.scaling):
        error = error_of(pool)
        yield Finding(
            "rollout-not-started",
            "degraded",
            f"A rollout was due on {moment(after)}, and the request has had no effect: no machine is being "
            f"replaced. {says(named(pool), words_of(error)) if error else ''}".strip(),
            start.since or after,
            pool.ref,
            "Read the pool's conditions and its controller's log.",
            headline="A rollout has not started",
        )


def resize_not_applied(facts: Facts) -> Iterator[Finding]:
    """The pool matches its own spec, so nothing else shows that its topology asks for another size."""
    records, pool, entry, cluster = facts.records, facts.pool, facts.records.entry, facts.records.cluster
    if not (entry and cluster) or entry.replicas in (None, pool.desired) or pool.desired is None:
        return
    if pool.deleting or cluster.deleting or facts.pauses or records.stopped_controllers:
        return
    if pool.autoscaler or pool.replicas_managed_by is not None:  # That is `replicas-conflict`.
        return
    # An upgrade holds back other changes, and an error in the topology is the Cluster's own finding.
    condition = unreconciled(cluster)
    if pending_version(records) or is_starting(cluster) or (condition and is_failing(condition)):
        return
    written = latest(*(each.time for each in cluster.writers)) or facts.clock.now
    start = facts.clock.began(
        "resize-without-effect", not_before=written, detail=(entry.replicas, pool.desired)
    )
    if facts.clock.lasted(start.waits_from, facts.limits.scaling):
        yield Finding(
            "resize-without-effect",
            "degraded",
            f"The topology of {named(cluster)} sets {entry.replicas} replicas, and that has had no effect: "
            f"the pool still wants {pool.desired}.",
            start.since,
            cluster.ref,
            "Check that Cluster API has ClusterTopology turned on, and read its log for this Cluster.",
            headline="A change of size has had no effect",
        )


def false_marks(facts: Facts) -> Iterator[Finding]:
    machines = [each for each in facts.members.notable_machines if each.false_marks and not each.deleting]
    if machines:
        first, more = machines[0], len(machines) - 1
        others = f" The same goes for {counted(more, 'more machine')}." if more else ""
        yield Finding(
            "false-mark",
            "notice",
            f"Machine {first.name} has the {first.false_marks[0]}, which looks like a mark for deletion and "
            f"is none. Cluster API ignores it, so a scale-down may take another machine.{others}",
            None,
            first.ref,
            f"Mark the machine if it should go: the annotation is {keys.MARK}. Remove the other one.",
            bounded(f"{each.name}: {', '.join(each.false_marks)}" for each in machines) if more else (),
            "A mark that does nothing",
        )

"""Findings about pauses, deletion marks and deletions."""

from collections.abc import Iterator
from typing import NamedTuple

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.health.machine_faults import MACHINE_FAULTS
from pools.status.health.rules.no_effect import overdue_marks
from pools.status.state.behaviour import MarkEffect, behaviour_of
from pools.status.state.causes import recent_warning
from pools.status.state.conditions import complaint_of
from pools.status.state.links import error_words
from pools.status.state.pauses import Pause, paused_by, paused_sets
from pools.status.state.quoting import bounded, gist, named, says
from pools.status.state.thresholds import earliest, latest
from pools.status.wording import counted, listed
from topology.records import BaseRecord, Machine, Ref, keys

PAUSE_WORDS = {
    "cluster": ("cluster-paused", "{} is paused.", "Cluster paused"),
    "topology": ("topology-paused", "{} has the paused annotation.", "Topology paused"),
    "pool": ("pool-paused", "{} is paused.", "Pool paused"),
    "infrastructure": ("provider-paused", "{} is paused.", "Provider paused"),
    "rollout": ("rollout-paused", "Rollouts of {} are paused.", "Rollouts paused"),
}
_MARK_EFFECTS: dict[MarkEffect, str] = {
    "first": "A marked machine goes first at the next scale-down.",
    "deletes": "The provider deletes a marked machine at once, without a scale-down.",
    "dormant": "The provider will delete it as soon as outside autoscaling is turned off.",
    "after-outdated": "A marked machine goes at the next scale-down, after any outdated ones.",
    "ignored": "This provider ignores marks.",
    "unknown": "It is not known whether this provider reads marks.",
}


def pause_finding(pause: Pause) -> Finding:
    code, opening, headline = PAUSE_WORDS[pause.kind]
    message = f"{opening.format(named(pause.subject))} {pause.stops} {pause.carries_on}".strip()
    next_step = "Find out who paused it and why, then resume it."
    return Finding(code, "notice", message, pause.since, pause.subject, next_step, headline=headline)


def paused(facts: Facts) -> Iterator[Finding]:
    yield from map(pause_finding, facts.pauses)
    records, notable = facts.records, facts.members.notable_machines
    holders = {
        each.name: holder
        for each in notable
        if (holder := paused_by(each, records.infra_machines.get(each.name)))
    }
    if holders:
        machines = [each for each in notable if each.name in holders]
        first = holders[machines[0].name]
        yield Finding(
            "machine-paused",
            "notice",
            f"{_subject(machines)} paused. A paused machine is not checked, repaired or deleted.",
            earliest(*(each.meta.annotated.get(keys.PAUSED) for each in holders.values())),
            first.ref,
            f"Remove the paused annotation from its {first.kind} when the work on it is done.",
            headline=f"{counted(len(machines), 'machine')} paused",
        )
    for held in paused_sets(records):
        yield Finding(
            "set-paused",
            "notice",
            f"{named(held)} is paused. It neither scales nor replaces a machine that is deleted.",
            held.meta.annotated.get(keys.PAUSED),
            held.ref,
            "Remove the paused annotation when the work on it is done.",
            headline="MachineSet paused",
        )


def _subject(machines: list[Machine]) -> str:
    names = [each.name for each in machines]
    return (
        f"Machine {names[0]} is" if len(names) == 1 else f"{len(names):,} machines ({listed(names, 2)}) are"
    )


def marks(facts: Facts) -> Iterator[Finding]:
    records = facts.records
    if facts.pool.template_marked:
        yield Finding(
            "template-marked",
            "notice",
            "The pool's template marks every machine for deletion, so marks have no effect on the order.",
            None,
            facts.pool.ref,
            "Remove the delete-machine annotation from the template.",
            headline="Every machine is marked",
        )
        return
    marked = [
        each for each in facts.members.notable_machines if records.is_marked(each) and not each.deleting
    ]
    overdue = {each.machine.uid for each in overdue_marks(facts)}
    marked = [each for each in marked if each.uid not in overdue]
    if marked and not facts.pool.deleting:
        since = earliest(*(each.meta.annotated.get(keys.MARK) for each in marked))
        forgotten = since is not None and facts.clock.lasted(since, facts.limits.forgotten_mark)
        effect = _MARK_EFFECTS[behaviour_of(records).mark]
        yield Finding(
            "forgotten-mark" if forgotten else "machine-marked",
            "notice",
            f"{_subject(marked)} {'still ' if forgotten else ''}marked for deletion. {effect}",
            since,
            marked[0].ref,
            "Unmark it if it should stay, or remove it.",
            bounded(each.name for each in marked) if len(marked) > 2 else (),
            f"{counted(len(marked), 'machine')} marked",
        )


def held_by(record: BaseRecord) -> str:
    finalizers = record.meta.finalizers
    return f"{named(record)} is held by the finalizer {listed(finalizers)}." if finalizers else ""


def pool_deletion(facts: Facts) -> Iterator[Finding]:
    pool, records, infra = facts.pool, facts.records, facts.records.infra_pool
    shrank = facts.clock.changed("left", facts.total if pool.deleting else None)
    if not pool.deleting:
        return
    chain = []
    if records.cluster and records.cluster.deleting:
        chain.append(f"{named(records.cluster)} waits for {named(pool)}.")
    chain.append(held_by(pool))
    waits: list[BaseRecord] = [*records.machines, *records.orphans, *filter(None, [infra])]
    waits = waits or [each for each in records.machine_sets if each.ref != pool.ref]
    if waits:
        deepest = waits[0]
        cause = f"It waits for {named(deepest)}" + (f" and {len(waits) - 1:,} more." if waits[1:] else ".")
        chain += [f"{named(pool)} waits for {named(each)}. {held_by(each)}".strip() for each in waits[:8]]
    else:
        deepest = pool
        gone = "" if records.unseen or facts.hosted else "Its machines and infrastructure are gone. "
        cause = f"{gone}{held_by(pool)}".strip()
    # A large pool takes long, so the wait starts again with each machine that goes.
    stuck = facts.overdue(latest(pool.meta.deleted, shrank), facts.limits.pool_deletion)
    obstacle = _obstacle(facts, deepest, stuck=stuck)
    headline = "Deletion is stuck" if stuck else "Being deleted"
    advice = "Read the log of the finalizer's controller. Removing one by hand can leak cloud resources."
    if obstacle:
        cause, advice = f"{cause} {obstacle.sentence}", obstacle.next_step
        headline += f": {obstacle.quote}" if obstacle.quote else ""
    yield Finding(
        "pool-deletion-stuck" if stuck else "pool-deleting",
        "degraded" if stuck else "notice",
        f"The pool {'has not finished deleting' if stuck else 'is being deleted'}. {cause}".strip(),
        pool.meta.deleted,
        obstacle.subject if obstacle else deepest.ref,
        advice if stuck else "Nothing, unless it stops making progress.",
        bounded(filter(None, chain)),
        headline,
    )


class Obstacle(NamedTuple):
    """What keeps a deletion from finishing."""

    subject: Ref
    sentence: str
    quote: str
    next_step: str = "Fix what it reports. Removing a finalizer by hand can leak cloud resources."


def reported_obstacle(*records: BaseRecord | None) -> Obstacle | None:
    """The error of the first that has one."""
    for record in filter(None, records):
        if words := error_words(record):
            return Obstacle(record.ref, says(named(record), words), gist(words))
    return None


def _obstacle(facts: Facts, deepest: BaseRecord, *, stuck: bool) -> Obstacle | None:
    pool, records, infra = facts.pool, facts.records, facts.records.infra_pool
    if found := reported_obstacle(infra, *records.orphans):
        return found
    leaving = [each for each in facts.troubled if each.state.state == "deleting" and each.state.cause]
    if first := min(leaving, key=lambda each: not each.state.quote, default=None):
        state = first.state
        advice = MACHINE_FAULTS[state.code].next_step
        return Obstacle(state.subject or first.ref, f"{first.name}: {state.cause}", state.quote, advice)
    if found := reported_obstacle(None if infra else pool, records.infra_cluster):
        return found
    if not stuck:
        return None
    if warning := recent_warning(records.related, (infra, deepest, pool), pool.meta.deleted, facts.clock):
        return Obstacle(deepest.ref, says(*warning), gist(warning[1]))
    source = infra or pool
    if (complaint := complaint_of(source)) and complaint.message and not records.machines:
        return Obstacle(source.ref, says(named(source), complaint.message), gist(complaint.message))
    return None


def infrastructure_deletion(facts: Facts) -> Iterator[Finding]:
    infra, cluster = facts.records.infra_pool, facts.records.cluster
    if infra and infra.deleting and not (facts.pool.deleting or (cluster and cluster.deleting)):
        yield Finding(
            "infrastructure-deleting",
            "degraded",
            f"{named(infra)} is being deleted, though the pool is not. All of its instances go with it.",
            infra.meta.deleted,
            infra.ref,
            "Add capacity elsewhere, and restore it from your manifests once it has gone.",
            headline="Its infrastructure is being deleted",
        )

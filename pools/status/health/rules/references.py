"""Findings about missing owners and broken references."""

from collections.abc import Iterator, Sequence

from pools.status.clock import Clock
from pools.status.first_seen import Start
from pools.status.health.facts import Facts
from pools.status.health.findings import Finding, with_parts
from pools.status.state.moves import may_be_moving_in
from pools.status.state.quoting import bounded, named
from pools.status.state.thresholds import earliest, thresholds
from pools.status.wording import counted, listed
from topology.graph.join import cluster_ref
from topology.records import NO_CLUSTER, BaseRecord, Cluster, Machine, PoolType, Ref, Unreadable, Unseen, keys


def is_absent(ref: Ref, unseen: Sequence[Unseen], unreadable: Sequence[Unreadable]) -> bool:
    """Whether not having an object proves that it does not exist."""
    return all((each.group, each.unseen_kind) != (ref.group, ref.kind) for each in unseen) and all(
        each.ref != ref for each in unreadable
    )


def _absent(facts: Facts, ref: Ref) -> bool:
    return is_absent(ref, facts.records.unseen, facts.records.unreadable)


def missing(
    ref: Ref, referrer: BaseRecord, effect: str, clock: Clock, urgent: bool = True
) -> Iterator[Finding]:
    """Manifests are applied in any order, and the events of a deletion arrive in any order."""
    settle = thresholds().settle
    start = clock.began("missing-reference", ref, not_before=referrer.meta.created)
    if not clock.lasted(referrer.meta.created, settle):
        return
    yield Finding(
        "missing-reference",
        "degraded" if urgent and clock.lasted(start.waits_from, settle) else "notice",
        f"{named(ref)} does not exist, though {named(referrer)} refers to it. {effect}",
        # A template can be missing for long before a machine needs it, and only that is a fault.
        None if ref.kind.endswith("Template") else start.since,
        ref,
        "Restore it from your manifests, or correct the reference.",
        headline=f"{ref.kind} is missing",
    )


def move_unfinished(cluster: Cluster | None, clock: Clock) -> Iterator[Finding]:
    """Replaces the findings about missing objects, which may not have been copied yet."""
    if cluster and may_be_moving_in(cluster):
        yield Finding(
            "move-unfinished",
            "unknown" if clock.lasted(cluster.meta.created, thresholds().settle) else "notice",
            f"{named(cluster)} has been paused since it was created here, and has no status. "
            "It may be the target of a move or a restore that has not finished.",
            cluster.meta.created,
            cluster.ref,
            "Check that all of it is here and that no other management cluster runs it, then resume it.",
            headline="A move may be unfinished",
        )


def missing_objects(facts: Facts) -> Iterator[Finding]:
    pool, records, infra = facts.pool, facts.records, facts.pool.template.infra
    if pool.deleting or may_be_moving_in(records.cluster):
        return
    cluster = cluster_ref(pool.cluster_key)
    if records.cluster is None and cluster.name != NO_CLUSTER and _absent(facts, cluster):
        yield from missing(cluster, pool, "Nothing manages this pool.", facts.clock)
    if infra is None or not _absent(facts, infra):
        return
    if pool.type is PoolType.MACHINE_POOL:
        if records.infra_pool is None:
            yield from missing(infra, pool, "The pool cannot scale or replace instances.", facts.clock)
    elif infra not in records.templates and records.has_machines:
        short = facts.total < (pool.desired or 0)
        yield from missing(infra, pool, "No new machine can be made.", facts.clock, urgent=short)


def missing_infra_machines(facts: Facts) -> Iterator[Finding]:
    records = facts.records
    if len(records.infra_machines) == len(records.machines) or may_be_moving_in(records.cluster):
        return
    leaving = {member.name for member in facts.exceptions if member.state.state == "deleting"}
    dangling = {
        machine.uid or machine.name: (machine, machine.infra, start)
        for machine in facts.members.notable_machines
        if machine.name not in records.infra_machines
        and machine.name not in leaving
        and machine.infra
        and _absent(facts, machine.infra)
        and (start := _lost_its_infra(machine, facts.clock))
        and facts.clock.lasted(start.waits_from, facts.limits.settle)
    }
    if dangling:
        yield with_parts(_dangling, dangling)


def _dangling(dangling: list[tuple[Machine, Ref, Start]]) -> Finding:
    (machine, ref, start), more = dangling[0], len(dangling) - 1
    others = f" The same goes for {counted(more, 'more machine')}." if more else ""
    return Finding(
        "missing-reference",
        "degraded",
        f"{named(ref)} does not exist, though {named(machine)} refers to it.{others}",
        start.since,
        ref,
        "Check in the cloud whether the instance still runs, then replace the machine.",
        bounded(each.name for each, _, _ in dangling) if more else (),
        f"{ref.kind} is missing",
    )


def _lost_its_infra(machine: Machine, clock: Clock) -> Start:
    noticed = machine.condition("InfrastructureReady")
    reported = noticed.since if noticed and noticed.status != "True" else None
    return clock.began("missing-reference", machine.infra, reported=reported, not_before=machine.meta.created)


def orphaned(strays: Sequence[BaseRecord], lack: str, effect: str, clock: Clock) -> Iterator[Finding]:
    """Ignores brief orphans: an InfraMachine can precede its Machine, and owners are deleted first."""
    settle = thresholds().settle
    starts = {
        each.ref: clock.began("orphan", each.ref, not_before=each.meta.deleted or each.meta.created)
        for each in strays
    }
    old = [each for each in strays if clock.lasted(starts[each.ref].waits_from, settle)]

    def describe(same: list[BaseRecord]) -> Finding:
        names = [each.name for each in same]
        who = (
            f"{named(same[0])} has"
            if len(same) == 1
            else f"{len(same):,} {same[0].kind}s ({listed(names, 2)}) have"
        )
        return Finding(
            "orphan",
            "degraded",
            f"{who} {lack}. {effect}",
            earliest(*(starts[each.ref].since for each in same)),
            same[0].ref,
            "Check in the cloud whether an instance still runs for it, and read the provider's log.",
            bounded(
                each.name + (f", held by {listed(each.meta.finalizers)}" if each.meta.finalizers else "")
                for each in same
                if each.meta.finalizers or len(same) > 2
            ),
            counted(len(same), "orphan"),
        )

    for kind in sorted({each.kind for each in old}):
        yield with_parts(describe, {each.uid or each.name: each for each in old if each.kind == kind})


def orphans(facts: Facts) -> Iterator[Finding]:
    records = facts.records
    if not records.orphans or facts.halted:
        return
    owners = {
        each.name: Ref(keys.CORE_GROUP, "Machine", each.namespace, each.name) for each in records.orphans
    }
    strays = [each for each in records.orphans if _absent(facts, owners[each.name])]
    effect = "That holds up the pool's deletion." if facts.pool.deleting else "Nothing drains or checks it."
    yield from orphaned(strays, "no Machine", effect, facts.clock)

"""Findings about what keeps happening. No object shows that, so they read the pool's memory."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise

from msgspec.structs import replace

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.state.members import Member
from pools.status.state.quoting import bounded
from pools.status.state.thresholds import earliest
from pools.status.wording import counted, listed, moment
from topology.records import Ref
from topology.records.repeats import LostMachine, ReplicaChange

# This many times make a pattern.
REPEATS = 3
RECENT = timedelta(hours=1)
# A replacement can take most of an hour to fail.
RECENTLY_LOST = timedelta(hours=3)
# A replacement can be made just before the machine that it replaces starts to leave.
_OVERLAP = timedelta(seconds=30)


def failed_generations(facts: Facts) -> list[LostMachine]:
    """Broken machines, each made after the one before it left. Empty unless that is still going on."""
    memory, spot = facts.records.related.memory, facts.records.hardware.spot
    chain: list[LostMachine] = []
    for each in memory.lost if memory else ():
        counts = _is_recent(facts, each.left, RECENTLY_LOST) and not (spot and each.joined)
        if counts and (not chain or each.created >= chain[-1].left - _OVERLAP):
            chain.append(each)
    if len(chain) < REPEATS:
        return []
    # It is over once a replacement has lasted well beyond those that failed.
    longest = max((each.left - each.created).total_seconds() for each in chain[1:])
    return [] if facts.clock.lasted(chain[-1].left, int(2 * longest) + facts.limits.settle) else chain


def node_flaps(facts: Facts) -> Iterator[Finding]:
    records, memory = facts.records, facts.records.related.memory
    if not (memory and memory.outages) or facts.pool.deleting or facts.lost:
        return
    by_key = facts.members.by_key
    if records.has_machines:
        members = [by_key[name] for name in sorted(memory.outages) if name in by_key]
    else:
        members = [
            by_key[id] for id, node in records.nodes.items() if node.name in memory.outages and id in by_key
        ]
    parts = tuple(
        _flapping(each, subject.ref, times)
        for each in members
        if len(times := [at for at in memory.outages[each.name] if _is_recent(facts, at)]) >= REPEATS
        and (subject := each.machine or each.node)
        and not subject.deleting
    )
    if parts:
        first, names = parts[0], [each.machine for each in parts[1:]]
        others = f" So {'has' if len(names) == 1 else 'have'} {listed(names, 2)}." if names else ""
        yield replace(
            first,
            message=first.message + others,
            since=earliest(*(each.since for each in parts)),
            headline=f"{counted(len(parts), 'Node')} flapping",
            machines=len(parts),
            parts=parts,
        )


def _flapping(member: Member, subject: Ref, times: list[datetime]) -> Finding:
    return Finding(
        "node-flapping",
        "degraded",
        f"The Node of {member.name} keeps dropping out. It has stopped being ready {len(times)} times "
        "in the last hour.",
        times[REPEATS - 1],
        subject,
        "Look for memory pressure, kubelet restarts or a failing network on it. Replace it if it goes on.",
        bounded(f"Not ready on {moment(at)}" for at in times),
        "1 Node flapping",
        machines=1,
        uid=member.uid,
        machine=member.name,
    )


def replicas_fight(facts: Facts) -> Iterator[Finding]:
    memory = facts.records.related.memory
    changes = [each for each in memory.replica_changes if _is_recent(facts, each.at)] if memory else []
    undone: dict[frozenset[str], list[tuple[ReplicaChange, ReplicaChange]]] = defaultdict(list)
    for first, second in pairwise(changes):
        opposed = (first.new > first.old) != (second.new > second.old)
        if opposed and first.by and second.by and first.by != second.by:
            undone[frozenset((first.by, second.by))].append((first, second))
    rounds = max(undone.values(), key=len, default=[])
    if len(rounds) < REPEATS or facts.pool.deleting:
        return
    one, other = sorted(rounds[-1], key=lambda each: each.by)
    yield Finding(
        "replicas-conflict",
        "degraded",
        f"{one.by} sets replicas to {one.new}, and {other.by} sets them to {other.new}. One has undone "
        f"the other {len(rounds)} times in the last hour.",
        rounds[0][0].at,
        facts.pool.ref,
        "Let only one of them set replicas. For an autoscaled pool, leave replicas out of its manifest.",
        bounded(f"{each.by}: {each.old} to {each.new}, on {moment(each.at)}" for each in changes[::-1]),
        "Two writers of replicas",
    )


def _is_recent(facts: Facts, at: datetime, window: timedelta = RECENT) -> bool:
    """An earlier pool of the same name does not count."""
    created = facts.pool.meta.created
    return not facts.clock.outlasted(at, window.total_seconds()) and (created is None or at >= created)

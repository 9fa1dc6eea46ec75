"""Findings about what a pool's objects say that they wait for or are busy with. Each has a clock."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from pools.status.first_seen import Start
from pools.status.health.facts import Facts
from pools.status.health.findings import AWAITED, Finding
from pools.status.health.topology import hook_finding
from pools.status.progress.progress import Progress, RolloutState
from pools.status.state.conditions import complaint_of, words_of
from pools.status.state.links import only_waits, unready_link
from pools.status.state.movement import LONG_STEP, activities, counters, says_it_rolls
from pools.status.state.quoting import gist, named, says
from pools.status.state.reachability import is_starting
from pools.status.state.target import pending_version
from pools.status.state.thresholds import earliest, latest
from pools.status.state.topology_waits import is_upgrading
from pools.status.wording import words as spaced
from topology.providers.states import is_busy
from topology.records import BaseRecord, Condition, Pool, PoolType, Ref

_SCALING_OR_REPAIRING = ("ScalingUp", "ScalingDown", "Remediating")
ASK_THE_CLOUD = "Look at the operation in the cloud's console, and read the provider controller's log."
# Each of these already says that the same work is late.
_TIMED_ELSEWHERE = (
    *("too-few", "counts-disagree", "creation-failed", "provider-error", "pool-failed"),
    *("control-plane-not-ready", "still-short", "replacement-loop", "not-reconciled", "provider-not-ready"),
)


class Wait(NamedTuple):
    subject: Ref
    sentence: str
    headline: str
    next_step: str
    since: datetime | None
    blocked: bool = False  # it holds work back, where the others report work that goes on


def wait_findings(facts: Facts, progress: Progress, others: Sequence[Finding]) -> Iterator[Finding]:
    records = facts.records
    if records.cluster and facts.pool.topology_owned:
        hook = hook_finding(records.cluster, records.control_plane, facts.clock)
        if hook and hook.alarming and progress.code == "hook" and not facts.pauses:
            yield hook
    wait = None if facts.pool.deleting else reported_wait(facts) or _unexplained_activity(facts)
    if facts.lost or records.stopped_controllers:
        facts.clock.cannot_tell("wait-stalled")
        facts.clock.cannot_tell("control-plane-moves")
        return
    if progress.code == "control-plane" and (stalled := _behind_control_plane(facts, progress)):
        yield stalled
        return
    moved = facts.clock.changed("counters", (counters(facts.pool), facts.total, bool(facts.pauses)))
    if wait is None or any(each.alarming and each.code in _TIMED_ELSEWHERE for each in others):
        return
    late, since = (False, wait.since) if _has_another_clock(facts, progress) else _timed(facts, wait, moved)
    yield Finding(
        "wait-stalled" if late else "waiting",
        "degraded" if late else "notice",
        wait.sentence + " Nothing has been seen to move for a long time." * late,
        since,
        wait.subject,
        wait.next_step if late else "Nothing, unless it stops making progress.",
        headline=f"Not moving: {wait.headline}" if late else wait.headline,
    )


def control_plane_moves(facts: Facts) -> bool:
    """Cluster API makes no worker while the control plane is upgraded, however long that takes."""
    control = facts.records.control_plane
    if control is None or control.ref == facts.pool.ref or not is_upgrading(control):
        return False
    patience = facts.limits.rollout * (LONG_STEP if control.hosted else 1)
    return not facts.clock.lasted(_last_move(control, facts).waits_from, patience)


def _last_move(control: Pool, facts: Facts) -> Start:
    moved = latest(*(each.since for each in control.conditions))
    return facts.clock.began("control-plane-moves", reported=moved, detail=counters(control))


def _behind_control_plane(facts: Facts, progress: Progress) -> Finding | None:
    """A control plane whose machines are all upgraded has no stall of its own, whatever it reports."""
    control = facts.records.control_plane
    # The Cluster times an upgrade that its topology has yet to pass on.
    if control is None or control.pause_annotated or facts.pauses or pending_version(facts.records):
        return None
    start = _last_move(control, facts)
    waits_from = latest(start.waits_from, progress.since) or facts.pool.meta.created
    if not facts.clock.lasted(waits_from, facts.limits.rollout * LONG_STEP):
        return None
    return Finding(
        "wait-stalled",
        "degraded",
        f"The rollout waits for {named(control)}, which asks for {control.version} and still reports "
        f"{control.observed_version}. Nothing there has been seen to move for a long time.",
        latest(start.since, progress.since),
        control.ref,
        "Open the control plane. If it already runs the new version, read its controller's log.",
        headline="Not moving: waiting for the control plane",
        cause=AWAITED,
    )


def reported_wait(facts: Facts) -> Wait | None:
    return held_back(facts) or _activity(facts) or _unready_provider(facts)


def held_back(facts: Facts) -> Wait | None:
    """A preflight check, or something else that Cluster API says keeps it from scaling."""
    records = facts.records
    for record in (*reversed(records.machine_sets), facts.pool):
        for condition in filter(_blocks, record.conditions):
            # An old-style condition can outlast the shortage that it is about.
            if condition.type == "MachinesCreated" and not record.is_false("Resized") and _is_full(facts):
                continue
            words, up = words_of(condition), condition.type != "ScalingDown"
            return Wait(
                record.ref,
                says("Cluster API", words),
                f"Scaling {'up' if up else 'down'} is blocked",
                "Put right what it names. Cluster API then carries on by itself.",
                condition.since,
                blocked=True,
            )
    return None


def _blocks(condition: Condition) -> bool:
    if condition.type == "MachinesCreated":
        return condition.status == "False" and "Preflight" in condition.reason
    scaling = condition.type in ("ScalingUp", "ScalingDown") and condition.status == "True"
    return scaling and "blocked" in condition.message


def _is_full(facts: Facts) -> bool:
    return facts.total >= (facts.pool.desired or 0) + facts.rolling


def _activity(facts: Facts) -> Wait | None:
    for record, each in activities(facts.records):
        if each.status == "True":
            return _of_provider(record, each.message or spaced(each.type), each.since)
    return None


def _unready_provider(facts: Facts) -> Wait | None:
    infra = facts.records.infra_pool
    if infra is None or infra.deleting:
        return None
    complaint, busy = complaint_of(infra), is_busy(infra.state)
    if not (busy or infra.is_false("Ready") or (complaint and not infra.ready)):
        return None
    since = complaint.since if complaint else None
    if only_waits(complaint) and not busy and (link := unready_link(facts.records)):
        return Wait(link.subject, link.sentence, f"Waiting for {link.quote}", link.next_step, since, True)
    words = [infra.state if busy else "", words_of(complaint) if complaint else ""]
    return _of_provider(infra, ": ".join(dict.fromkeys(filter(None, words))), since)


def _of_provider(record: BaseRecord, words: str, since: datetime | None) -> Wait:
    return Wait(record.ref, says(named(record), words), gist(words), ASK_THE_CLOUD, since)


def _unexplained_activity(facts: Facts) -> Wait | None:
    """Work that the pool reports and that none of its machines shows."""
    pool = facts.pool
    # A MachinePool's own conditions only compare counters that are often wrong.
    if pool.type is PoolType.MACHINE_POOL or facts.rolling or facts.exceptions or facts.pauses:
        return None
    types = [type for type in _SCALING_OR_REPAIRING if pool.is_true(type)]
    if says_it_rolls(pool):
        types.append("RollingOut")
    active = pool.condition(types[0]) if types else None
    if active is None or facts.presumed_ready != pool.desired:
        return None
    sentence = f"{says(named(pool), words_of(active))} None of its machines shows that work."
    advice = "Read its conditions and Events, and its controller's log."
    return Wait(pool.ref, sentence, spaced(active.type), advice, active.since)


def _has_another_clock(facts: Facts, progress: Progress) -> bool:
    """Or needs none, because someone has paused the work."""
    held = progress.code in ("control-plane", "etcd") or progress.state is RolloutState.PAUSED
    if facts.halted or held or is_starting(facts.records.cluster):
        return True
    # Without Machines, a rollout that began before we looked has no date, and the provider's report has.
    rolling = progress.state is RolloutState.ROLLING and facts.records.has_machines
    changing = any(each.state.state in ("provisioning", "joining", "deleting") for each in facts.exceptions)
    short = facts.ready is not None and facts.total < (facts.pool.desired or 0)
    return rolling or progress.state is RolloutState.STALLED or changing or short


def _timed(facts: Facts, wait: Wait, moved: datetime | None) -> tuple[bool, datetime | None]:
    """Whether it is late, and when something last moved."""
    records, clock, infra = facts.records, facts.clock, facts.records.infra_pool
    resumed = (each.condition("Paused") for each in (facts.pool, records.cluster) if each)
    traces = latest(
        *(each.created for each in facts.members.by_key.values()), *(each.since for each in resumed if each)
    )
    if wait.since and (facts.counted or facts.hosted):
        # An old-style condition's time moves whenever its message does.
        began = earliest(wait.since, clock.began("wait-stalled", reported=wait.since).since)
        since = waits_from = latest(began, traces, moved)
    else:
        written = None if wait.since else latest(infra.written if infra else None, facts.pool.meta.created)
        since, waits_from, _ = clock.began(
            "wait-stalled",
            reported=wait.since,
            not_before=latest(traces, written),
            detail=(counters(facts.pool), facts.total),
        )
    # A cloud that works on instances that we cannot see, or on its own control plane, shows no steps.
    patience = facts.limits.rollout * (1 if wait.blocked or facts.counted else LONG_STEP)
    return clock.lasted(waits_from, patience), since

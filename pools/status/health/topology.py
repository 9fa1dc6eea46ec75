"""Findings about a change of a Cluster's topology: what it waits for, and whether it has stopped."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from pools.status.clock import Clock
from pools.status.health.findings import AWAITED, Finding
from pools.status.state.conditions import words_of
from pools.status.state.movement import LONG_STEP, counters, says_it_rolls, work_ended
from pools.status.state.pauses import cluster_pauses
from pools.status.state.quoting import bounded, lines, named, says
from pools.status.state.reachability import is_starting
from pools.status.state.thresholds import earliest, latest, thresholds
from pools.status.state.topology_waits import (
    blocking_hook,
    deferring_entry,
    is_failing,
    is_upgrading,
    misses_a_node,
    pools_upgrading,
    says_control_plane_works,
    says_deferred,
    unreconciled,
)
from pools.status.wording import listed
from topology.graph.joined import ClusterRecords
from topology.records import Cluster, Condition, Pool, PoolType
from topology.records.versions import same_release

_STALLED = "topology-stalled"


class _Wait(NamedTuple):
    sentence: str
    next_step: str
    patience: int | None = None  # None where someone has chosen it, or another finding times it
    moved: datetime | None = None  # None where the Cluster's records would not show every movement


def topology_findings(cluster: Cluster, records: ClusterRecords, clock: Clock) -> Iterator[Finding]:
    condition, hook = unreconciled(cluster), hook_finding(cluster, records.control_plane, clock)
    failing = condition is not None and is_failing(condition)
    failing_since = clock.changed("topology-failing", failing)
    if cluster.deleting or cluster_pauses(cluster):
        return
    if condition and failing:
        clock.cannot_tell(_STALLED)
        yield _failure(cluster, condition, failing_since, records, clock)
    elif hook:
        yield hook
    else:
        yield from _progress(cluster, condition, records, clock)


def hook_finding(cluster: Cluster, control: Pool | None, clock: Clock) -> Finding | None:
    """The same for the Cluster and for each pool that waits. Ask at every judgement, to see a hook begin."""
    condition, hook = unreconciled(cluster), blocking_hook(cluster)
    if condition and is_failing(condition):
        clock.cannot_tell("hook")
        return None
    held = hook is not None and not (cluster.deleting or cluster_pauses(cluster))
    # A hook's message may count its attempts, so only another hook or another version is movement.
    step = (hook.names, control.observed_version if control else "") if hook and held else None
    seen = clock.changed("hook", step)
    if not (hook and held and condition):
        return None
    # The condition is as old as the whole change, and so dates only the hook that comes first.
    first = all(name.startswith("BeforeCluster") for name in hook.names)
    resumed = cluster.condition("Paused")
    # An old-style condition's time moves whenever its message does.
    began = earliest(condition.since, clock.began("hook-held", reported=condition.since).since)
    since = seen or latest(
        began, resumed.since if resumed else None, None if first else work_ended(cluster, control)
    )
    late = clock.lasted(since, thresholds().rollout)
    change = "upgrade" if cluster.control_plane or cluster.infra or not is_starting(cluster) else "creation"
    return Finding(
        "topology-stalled" if late else "topology-pending",
        "degraded" if late else "notice",
        f"The cluster's {change} is held up. {hook.sentence}",
        since,
        cluster.ref,
        hook.next_step if late else f"Nothing, unless it lasts. {hook.next_step}",
        bounded(line for line in lines(condition.message) if line != hook.words),
        f"Waiting for {hook.title}",
        cause=AWAITED,
    )


def _failure(
    cluster: Cluster, condition: Condition, seen: datetime | None, records: ClusterRecords, clock: Clock
) -> Finding:
    # In an upgrade, the condition's time is the upgrade's and not the error's.
    since, limits = seen or condition.since, thresholds()
    if misses_a_node(condition):
        lasting = clock.lasted(seen or latest(since, *map(_last_transition, records.pools)), limits.rollout)
    else:
        lasting = clock.lasted(since, limits.settle)
    return Finding(
        "topology-not-reconciled",
        "degraded" if lasting else "notice",
        f"{says('Cluster API', words_of(condition))} Changes to the topology are not reaching the pools.",
        since,
        cluster.ref,
        "If this lasts, look for a MachinePool that still lists a Node that has gone."
        if misses_a_node(condition)
        else "Correct the Cluster's topology or its ClusterClass. It retries by itself.",
        headline="Topology not applied",
    )


def _progress(
    cluster: Cluster, condition: Condition | None, records: ClusterRecords, clock: Clock
) -> Iterator[Finding]:
    version = cluster.topology.version if cluster.topology else ""
    waiting = [
        each
        for each in records.pools
        if each.topology_owned
        and version
        and each.version
        and not (same_release(version, each.version) or deferring_entry(cluster, each))
    ]
    if not (condition or waiting):
        return
    wait = _wait(cluster, condition, records, waiting)
    first, *rest = (lines(words_of(condition)) if condition else None) or [""]
    held = f"Not yet on {version}: {listed([each.name for each in waiting])}." if waiting else ""
    sentences = " ".join(filter(None, (says("Cluster API", first) if first else "", wait.sentence, held)))
    found = Finding(
        "topology-pending",
        "notice",
        sentences + " Until a pool is upgraded, other changes to it wait too." * bool(waiting),
        condition.since if condition else None,
        cluster.ref,
        wait.next_step,
        bounded(rest),
        "Topology change under way",
    )
    if wait.patience is not None:
        state = pools_upgrading(cluster), [counters(each) for each in records.pools]
        start = clock.began(_STALLED, reported=wait.moved, not_before=wait.moved or clock.now, detail=state)
        if clock.lasted(start.waits_from, wait.patience):
            yield replace(
                found,
                code=_STALLED,
                level="degraded",
                message=f"A change of the cluster's topology has stopped moving. {sentences}",
                since=start.since,
                headline="Topology change stalled",
                cause=AWAITED,
            )
            return
    if condition:
        yield found


def _wait(
    cluster: Cluster, condition: Condition | None, records: ClusterRecords, waiting: list[Pool]
) -> _Wait:
    names, limit = pools_upgrading(cluster), thresholds().rollout
    control = records.control_plane
    control_works = is_upgrading(control) or (condition is not None and says_control_plane_works(condition))
    working = [
        each
        for each in records.pools
        if (control_works if each.type is PoolType.CONTROL_PLANE else each.name in names)
    ]
    if not (names or control_works):
        working = [each for each in records.pools if each.topology_owned and says_it_rolls(each)]
    began = condition.since if condition else None
    who = listed([named(each) for each in working] or names)
    if paused := next((each for each in working if each.pause_annotated or each.rollout_paused), None):
        return _Wait(f"It waits for {named(paused)}, which is paused.", "Resume that pool when it may go on.")
    if is_starting(cluster):
        return _Wait("It waits for the control plane to come up.", "Open the control plane.")
    if working and all(each.strategy.type == "OnDelete" for each in working):
        return _Wait(
            f"It waits for {who}, where a machine is replaced only when someone deletes it.",
            "Replace the outdated machines there, a few at a time.",
            limit if waiting else None,
            began and latest(began, *map(_last_transition, working)),
        )
    if who or control_works:
        # Those pools time their own rollouts. This is for one that cannot tell how far it has come.
        who = who or "the control plane"
        return _Wait(f"It waits for {who}.", f"If it stops moving, open {who}.", limit * LONG_STEP)
    # In an upgrade of several steps, a deferred pool holds the control plane back too.
    if condition and says_deferred(condition) and (not waiting or control in waiting):
        advice = "Remove the defer-upgrade or hold-upgrade-sequence annotation when the upgrade may go on."
        return _Wait("Someone has deferred the rest.", advice)
    return _Wait(
        "No pool is being upgraded.",
        "If this lasts, read the Cluster API controller's log for this Cluster.",
        limit,
        latest(began, work_ended(cluster, *records.pools)) if began and waiting else None,
    )


def _last_transition(pool: Pool) -> datetime | None:
    return latest(*(each.since for each in pool.conditions))

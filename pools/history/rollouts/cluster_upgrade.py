"""The upgrade of a topology as a whole: each pool's part in it, what it waits for, and when it may finish."""

import dataclasses
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from pools.fleet.view import FleetView
from pools.history.rollouts.current_status import URGENCY, headline
from pools.history.rollouts.models import Rollout
from pools.history.rollouts.queries import visible_rollouts
from pools.history.rollouts.rollout_record import Outcome
from pools.history.rollouts.starting_action import RECORDED_WITHIN
from pools.status.progress.progress import Progress, RolloutState
from pools.status.state.behaviour import behaviour_of
from pools.status.state.target import Forecast
from pools.status.summary import PoolSummary
from pools.status.wording import counted
from topology.records import ClusterKey, PoolType
from topology.records.versions import same_version

# How far a pool that has not begun may differ from the pace seen so far.
_FASTER, _SLOWER = 0.6, 1.8


@dataclass(frozen=True)
class PoolPart:
    summary: PoolSummary
    progress: Progress
    done: bool
    rollout: Rollout | None = None
    by_hand: bool = False  # it replaces a machine only when someone deletes it

    @property
    def deferred(self) -> bool:
        return self.progress.code == "deferred"


@dataclass(frozen=True)
class ClusterUpgrade:
    parts: list[PoolPart]  # the control plane first
    progress: Progress
    live: bool = True

    def headline(self, now: datetime) -> str:
        if name := next((each.summary.name for each in self.parts if _needs_a_person(each)), None):
            return f"{self.progress.sentence}, with no finish time while {name} needs a person"
        return headline(self.progress, now)


def _needs_a_person(part: PoolPart) -> bool:
    return not (part.done or part.deferred) and (part.by_hand or part.progress.state is RolloutState.PAUSED)


def cluster_upgrade(
    view: FleetView, management: str, key: ClusterKey, version: str, since: datetime
) -> ClusterUpgrade:
    found = view.cluster(management, key)
    rollouts = visible_rollouts(view.principal).filter(
        management=management,
        namespace=key.namespace,
        cluster=key.name,
        started_at__gte=since - RECORDED_WITHIN,
    )
    # Oldest first, so that each pool keeps its latest.
    goals = {each.records.key: each.records.effective(version).split("+")[0] for each in found.pools}
    stored = {
        each.key: each for each in rollouts.reverse() if f"→ {goals.get(each.key, version)}" in each.change
    }
    parts = [
        dataclasses.replace(
            part_of(each.summary, version, stored.get(each.summary.key)),
            by_hand=behaviour_of(each.records).on_change == "on-delete",
        )
        for each in found.pools
        if each.summary and each.records.entry
    ]
    parts.sort(key=lambda part: part.summary.type is not PoolType.CONTROL_PLANE)
    return ClusterUpgrade(parts, overall(parts, version, view.now), found.status.state == "live")


def part_of(pool: PoolSummary, version: str, rollout: Rollout | None) -> PoolPart:
    progress, size = pool.progress, 1 if pool.desired is None else pool.desired
    if progress.under_way:
        return PoolPart(pool, progress, False, rollout)
    finished = rollout is not None and rollout.state == Outcome.FINISHED
    if finished or (same_version(pool.version, version) and progress.state is RolloutState.IDLE):
        return PoolPart(pool, Progress(RolloutState.IDLE, size, size), True, rollout)
    if same_version(pool.version, version):
        return PoolPart(pool, progress, False, rollout)
    waiting = Progress(
        RolloutState.WAITING, 0, size, waiting=size, cause="Its upgrade has not been seen to start."
    )
    return PoolPart(pool, waiting, False, rollout)


def overall(parts: list[PoolPart], version: str, now: datetime) -> Progress:
    following = [each for each in parts if not each.deferred]
    left = [each for each in following if not each.done]
    total = sum(each.progress.total or 0 for each in following)
    updated = sum(each.progress.updated or 0 for each in following)
    in_flight = sum(each.progress.in_flight for each in following)
    pools = f"{len(following) - len(left)} of {counted(len(following), 'pool')}"
    # It is said of them all, so it names no patch that one of them ignores.
    shared = min((each.summary.effective(version) for each in following), key=len, default=version)
    sentence = f"{pools} and {updated} of {counted(total, 'machine')} on {shared}"
    whole = Progress(
        RolloutState.IDLE, updated, total, in_flight, total - updated - in_flight, sentence=sentence
    )
    if not left:
        return whole
    first = min(left, key=lambda each: (URGENCY.index(each.progress.state), not each.progress.obstructed))
    cause = f"It waits for {first.summary.name}. {first.progress.cause}".strip()
    whole = replace(
        whole, state=first.progress.state, code=first.progress.code, since=first.progress.since, cause=cause
    )
    held = any(map(_needs_a_person, left))
    return replace(whole, forecast=_forecast(following, now) if whole.advancing and not held else None)


def _forecast(parts: list[PoolPart], now: datetime) -> Forecast | None:
    """After the control plane, MachineDeployments take turns. Beside them, so do MachinePools."""
    pace = _seconds_per_machine(parts, now)
    lanes = {type: [0.0, 0.0, 0.0] for type in PoolType}
    for each in (part for part in parts if not part.done):
        if own := each.progress.forecast:
            spans = [max((at - now).total_seconds(), 0) for at in (own.earliest, own.likely, own.latest)]
        elif pace and each.progress.total is not None:
            likely = pace * (each.progress.total - (each.progress.updated or 0))
            spans = [likely * _FASTER, likely, likely * _SLOWER]
        else:
            return None
        lanes[each.summary.type] = [sum(pair) for pair in zip(lanes[each.summary.type], spans, strict=True)]
    control = lanes.pop(PoolType.CONTROL_PLANE)
    ends = (control[at] + max(lane[at] for lane in lanes.values()) for at in range(3))
    return Forecast(*(now + timedelta(seconds=each) for each in ends))


def _seconds_per_machine(parts: list[PoolPart], now: datetime) -> float | None:
    seconds, machines = 0.0, 0
    for each in parts:
        progress = each.progress
        if progress.forecast and progress.total and progress.updated is not None:
            seconds += max((progress.forecast.likely - now).total_seconds(), 0)
            machines += progress.total - progress.updated
        elif each.done and each.rollout and progress.total and (pace := each.rollout.record.pace).marks:
            # This clock leaves out the time that the pool waited for its turn.
            seconds, machines = seconds + pace.clock, machines + progress.total
    return seconds / machines if machines else None

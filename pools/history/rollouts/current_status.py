"""The current status of rollouts: progress from the live mirror, and who and when from history."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from django.urls import reverse
from msgspec.structs import replace

from pools.access.principal import Principal
from pools.fleet.contents import Fleet
from pools.fleet.errors import DomainError
from pools.fleet.view import FleetView
from pools.history.rollouts.models import Rollout
from pools.history.rollouts.queries import visible_rollouts
from pools.status.progress.progress import Progress, RolloutState
from pools.status.wording import counted
from topology.records import PoolKey

URGENCY = (
    RolloutState.STALLED,
    RolloutState.UNKNOWN,
    RolloutState.ROLLING,
    RolloutState.PAUSED,
    RolloutState.WAITING,
    RolloutState.IDLE,
)
UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))
NOT_LIVE = "This is its last known state. The dashboard has no live data on this pool."


@dataclass(frozen=True)
class RolloutStatus:
    management: str
    key: PoolKey
    cluster: str
    progress: Progress
    live: bool
    stored: Rollout | None  # None until history has stored it
    freeze: str = ""

    @property
    def pool_url(self) -> str:
        return reverse("pool", args=[self.management, *self.key])

    @property
    def blocker_url(self) -> str:
        blocker = self.progress.blocker
        if not (blocker and blocker.kind == "Machine"):
            return ""
        return reverse("machine", args=[self.management, blocker.namespace, blocker.name])


def under_way(principal: Principal, fleet: Fleet) -> list[RolloutStatus]:
    """Stalled first."""
    stored = {row.id: row for row in visible_rollouts(principal).filter(ended_at=None)}
    found = [
        RolloutStatus(
            row.management,
            pool.key,
            pool.cluster,
            pool.progress,
            row.live,
            stored.pop(pool.progress.id, None),
            pool.freeze,
        )
        for row in fleet.pools
        if (pool := row.summary).progress.under_way
    ]
    # With no mirror data, as after Redis was emptied, use history, so that a rollout does not vanish.
    no_data = {status.name for status in fleet.statuses if not status.has_data}
    found += [_last_known(row) for row in stored.values() if row.management in no_data]
    return sorted(found, key=lambda each: (URGENCY.index(each.progress.state), each.cluster, each.key))


def status_of(view: FleetView, rollout: Rollout) -> RolloutStatus:
    current = None
    if not rollout.ended_at:
        with suppress(DomainError):
            status, summary = view.pool_summary(rollout.management, rollout.key)
            current = summary.progress if status.state == "live" else None
    return _status(rollout, current)


def statuses_of(rollouts: Iterable[Rollout], fleet: Fleet) -> list[RolloutStatus]:
    live = {(row.management, row.summary.key): row.summary.progress for row in fleet.pools if row.live}
    return [_status(each, live.get((each.management, each.key))) for each in rollouts]


def _status(rollout: Rollout, current: Progress | None) -> RolloutStatus:
    if not rollout.ended_at and (current is None or current.code == "unseen"):
        return _last_known(rollout)
    # History trails the mirror by a second or so, at the end of a rollout too.
    progress = (
        current if current and current.id == rollout.id and not rollout.ended_at else rollout.record.progress
    )
    return RolloutStatus(rollout.management, rollout.key, rollout.cluster, progress, True, rollout)


def _last_known(rollout: Rollout) -> RolloutStatus:
    doubted = replace(
        rollout.record.progress, state=RolloutState.UNKNOWN, cause=NOT_LIVE, forecast=None, blocker=None
    )
    return RolloutStatus(rollout.management, rollout.key, rollout.cluster, doubted, False, rollout)


def headline(progress: Progress, now: datetime) -> str:
    """14 of 20 machines on v1.34.1, about 12 to 18 minutes left."""
    outlook = time_left(progress, now)
    return f"{progress.sentence}, {outlook}" if outlook else progress.sentence


def time_left(progress: Progress, now: datetime) -> str:
    if progress.state is RolloutState.STALLED:
        return "with no finish time while it is stalled"
    if progress.state is not RolloutState.ROLLING or progress.updated is None:
        return ""
    if not progress.advancing:
        return "with no finish time while a drain is blocked"
    if progress.forecast is None:
        return "too early to say when it will finish"
    least, most = (
        (each - now).total_seconds() for each in (progress.forecast.earliest, progress.forecast.latest)
    )
    if most <= 0:
        return "taking longer than expected"
    unit, length = next((each for each in UNITS if most >= 2 * each[1]), UNITS[-1])
    low, high = math.floor(least / length), math.ceil(most / length)
    return f"about {low} to {high} {unit}s left" if low > 0 else f"under {counted(high, unit)} left"

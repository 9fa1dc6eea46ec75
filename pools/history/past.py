"""Works out from a pool's entries what its machines were at an earlier time."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from django.db.models import Q, QuerySet

from pools.fleet.view import FleetView
from pools.history import queries
from pools.history.models import HistoryEntry, MachineLife
from pools.history.reading import UnwatchedTime
from topology.records import PoolKey

# Worst first. "listed" is an instance whose Node is not read, so nothing shows whether it worked.
PAST_STATES = {
    "not-ready": "Not ready",
    "deleting": "Deleting",
    "provisioning": "Provisioning",
    "unknown": "Not watched",
    "listed": "In the pool",
    "joined": "Joined",
}


class Stretch(NamedTuple):
    """A time that a machine spent in one state."""

    start: datetime
    end: datetime
    state: str
    cause: str = ""

    @property
    def label(self) -> str:
        return PAST_STATES[self.state]


class MachineLane(NamedTuple):
    life: MachineLife
    stretches: list[Stretch]


def lanes(
    view: FleetView,
    management: str,
    pool: PoolKey,
    period: tuple[datetime, datetime],
    gaps: Sequence[UnwatchedTime],
) -> list[MachineLane]:
    """Each machine that existed in the period, oldest first."""
    start, end = period
    lives = (
        queries.lives(view, management, pool)
        .filter(Q(gone_at=None) | Q(gone_at__gt=start))
        .exclude(created_at__gte=end)
    )
    changes = _changes_of_state(lives, end)
    found = (
        MachineLane(life, _stretches(life, changes[life.id], start, end, gaps))
        for life in queries.fetch(lives)
    )
    return sorted(
        (lane for lane in found if lane.stretches),
        key=lambda lane: (lane.life.created_at or start, lane.life.name),
    )


def _changes_of_state(
    lives: QuerySet[MachineLife], end: datetime
) -> dict[int, list[tuple[datetime, str, str]]]:
    rows = HistoryEntry.objects.filter(
        machine__in=lives.values("id"), kind__in=("not-ready", "ready", "deletion-stage"), at__lt=end
    )
    changes = defaultdict(list)
    for machine, at, kind, text in rows.order_by("at", "id").values_list("machine", "at", "kind", "text"):
        state = {"ready": "joined", "deletion-stage": "deleting"}.get(kind, kind)
        changes[machine].append((at, state, "" if kind == "ready" else text.removeprefix("Not ready. ")))
    return changes


def _stretches(
    life: MachineLife,
    recorded: list[tuple[datetime, str, str]],
    start: datetime,
    end: datetime,
    gaps: Sequence[UnwatchedTime],
) -> list[Stretch]:
    # The machine's own columns outlast entries that retention has removed.
    milestones = [(life.joined_at, "joined"), (life.down_at, "not-ready"), (life.leaving_at, "deleting")]
    if life.joined_at and life.down_at and life.down_at <= life.joined_at:
        del milestones[0]  # its Node came, but it never became ready
    changes = [(at.replace(microsecond=0), state, "") for at, state in milestones if at] + recorded
    changes.sort(key=lambda change: change[0])
    first = "provisioning" if life.uid else "listed"
    if life.node and not life.joined_at:
        first = "joined"  # before we watched

    start, end = max(start, life.created_at or start), min(end, life.gone_at or end)
    edges = {*(at for at, _, _ in changes), *(at for gap in gaps for at in (gap.start, gap.end))}
    times = [start, *sorted(at for at in edges if start < at < end), end] if start < end else []
    stretches: list[Stretch] = []
    state, cause, next_change = first, "", 0
    for begins, ends in pairwise(times):
        while next_change < len(changes) and changes[next_change][0] <= begins:
            _, state, cause = changes[next_change]
            next_change += 1
        shown = ("unknown", "") if any(gap.start <= begins < gap.end for gap in gaps) else (state, cause)
        if stretches and stretches[-1][2:] == shown:
            begins = stretches.pop().start
        stretches.append(Stretch(begins, ends, *shown))
    return stretches

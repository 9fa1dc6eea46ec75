"""Carries the starts of undated states from one judgement to the next, and from one worker to the next."""

from datetime import datetime
from typing import Any, NamedTuple

from pools.history.gaps import GAP
from pools.history.recorder import Recorder
from pools.status.first_seen import FirstSeen, Starts, starts_of
from pools.status.state.thresholds import thresholds
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.mirror.commit import Snapshot


class KeptStarts(NamedTuple):
    starts: Starts
    inherited: bool  # the starts of the faults that earlier workers left open are among them


def first_seen_before(
    recorder: Recorder, records: PoolRecords | ClusterRecords, now: datetime, earlier: Snapshot[Any] | None
) -> FirstSeen:
    """After a long gap, or when more can be read than before, a state that is new to us may be old."""
    if earlier and _pool_uid(earlier.records) != _pool_uid(records):
        earlier = None
    kept: KeptStarts | None = earlier.memory if earlier else None
    until, stored = recorder.live_until, recorder.open_faults
    short_gap = max(thresholds().settle, GAP.total_seconds())
    recent = until is not None and (now - until).total_seconds() <= short_gap
    watching = recent and not (earlier and hidden(earlier.records) - hidden(records))
    starts, inherited = kept or ({}, False)
    if stored is not None and not (inherited and watching):
        faults = stored.get(records.key, [])
        # Release 0.2.0 stored no UID, and named only the first object of each finding.
        watching = watching and all(each.uid for each in faults)
        if uid := _pool_uid(records):
            faults = [each for each in faults if each.uid in ("", uid)]
        left_open = starts_of(each.finding for each in faults)
        starts = left_open | starts if inherited else starts | left_open
    return FirstSeen(starts, watching, taking_over=kept is None, inherited=stored is not None)


def starts_to_keep(
    first_seen: FirstSeen, starts: Starts, earlier: Snapshot[Any] | None, live: bool
) -> KeptStarts | None:
    """Time stands still while the data is stale, so a start noted then would be too early."""
    return KeptStarts(starts, first_seen.inherited) if live else earlier.memory if earlier else None


def _pool_uid(records: PoolRecords | ClusterRecords) -> str:
    return records.pool.uid if isinstance(records, PoolRecords) else ""


def hidden(records: PoolRecords | ClusterRecords) -> set[str]:
    """The kinds that cannot be read."""
    kinds = {each.unseen_kind for each in records.unseen}
    return kinds | {"Node"} if records.workload and records.workload.state != "live" else kinds

"""Carries the starts of undated states from one judgement to the next, and from one worker to the next."""

from datetime import datetime
from typing import Any

from pools.history.gaps import GAP
from pools.history.recorder import Recorder
from pools.status.first_seen import FirstSeen, Starts, starts_of
from pools.status.state.thresholds import thresholds
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.mirror.commit import Snapshot


def first_seen_before(
    recorder: Recorder, records: PoolRecords | ClusterRecords, now: datetime, earlier: Snapshot[Any] | None
) -> FirstSeen:
    """After a long gap, or when more can be read than before, a state that is new to us may be old."""
    until, starts = recorder.live_until, earlier.memory if earlier else None
    recent = until is not None and (now - until).total_seconds() <= max(
        thresholds().settle, GAP.total_seconds()
    )
    watching = recent and not (earlier and hidden(earlier.records) - hidden(records))
    if starts is None or not watching:
        starts = starts_of(recorder.open_findings.get(records.key, ())) | (starts or {})
    return FirstSeen(starts, watching)


def starts_to_keep(starts: Starts, earlier: Snapshot[Any] | None, live: bool) -> Starts | None:
    """Time stands still while the data is stale, so a start noted then would be too early."""
    return starts if live else earlier.memory if earlier else None


def hidden(records: PoolRecords | ClusterRecords) -> set[str]:
    kinds = {each.unseen_kind for each in records.unseen}
    return kinds | {"Node"} if records.workload and records.workload.state != "live" else kinds

"""One observation of the fleet: its time, and whether it follows a gap in our data."""

from datetime import datetime
from typing import NamedTuple

from pools.history.rollouts.rollout_record import GAP
from topology.mirror.commit import Commit


class ObservedTime(NamedTuple):
    at: datetime
    # None if the data was continuous. Otherwise changes may have happened at any time since this.
    since: datetime | None = None


class GapDetector:
    """Tells, from the commits in order, which of them follow a time without live data."""

    def __init__(self, live_until: datetime | None = None) -> None:
        self.live_until = live_until
        self._watching = False

    def time_of(self, commit: Commit) -> ObservedTime:
        last = self.live_until or commit.at
        watched = self._watching and commit.live and commit.at - last <= GAP
        self._watching = commit.live
        if commit.live:
            self.live_until = commit.at
        return ObservedTime(commit.at, None if watched else min(last, commit.at))

"""The one clock that says when the dashboard had live data. Any time without it is a gap."""

from datetime import datetime, timedelta
from typing import NamedTuple

from topology.mirror.commit import Commit

# Commits come several times a second, so this long without one means that the worker stood still.
GAP = timedelta(seconds=45)


class ObservedTime(NamedTuple):
    at: datetime
    # None if the data was continuous. Otherwise changes may have happened at any time since this.
    since: datetime | None = None


class GapClock:
    def __init__(self, live_until: datetime | None) -> None:
        self.live_until = live_until
        self.live_since: datetime | None = None  # None during a gap

    def peek(self, at: datetime) -> ObservedTime:
        """What `advance` would return for a live commit at this time."""
        last = self.live_until or at
        return ObservedTime(at, None if self.live_since and at - last <= GAP else min(last, at))

    def advance(self, commit: Commit) -> ObservedTime:
        if not commit.live:
            self.live_since = None
            return self.peek(commit.at)
        when = self.peek(commit.at)
        if when.since:
            self.live_since = commit.at
        self.live_until = commit.at
        return when

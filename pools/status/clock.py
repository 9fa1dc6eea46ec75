"""The time of a judgement, and when that judgement could next change with no change to any record."""

import math
from datetime import datetime

_INSTANT = 1e-6


class Clock:
    """Notes the earliest time at which one of its answers would differ.

    Judgements ask it, and never compare with `now` themselves, or no timer would wake them.
    """

    __slots__ = ("_seconds", "changes_at", "now")

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.changes_at = math.inf  # in seconds since 1970, since a threshold can end after the year 9999
        self._seconds = now.timestamp()

    def reached(self, timestamp: float) -> bool:
        if timestamp <= self._seconds:
            return True
        self.changes_at = min(self.changes_at, timestamp)
        return False

    def passed(self, time: datetime, plus: float = 0) -> bool:
        """Whether it is that time, moved by `plus` seconds, or later."""
        return self.reached(time.timestamp() + plus)

    def lasted(self, since: datetime | None, seconds: float) -> bool:
        """True if the start is unknown. A start in the future, from clock skew, counts as now."""
        return since is None or seconds <= 0 or self.passed(since, seconds)

    def outlasted(self, since: datetime, seconds: float) -> bool:
        """Whether more than so many seconds have passed."""
        return self.passed(since, seconds + _INSTANT)

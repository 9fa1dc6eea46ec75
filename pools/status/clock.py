"""The time of a judgement, and when that judgement could next change with no change to any record."""

import math
from datetime import datetime, timedelta

from pools.status.first_seen import FIRST_LOOK, FirstSeen, Start, Starts
from topology.records import Ref

_INSTANT = 1e-6
# A transition older than this cannot date a wait that the last worker had not finished.
_LOST_WAIT = timedelta(hours=1)


class Clock:
    """Notes the earliest time at which one of its answers would differ, and the starts that it has given.

    Judgements ask it, and never compare with `now` themselves, or no timer would wake them.
    """

    __slots__ = ("_seconds", "changes_at", "first_seen", "now", "starts")

    def __init__(self, now: datetime, first_seen: FirstSeen = FIRST_LOOK) -> None:
        self.now, self.first_seen = now, first_seen
        self.starts: Starts = {}  # for the next judgement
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

    def began(
        self,
        code: str,
        subject: Ref | None = None,
        *,
        reported: datetime | None = None,
        not_before: datetime | None = None,
        detail: object = None,
    ) -> Start:
        """When a state that holds now began. A judgement that does not ask has seen the state end.

        `reported` and `not_before` serve only where we did not see it begin. The first is a transition, which
        may be an earlier state's. The second is a creation or a write, which only delays an alarm.
        """
        start = self.first_seen.starts.get((code, subject))
        dated = reported if reported and reported >= (not_before or reported) else None
        if self.first_seen.watching and not (
            self.first_seen.taking_over and dated and self.now - dated < _LOST_WAIT
        ):
            dated = self.now
        if start and start.detail in (None, detail):
            start = start._replace(detail=detail)
        else:
            start = Start(dated, dated or not_before, detail)
        self.starts[code, subject] = start
        return start

    def changed(self, name: str, value: object) -> datetime | None:
        """When we saw one of a pool's values change to this. None if we have seen no other."""
        start = self.first_seen.starts.get((name, None), Start(None, None, value))
        start = self.starts[name, None] = start if start.detail == value else Start(self.now, self.now, value)
        return start.since

    def lowest(self, name: str, value: int, seconds: float) -> int:
        """The lowest that one of a pool's values has been, for so many seconds after it rose."""
        start = self.first_seen.starts.get((name, None))
        if start and isinstance(start.detail, int) and start.detail < value:
            rose = start.since or self.now
            if not self.lasted(rose, seconds):
                self.starts[name, None] = Start(rose, rose, start.detail)
                return start.detail
        self.starts[name, None] = Start(None, None, value)
        return value

    def has_waited(self, code: str) -> None:
        """A pool's state has outlasted its threshold. Nothing but its end starts the wait again."""
        self.starts[code, None] = Start(self.starts[code, None].since, None)

    def cannot_tell(self, code: str) -> None:
        """Keeps the start of a pool's state while nothing shows whether it still holds."""
        if start := self.first_seen.starts.get((code, None)):
            self.starts[code, None] = start

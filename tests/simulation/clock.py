"""The fake clock. A time is a number of seconds since the story began."""

import heapq
from datetime import UTC, datetime, timedelta
from itertools import count

START = datetime(2026, 6, 1, tzinfo=UTC)
MINUTE, HOUR, DAY = 60, 3600, 86400


def date_of(time):
    return START + timedelta(seconds=time)


def time_of(date):
    return ((datetime.fromisoformat(date) if isinstance(date, str) else date) - START).total_seconds()


def written(time):
    return f"{date_of(time):%b %d %H:%M:%S}"


class Clock:
    def __init__(self):
        self.now = 0.0
        self._agenda, self._order = [], count()

    def after(self, seconds, act, *arguments):
        heapq.heappush(self._agenda, (self.now + seconds, next(self._order), act, arguments))

    def next_act(self):
        """The time of the first act on the agenda, or None."""
        return self._agenda[0][0] if self._agenda else None

    def act(self):
        _, _, act, arguments = heapq.heappop(self._agenda)
        act(*arguments)

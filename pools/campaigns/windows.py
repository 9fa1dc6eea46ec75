"""The recurring times in which steps may start."""

from datetime import datetime
from itertools import islice

from msgspec import Struct

from pools.campaigns.cron import checked_cron, checked_zone, last_time, times_after
from pools.fleet.errors import InputError

_OPENINGS_TRIED = 10


class StartWindow(Struct, frozen=True, forbid_unknown_fields=True):
    """Both ends are cron schedules, so both follow the local clock."""

    opens: str
    closes: str
    time_zone: str

    def is_open(self, now: datetime) -> bool:
        opened, closed = (last_time(each, self.time_zone, now) for each in (self.opens, self.closes))
        return opened is not None and (closed is None or opened > closed)

    def next_open(self, now: datetime) -> datetime | None:
        """`now` itself if it is open, and None if it never opens."""
        if self.is_open(now):
            return now
        tried = islice(times_after(self.opens, self.time_zone, now), _OPENINGS_TRIED)
        return next(filter(self.is_open, tried), None)


def checked_window(window: StartWindow, now: datetime) -> StartWindow:
    zone = checked_zone("window", window.time_zone)
    opens, closes = (checked_cron("window", each, now) for each in (window.opens, window.closes))
    window = StartWindow(opens, closes, zone)
    if window.next_open(now) is None:
        raise InputError("window: it closes whenever it opens, so no step could start.")
    return window

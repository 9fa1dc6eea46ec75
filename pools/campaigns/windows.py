"""The recurring times in which steps may start."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from msgspec import Struct

from pools.fleet.errors import InputError

# The schedule counts in local time, which repeats when clocks go back. So each search starts this far off.
_LARGEST_CLOCK_CHANGE = timedelta(hours=2)
_OPENINGS_TRIED = 10


class StartWindow(Struct, frozen=True, forbid_unknown_fields=True):
    """Both ends are cron schedules, so both follow the local clock."""

    opens: str
    closes: str
    time_zone: str

    def is_open(self, now: datetime) -> bool:
        opened, closed = self._last(self.opens, now), self._last(self.closes, now)
        return opened is not None and (closed is None or opened > closed)

    def next_open(self, now: datetime) -> datetime | None:
        """`now` itself if it is open, and None if it never opens."""
        if self.is_open(now):
            return now
        later = (each for each in self._times(self.opens, now - _LARGEST_CLOCK_CHANGE) if each > now)
        tried = (each for each, _ in zip(later, range(_OPENINGS_TRIED), strict=False))
        return next(filter(self.is_open, tried), None)

    def _last(self, schedule: str, now: datetime) -> datetime | None:
        times = self._times(schedule, now + _LARGEST_CLOCK_CHANGE, reverse=True)
        return next((each for each in times if each <= now), None)

    def _times(self, schedule: str, start: datetime, reverse: bool = False) -> Iterator[datetime]:
        local = start.astimezone(ZoneInfo(self.time_zone))
        return (each.astimezone(UTC) for each in CronSim(schedule, local, reverse=reverse))


def checked_window(window: StartWindow, now: datetime) -> StartWindow:
    zone = _zones().get(window.time_zone.strip().lower())
    if zone is None:
        raise InputError(f"window: {window.time_zone[:60]!r} is not a time zone, such as Europe/Berlin.")
    for schedule in (window.opens, window.closes):
        try:
            if len(schedule) > 200 or len(schedule.split()) != 5:
                raise CronSimError("It takes five fields")
            CronSim(schedule, now)
        except CronSimError as error:
            message = f"window: {schedule[:60]!r} is not a cron schedule, such as 0 22 * * mon-thu. {error}."
            raise InputError(message) from None
    window = StartWindow(" ".join(window.opens.split()), " ".join(window.closes.split()), zone)
    if window.next_open(now) is None:
        raise InputError("window: it closes whenever it opens, so no step could start.")
    return window


@lru_cache(maxsize=1)
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}

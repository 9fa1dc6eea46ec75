"""Cron schedules on the clock of a time zone, for windows and for campaigns that repeat."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from pools.fleet.errors import InputError

# A schedule counts in local time, which repeats when clocks go back. So each search starts this far off.
_LARGEST_CLOCK_CHANGE = timedelta(hours=2)


def times_after(cron: str, zone: str, now: datetime) -> Iterator[datetime]:
    return (each for each in _times(cron, zone, now - _LARGEST_CLOCK_CHANGE) if each > now)


def last_time(cron: str, zone: str, now: datetime) -> datetime | None:
    times = _times(cron, zone, now + _LARGEST_CLOCK_CHANGE, reverse=True)
    return next((each for each in times if each <= now), None)


def _times(cron: str, zone: str, start: datetime, reverse: bool = False) -> Iterator[datetime]:
    return (each.astimezone(UTC) for each in CronSim(cron, start.astimezone(ZoneInfo(zone)), reverse=reverse))


def checked_cron(field: str, cron: str, now: datetime) -> str:
    try:
        if len(cron) > 200 or len(cron.split()) != 5:
            raise CronSimError("It takes five fields")
        CronSim(cron, now)
    except CronSimError as error:
        message = f"{field}: {cron[:60]!r} is not a cron schedule, such as 0 22 * * mon-thu. {error}."
        raise InputError(message) from None
    return " ".join(cron.split())


def checked_zone(field: str, name: str) -> str:
    if zone := _zones().get(name.strip().lower()):
        return zone
    raise InputError(f"{field}: {name[:60]!r} is not a time zone, such as Europe/Berlin.")


@lru_cache(maxsize=1)
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}

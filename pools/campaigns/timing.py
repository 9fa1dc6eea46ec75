"""When a campaign starts, and when it repeats."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import islice, pairwise
from typing import Annotated

from cronsim import CronSim
from msgspec import Meta, Struct

from pools.campaigns.cron import checked_cron, checked_zone, times_after
from pools.fleet.errors import InputError
from pools.status.wording import duration, moment

# A campaign holds its pools while it waits, so a slip in the year must not pass.
LONGEST_WAIT = timedelta(days=180)
DEFAULT_CAP = 50
MAX_CAP = 100_000
# The last three fields of the schedules that the form offers, and that pages put in words.
REPEAT_DAYS = {
    "* * *": "every day",
    "* * mon-fri": "every weekday",
    **{
        f"* * {day[:3].lower()}": f"every {day}"
        for day in ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
    },
    "1 * *": "on the 1st of each month",
}
_DAYS_SAMPLED = 370


class Repeat(Struct, frozen=True, forbid_unknown_fields=True):
    schedule: str  # cron
    time_zone: str
    max_machines: Annotated[int, Meta(ge=1, le=MAX_CAP)] = DEFAULT_CAP  # in each run

    def next_after(self, now: datetime) -> datetime | None:
        return next(times_after(self.schedule, self.time_zone, now), None)

    @property
    def days_and_time(self) -> tuple[str, str] | None:
        """A key of `REPEAT_DAYS` and HH:MM. None for a schedule that says more than those."""
        minute, hour, days = self.schedule.lower().split(" ", 2)
        is_plain = minute.isdecimal() and hour.isdecimal() and days in REPEAT_DAYS
        return (days, f"{int(hour):02}:{int(minute):02}") if is_plain else None

    @property
    def in_words(self) -> str:
        if plain := self.days_and_time:
            return f"{REPEAT_DAYS[plain[0]]} at {plain[1]}, {self.time_zone}"
        return f"on the schedule “{self.schedule}”, {self.time_zone}"

    @property
    def longest_gap(self) -> timedelta:
        """Between two runs, leaving out the hour that a change of the clocks adds."""
        return _longest_gap(self.schedule)


@lru_cache(maxsize=256)
def _longest_gap(cron: str) -> timedelta:
    # Days and times of day are taken apart, since a year can have half a million runs.
    start = datetime(2000, 1, 1, tzinfo=UTC)
    parsed = CronSim(cron, start)
    minutes = sorted(60 * hour + minute for hour in parsed.hours for minute in parsed.minutes)
    days = islice(CronSim(f"0 0 {cron.split(' ', 2)[2]}", start), _DAYS_SAMPLED)
    within = [timedelta(minutes=later - earlier) for earlier, later in pairwise(minutes)]
    between = max(later - earlier for earlier, later in pairwise(days))
    return max([between - timedelta(minutes=minutes[-1] - minutes[0]), *within])


def checked_repeat(repeat: Repeat, now: datetime) -> Repeat:
    schedule, zone = checked_cron("repeat", repeat.schedule, now), checked_zone("repeat", repeat.time_zone)
    repeat = Repeat(schedule, zone, repeat.max_machines)
    if repeat.next_after(now) is None:
        raise InputError(f"repeat: {schedule!r} names no time that will come.")
    return repeat


def parse_start(given: object, now: datetime) -> datetime:
    text = re.sub(r"\s*(UTC|Z)$", "Z", str(given).strip().upper())
    example = (
        f"such as {now + timedelta(days=1):%Y-%m-%d}T22:00Z or {now + timedelta(days=1):%Y-%m-%d}T22:00+01:00"
    )
    try:
        start = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"not_before: {str(given)[:60]!r} is not a time, {example}.") from None
    if start.tzinfo is None:
        raise InputError(
            f"not_before: {str(given)[:60]!r} has no time zone. Give a time with one, {example}."
        )
    if start <= now:
        raise InputError(
            f"not_before: that time has passed. It is now {moment(now)}. Leave it out to start at once."
        )
    if start > now + LONGEST_WAIT:
        longest = duration(LONGEST_WAIT.total_seconds())
        raise InputError(
            f"not_before: a campaign holds its pools while it waits, so it waits {longest} at most."
        )
    return start.astimezone(UTC)

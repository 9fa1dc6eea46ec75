"""A problem as one reader sees it at one time."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from msgspec.structs import replace

from pools.fleet.problems import Reach, Sighting, place_order, reach_of
from pools.history.problems.models import Ending, Occurrence
from pools.status.health.findings import LEVELS


@dataclass(frozen=True)
class Problem:
    occurrences: list[Occurrence]
    at: datetime
    opened_at: datetime
    past: bool = False  # `at` is an earlier moment, at which all these occurrences were open

    @property
    def id(self) -> str:
        return self.occurrences[0].problem

    @cached_property
    def current(self) -> list[Occurrence]:
        """Where it is open. All of them, once it has closed."""
        still = [each for each in self.occurrences if self.past or each.closed_at is None]
        return sorted(still or self.occurrences, key=lambda each: place_order(each.sighting))

    @cached_property
    def closed_at(self) -> datetime | None:
        ends = [each.closed_at for each in self.occurrences if each.closed_at]
        return max(ends) if len(ends) == len(self.occurrences) else None

    @property
    def is_open(self) -> bool:
        return self.past or self.closed_at is None

    @property
    def seconds(self) -> float:
        """How long it had lasted at that time."""
        return (min(self.closed_at or self.at, self.at) - self.opened_at).total_seconds()

    @property
    def last_to_close(self) -> Occurrence | None:
        return next(
            (each for each in self.occurrences if self.closed_at and each.closed_at == self.closed_at), None
        )

    @property
    def ending(self) -> Ending | None:
        return Ending(self.last_to_close.ending) if self.last_to_close else None

    @cached_property
    def reach(self) -> Reach:
        return reach_of(map(self._sighting, self.current))

    @property
    def out_of_sight(self) -> bool:
        return not self.past and all(each.out_of_sight for each in self.current)

    @property
    def reopenings(self) -> int:
        return max(each.reopenings for each in self.current)

    @property
    def raised_at(self) -> datetime:
        return max(each.raised_at for each in self.current)

    @cached_property
    def acknowledged(self) -> bool:
        """Or silenced. A problem that has reached a further pool is no longer either."""
        return all(each.is_quiet(min(each.closed_at or self.at, self.at)) for each in self.current)

    @cached_property
    def acknowledgement(self) -> Occurrence | None:
        """The occurrence with the latest one that holds, even if the problem has spread since."""
        quiet = [each for each in self.current if each.is_quiet(min(each.closed_at or self.at, self.at))]
        return max(quiet, key=lambda each: each.acknowledged_at or self.at, default=None)

    def _sighting(self, row: Occurrence) -> Sighting:
        """With its level at that time, or its worst once it is over."""
        levels = [(datetime.fromisoformat(at), level) for at, level in row.levels if level]
        if self.is_open:
            level = next((level for at, level in reversed(levels) if at <= self.at), levels[0][1])
        else:
            level = next(each for each in LEVELS if any(each == level for _, level in levels))
        return replace(row.sighting, finding=replace(row.sighting.finding, level=level, since=row.opened_at))

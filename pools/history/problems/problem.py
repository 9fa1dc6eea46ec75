"""A problem as one reader sees it at one time."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from msgspec.structs import replace

from pools.fleet.problems import Reach, Sighting, place_order
from pools.history.problems.models import Ending, Fault
from pools.status.health.findings import LEVELS


@dataclass(frozen=True)
class ShownFault:
    """A fault as of one time. It hides what happened later."""

    row: Fault
    at: datetime
    past: bool = False

    @property
    def closed_at(self) -> datetime | None:
        end = self.row.closed_at
        return None if end and self.past and end > self.at else end

    @cached_property
    def sighting(self) -> Sighting:
        """With its worst level once it is over."""
        row = self.row
        seen = row.first_sighting if self.past else row.sighting
        level = LEVELS[row.worst_rank] if self.closed_at else seen.finding.level
        return replace(seen, finding=replace(seen.finding, level=level, since=row.opened_at))

    @property
    def is_quiet(self) -> bool:
        return self.row.is_quiet(self.closed_at or self.at)


@dataclass(frozen=True)
class Problem:
    faults: list[ShownFault]
    at: datetime
    opened_at: datetime
    past: bool = False

    @property
    def id(self) -> str:
        return self.faults[0].row.problem

    @cached_property
    def current(self) -> list[ShownFault]:
        """Its open faults. All of them, once it has closed."""
        still = [each for each in self.faults if each.closed_at is None]
        return sorted(still or self.faults, key=lambda each: place_order(each.sighting))

    @cached_property
    def by_place(self) -> "list[Problem]":
        """Its part in each pool, cluster or controller that has it."""
        groups = defaultdict(list)
        for each in self.current:
            groups[each.sighting.place].append(each)
        return [
            Problem(group, self.at, min(each.row.opened_at for each in group), self.past)
            for group in groups.values()
        ]

    @cached_property
    def closed_at(self) -> datetime | None:
        ends = [each.closed_at for each in self.faults if each.closed_at]
        return max(ends) if len(ends) == len(self.faults) else None

    @property
    def is_open(self) -> bool:
        return self.closed_at is None

    @property
    def seconds(self) -> float:
        """How long it had lasted at that time."""
        return ((self.closed_at or self.at) - self.opened_at).total_seconds()

    @property
    def last_to_close(self) -> Fault | None:
        last = (each.row for each in self.current if self.closed_at and each.closed_at == self.closed_at)
        return next(last, None)

    @property
    def ending(self) -> Ending | None:
        return Ending(self.last_to_close.ending) if self.last_to_close else None

    @cached_property
    def reach(self) -> Reach:
        return Reach(each.sighting for each in self.current)

    @property
    def out_of_sight(self) -> bool:
        return not self.past and all(each.row.out_of_sight for each in self.current)

    @property
    def reopenings(self) -> int:
        return max(each.row.reopenings for each in self.current)

    @property
    def is_burst(self) -> bool:
        """Whether its places are together only because they failed at the same time."""
        return len({each.sighting.cause for each in self.current if each.row.in_burst}) > 1

    @property
    def as_of(self) -> datetime:
        """An acknowledgement with this time covers these faults as they are, and no later ones."""
        return max(each.row.listed_at for each in self.current)

    @cached_property
    def unacknowledged(self) -> int:
        return sum(not each.is_quiet for each in self.current)

    @property
    def acknowledged(self) -> bool:
        """Or silenced, in every one of its faults."""
        return not self.unacknowledged

    @cached_property
    def acknowledgement(self) -> Fault | None:
        """The fault with the latest note, which stays on show when the problem outgrows it."""
        if not any(each.row.acknowledged_at for each in self.faults):
            return None  # This saves sorting a burst's faults.
        among = self.current if self.acknowledged else self.faults
        noted = [
            (each.row.acknowledged_at, each.row.key, each.row) for each in among if each.row.acknowledged_at
        ]
        return max(noted, key=lambda each: each[:2])[2] if noted else None

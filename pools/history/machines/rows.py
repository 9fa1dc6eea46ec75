"""What passes between the mirror's thread and the timeline's SQL writer."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from pools.history.entries import NewEntry
from pools.history.location import Location
from pools.history.machines.changes import FollowedPool
from pools.history.machines.lives import FollowedMachine
from topology.mirror.keys import Holder
from topology.records import ClusterKey

# While the database is down, this many entries, and as many machines, wait in memory. Then the oldest are
# dropped.
MAX_WAITING = 500_000


@dataclass
class Remembered:
    """What earlier workers stored."""

    until: datetime | None = None
    pools: list[FollowedPool] = field(default_factory=list)
    machines: list[FollowedMachine] = field(default_factory=list)
    departed_instances: list[int] = field(default_factory=list)  # oldest first


@dataclass
class TimelineRows:
    """Unsaved rows, with when each was observed. A later version of a row replaces an earlier one."""

    entries: dict[int, NewEntry] = field(default_factory=dict)
    machines: dict[int, tuple[datetime, FollowedMachine]] = field(default_factory=dict)
    pools: dict[Holder, tuple[datetime, FollowedPool | None]] = field(default_factory=dict)  # None forgets it
    mistaken: set[int] = field(default_factory=set)  # instances that turned out to have Machines
    until: datetime | None = None

    def __bool__(self) -> bool:
        return bool(self.entries or self.machines or self.pools or self.mistaken or self.until)

    def add(self, entries: Iterable[NewEntry]) -> None:
        self.entries.update((each.key, each) for each in entries)

    def absorb(self, later: "TimelineRows") -> None:
        self.entries |= later.entries
        self.machines |= later.machines
        self.pools |= later.pools
        self.mistaken |= later.mistaken
        self.until = later.until or self.until
        for waiting in (self.entries, self.machines):
            for key in list(islice(waiting, max(0, len(waiting) - MAX_WAITING))):
                del waiting[key]


def holder_of(location: Location) -> Holder:
    return location.pool if location.pool_name else ClusterKey(location.namespace, location.cluster)

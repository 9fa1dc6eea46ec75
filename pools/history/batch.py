"""What passes between the detectors and the database. It is plain data, so that Redis can hold it too."""

from collections.abc import Iterable
from copy import copy
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from pools.fleet.problems import Sighting
from pools.history.entries import NewEntry
from pools.history.location import Labels, Location
from pools.history.machines.changes import FollowedPool
from pools.history.machines.lives import FollowedMachine
from pools.history.rollouts.known import Known
from pools.history.rollouts.notifications import Notice
from pools.history.rollouts.rollout_record import RolloutRecord
from topology.records import PoolKey

# While the database is down, this many rows of each sort wait. Then the oldest are dropped.
MAX_WAITING = 500_000

_Holder = tuple[str, ...]  # a PoolKey or a ClusterKey; msgspec cannot decode a union of the two


class Observation(NamedTuple):
    """How one thing that is or was wrong looked at one time."""

    key: int
    location: Location
    sighting: Sighting  # as last seen
    at: datetime
    ending: str = ""  # an Ending, if it is over
    out_of_sight: bool = False
    after_gap: bool = False
    blind_spots: frozenset[str] = frozenset()  # what could not be seen there, though this could


class Size(NamedTuple):
    desired: int | None = None
    ready: int | None = None
    gone: bool = False


class VersionCounts(NamedTuple):
    machines: dict[str, int]
    labels: dict[str, str | None]  # None for a label in which the namespace's pools differ


class HistoryBatch(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Unsaved rows, some with the time at which they were observed. None forgets a pool."""

    entries: dict[int, NewEntry] = {}
    machines: dict[int, tuple[datetime, FollowedMachine]] = {}
    mistaken: dict[int, None] = {}  # instances that turned out to have Machines
    pools: dict[_Holder, tuple[datetime, FollowedPool | None]] = {}
    rollouts: dict[str, tuple[RolloutRecord, Labels | None]] = {}
    known: dict[PoolKey, tuple[datetime, Known | None]] = {}
    notices: dict[tuple[str, str], Notice] = {}
    sizes: dict[tuple[PoolKey, datetime], Size] = {}
    versions: dict[tuple[str, datetime], VersionCounts] = {}  # by namespace
    observations: dict[tuple[int, datetime], Observation] = {}
    still_wrong: dict[int, datetime] = {}  # when each open problem was last seen
    watches: dict[datetime, datetime] = {}  # the start and end of each period of live data

    def __len__(self) -> int:
        return sum(map(len, self.parts().values()))

    def parts(self) -> dict[str, dict[Any, Any]]:
        return asdict(self)

    def namespaces(self) -> set[str]:
        """Those whose machines, rollouts, sizes or problems it changes."""
        found = {life.location.namespace for _, life in self.machines.values()}
        found.update(record.key.namespace for record, _ in self.rollouts.values())
        found.update(key.namespace for key, _ in self.sizes)
        return found | {each.location.namespace for each in self.observations.values()}

    def add(self, entries: Iterable[NewEntry]) -> None:
        self.entries.update((each.key, each) for each in entries)

    def absorb(self, later: "HistoryBatch") -> None:
        """A later version of a row replaces an earlier one."""
        for name, rows in self.parts().items():
            rows.update(getattr(later, name))
            if len(rows) > MAX_WAITING:
                for key in list(islice(rows, len(rows) - MAX_WAITING)):
                    del rows[key]

    def halves(self) -> tuple["HistoryBatch", "HistoryBatch"]:
        """In the order of the fields, which is an order in which the rows can be saved."""
        halves, middle = (HistoryBatch(), HistoryBatch()), len(self) // 2
        rows = ((name, *row) for name, rows in self.parts().items() for row in rows.items())
        for number, (name, key, value) in enumerate(rows):
            getattr(halves[number >= middle], name)[key] = value
        return halves


def merged(batches: Iterable[HistoryBatch]) -> HistoryBatch:
    whole = HistoryBatch()
    for each in batches:
        whole.absorb(each)
    return whole


class Remembered(Struct, forbid_unknown_fields=True):
    """What the detectors need in order to carry on from an earlier worker."""

    until: datetime | None = None  # the last moment with live data
    pools: list[FollowedPool] = []
    machines: list[FollowedMachine] = []
    departed_instances: list[int] = []  # oldest first
    known: dict[PoolKey, tuple[datetime, Known]] = {}
    rollouts: list[RolloutRecord] = []  # the open ones, oldest first
    namespaces: set[str] = set()  # those with version samples

    def apply(self, batch: HistoryBatch) -> None:
        """Becomes what the database would give after saving the batch. It copies what detectors change."""
        self.until = max(filter(None, (self.until, *batch.watches.values())), default=None)
        self.pools = [each for each in self.pools if each.location.holder not in batch.pools]
        self.pools += (copy(each) for _, each in batch.pools.values() if each)
        lives = {each.id: each for each in self.machines}
        lives |= {id: copy(life) for id, (_, life) in batch.machines.items()}
        self.machines = [each for each in lives.values() if not (each.finished or each.id in batch.mistaken)]
        self.departed_instances += (id for id, each in lives.items() if each.gone_at and not each.uid)
        self.known = {key: (at, copy(each)) for key, (at, each) in (self.known | batch.known).items() if each}
        self.rollouts = [each for each in self.rollouts if each.id not in batch.rollouts]
        self.rollouts += (each.copy() for each, _ in batch.rollouts.values() if not each.ended_at)
        self.namespaces.update(namespace for namespace, _ in batch.versions)

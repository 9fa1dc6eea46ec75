"""Filters, counts and sorts the fleet's machines, for the page, its export and the API alike.

There can be 100,000 of them, so each pass over the machines is a built-in that runs no Python code per row.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain, compress
from operator import attrgetter
from typing import Any

from pools.fleet.ages import AgeRange, parse_age
from pools.fleet.errors import InputError
from pools.fleet.listing import version_order
from pools.fleet.versions import matches_version
from pools.fleet.view import FleetView
from pools.status.machine_rows import STATE_ORDER, MachineRow

NOT_REPORTED = "none"
# The bands that machines are counted in. Any other age can be asked for.
AGES = {
    "under-1d": "Under 1 day",
    "1-7d": "1 to 7 days",
    "7-30d": "7 to 30 days",
    "30-90d": "30 to 90 days",
    "over-90d": "Over 90 days",
}
_AGE_EDGES = (90, 30, 7, 1)

_PATHS = {
    "attention": "status.state.problem",
    "state": "status.state.state",
    **{name: f"home.{name}" for name in ("management", "namespace", "cluster", "pool")},
    "age": "created",
    **{name: f"build.{name}" for name in ("zone", "version", "os_image", "kernel", "runtime")},
    "image": "build.image",
    "instance_type": "build.instance_type",
    "spot": "build.spot",
    "marked": "status.marked",
}
MACHINE_FACETS = tuple(_PATHS)
YES_OR_NO = ("attention", "spot", "marked")
MACHINE_SORTS = ("name", *MACHINE_FACETS[1:])
DEFAULT_MACHINE_SORT = "state"
_FIXED_CHOICES = {
    "state": STATE_ORDER,
    **dict.fromkeys(YES_OR_NO, ("true", "false")),
}
_SYNONYMS = {"yes": "true", "1": "true", "no": "false", "0": "false"}


def chosen_filters(asked: Mapping[str, Any]) -> dict[str, str]:
    """The facets that are filtered, in lower case. Raises InputError for a value that none can have."""
    chosen = {}
    for name in MACHINE_FACETS:
        if typed := (asked.get(name) or "").strip().lower():
            chosen[name] = typed = _SYNONYMS.get(typed, typed) if name in YES_OR_NO else typed
            if typed not in _FIXED_CHOICES.get(name, (typed,)):
                raise InputError(f"{name}: {typed[:40]!r} is not one of {', '.join(_FIXED_CHOICES[name])}.")
    return chosen


def accepts(name: str, typed: str, value: str) -> bool:
    """Whether a filter, in lower case, takes machines with this value."""
    if name == "version" and value != NOT_REPORTED:
        return matches_version(typed, value)
    return value.lower() == typed


def _as_text(value: str | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else value or NOT_REPORTED


class MachineListing:
    """The machines in a view that match `asked`: any of MACHINE_FACETS, and words in `q`."""

    def __init__(self, view: FleetView, asked: Mapping[str, Any]) -> None:
        self.filters = chosen_filters(asked)
        age = self.filters.get("age", NOT_REPORTED)
        self.age_range: AgeRange | None = None if age == NOT_REPORTED else parse_age(age)
        self._view = view
        self._q = asked.get("q") or ""
        now = view.now.timestamp()
        self._age_position = partial(bisect_right, [1, *(now - days * 86400 for days in _AGE_EDGES)])
        self._ages = ("", *reversed(AGES))
        self._tallies: dict[str, Counter[str]] = {}
        self._passing: dict[tuple[str, ...], list[MachineRow]] = {}

    @property
    def machines(self) -> list[MachineRow]:
        return self.but_for()

    def but_for(self, *names: str) -> list[MachineRow]:
        """What would match without the filters on these facets."""
        return self._matching(tuple(name for name in self.filters if name not in names))

    def choices(self, name: str) -> Counter[str]:
        """For each value of a facet, how many machines choosing it would give."""
        if name not in self._tallies:
            self._tallies[name] = self.tally(name, self.but_for(name))
        return self._tallies[name]

    def tally(self, name: str, machines: Iterable[MachineRow]) -> Counter[str]:
        counts: Counter[str] = Counter()
        for value, count in Counter(self._column(name, machines)).items():
            counts[_as_text(value)] += count
        return counts

    def ordered(self, sort: str) -> list[MachineRow]:
        """Ties stay in the order of namespace, pool and name, so that pages do not overlap."""
        name, backwards = sort.removeprefix("-"), sort.startswith("-")
        key: Callable[[MachineRow], Any] = attrgetter(
            {"state": "rank", "name": "name"}.get(name) or _PATHS[name]
        )
        if name == "version":
            orders = {each: version_order(each) for each in set(self._column(name, self.machines))}
            return sorted(self.machines, key=lambda each: orders[each.build.version], reverse=backwards)
        if name == "age":
            dated = sorted(filter(key, self.machines), key=key, reverse=not backwards)
            return dated + [each for each in self.machines if not each.created]
        return sorted(self.machines, key=key, reverse=backwards)

    def _column(self, name: str, machines: Iterable[MachineRow]) -> Iterator[Any]:
        values = map(attrgetter(_PATHS[name]), machines)
        return map(self._ages.__getitem__, map(self._age_position, values)) if name == "age" else values

    def _matching(self, names: tuple[str, ...]) -> list[MachineRow]:
        if not names:
            return self._candidates
        if names not in self._passing:
            machines, name = self._matching(names[:-1]), names[-1]
            self._passing[names] = list(compress(machines, self._passes(name, machines)))
        return self._passing[names]

    def _passes(self, name: str, machines: list[MachineRow]) -> Iterator[bool]:
        if name == "age" and self.age_range:
            times = self.age_range.creation_times(self._view.now)
            return map(times.__contains__, map(attrgetter("created"), machines))
        column = list(self._column(name, machines))
        taken = {value for value in set(column) if accepts(name, self.filters[name], _as_text(value))}
        return map(taken.__contains__, column)

    @cached_property
    def _candidates(self) -> list[MachineRow]:
        return list(
            chain.from_iterable(
                each.matching(self._q, self._view.selector) for each in self._view.machine_rows
            )
        )

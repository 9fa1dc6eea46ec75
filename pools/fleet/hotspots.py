"""Finds trouble that gathers in one zone, OS image or instance type."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

from pools.status.machine_rows import MachineRow

_FACETS = ("zone", "os_image", "instance_type")
_FEWEST = 3
_TIMES_WORSE = 4
# The G-test's value for odds of 1 in 1,000 that the gathering is chance.
_BEYOND_CHANCE = 10.83
_JUDGED = frozenset(("ready", "not-ready", "failed", "joining", "provisioning", "deleting"))


class Hotspot(NamedTuple):
    facet: str
    value: str
    troubled: int
    total: int
    others_troubled: int
    others: int
    within: str  # the pool or cluster that holds all of it, and the machines that it is compared with
    strength: float


def hotspots(machines: list[MachineRow]) -> list[Hotspot]:
    """The clearest first. Machines whose state is not known count on neither side."""
    troubled = [each for each in filter(attrgetter("status.state.problem"), machines) if _is_judged(each)]
    if len(troubled) < _FEWEST:
        return []
    states = map(attrgetter("status.state.state"), machines)
    judged = list(compress(machines, map(_JUDGED.__contains__, states)))
    found = [each for facet in _FACETS for each in _in_facet(facet, judged, troubled)]
    told: set[int] = set()
    kept = []
    for spot, members in sorted(found, key=lambda each: -each[0].strength):
        # One failed zone may hold a single instance type. That is one fact, not two.
        if len(members - told) * 2 > len(members):
            kept.append(spot)
            told |= members
    return kept


def _is_judged(machine: MachineRow) -> bool:
    return machine.state.state in _JUDGED


def _in_facet(
    facet: str, judged: list[MachineRow], troubled: list[MachineRow]
) -> Iterator[tuple[Hotspot, set[int]]]:
    value_of = attrgetter(f"build.{facet}")
    for value, count in Counter(filter(None, map(value_of, troubled))).most_common(2):
        if count < _FEWEST or count * 3 < len(troubled):
            continue
        here = [each for each in troubled if value_of(each) == value]
        within, peers = _peers(here, judged)
        totals = Counter(filter(None, map(value_of, peers)))
        bad = Counter(filter(None, map(value_of, filter(attrgetter("status.state.problem"), peers))))
        inside = bad[value], totals[value]
        outside = bad.total() - bad[value], totals.total() - totals[value]
        if inside[0] < _FEWEST or not outside[1]:
            continue
        strength = 2 * (_fit(*inside) + _fit(*outside) - _fit(bad.total(), totals.total()))
        if strength >= _BEYOND_CHANCE and inside[0] / inside[1] >= _TIMES_WORSE * outside[0] / outside[1]:
            yield Hotspot(facet, value, *inside, *outside, within, strength), set(map(id, here))


def _peers(troubled: list[MachineRow], judged: list[MachineRow]) -> tuple[str, list[MachineRow]]:
    """A broken pool or cluster says nothing about its image, unless its machines on other images are well."""
    where = "home.management", "home.namespace", "home.cluster"
    for noun, key in (("pool", attrgetter(*where, "home.pool")), ("cluster", attrgetter(*where))):
        ((place, count),) = Counter(map(key, troubled)).most_common(1)
        if len(troubled) - count < _FEWEST - 1 or count >= 0.8 * len(troubled):
            return f"{noun} {place[-1]}", list(compress(judged, map(place.__eq__, map(key, judged))))
    return "", judged


def _fit(troubled: int, total: int) -> float:
    """The log-likelihood of these counts at their own rate."""
    return sum(part * math.log(part / total) for part in (troubled, total - troubled) if part)

"""Finds the mass failures: the same thing going wrong in three pools or more within two minutes."""

from itertools import pairwise
from typing import NamedTuple

from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.spans import Spans
from tests.simulation.truth import DOWN

WINDOW, MARGIN, POOLS = 120, 10, 3


class Burst(NamedTuple):
    starts: list  # (subject, time) of every fault that may be a part of it
    sure: list  # those that must be
    together: Spans  # when three pools first surely showed it at once


def bursts(faults, sure):
    found = []
    for sort in sorted({subject.sort for subject in faults}):
        starts = [(each, at) for each in faults if each.sort == sort for at in faults[each].starts()]
        for chain in _chains(sorted(starts, key=lambda each: each[1])):
            if any(_pools(chain, at, at + WINDOW + MARGIN) >= POOLS for _, at in chain):
                # In a chain that is longer than the window, the manual does not say where the burst ends.
                clear = sort == DOWN and chain[-1][1] - chain[0][1] < WINDOW - MARGIN
                members = [each for each in chain if clear and not _may_flap(*each, faults, found)]
                found.append(_burst(chain, members, faults, sure))
    return found


def _chains(starts):
    chains = []
    for subject, at in starts:
        if not chains or at - chains[-1][-1][1] > WINDOW + MARGIN:
            chains.append([])
        chains[-1].append((subject, at))
    return chains


def _pools(starts, since, until):
    return len({subject.pool for subject, at in starts if since <= at <= until})


def _may_flap(subject, time, faults, earlier_bursts):
    """Such a Node has a finding of its own."""
    recent = (at for at in faults[subject].starts() if time - HOUR - 2 * MINUTE < at < time)
    return sum(all((subject, at) not in each.sure for each in earlier_bursts) for at in recent) >= 2


def _burst(chain, members, faults, sure):
    seen = {(subject, at): sure[subject].between(*faults[subject].around(at)) for subject, at in members}
    edges = sorted({edge for spans in seen.values() for pair in spans for edge in pair})
    together = Spans(
        (start, end)
        for start, end in pairwise(edges)
        if len({subject.pool for (subject, _), spans in seen.items() if start in spans}) >= POOLS
    )
    # If it ends and others fail soon after, they may be a burst of their own.
    first = Spans(list(together)[:1])
    return Burst(chain, [start for start, spans in seen.items() if spans & first], first)

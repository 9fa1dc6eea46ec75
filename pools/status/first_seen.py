"""When we first saw the states that no object dates, such as being an orphan."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from pools.status.health.findings import Finding
from topology.records import Ref

StateKey = tuple[str, Ref | None]
"""The code and the subject of the finding that a state becomes. The subject is None for a whole pool's."""


class Start(NamedTuple):
    since: datetime | None  # None if it was there when we first looked, and nothing reports its start
    waits_from: datetime | None  # its threshold counts from here. None if that has passed.
    detail: object = None  # if this changes, the state starts again


Starts = dict[StateKey, Start]


class FirstSeen(Struct, frozen=True):
    """What the last judgement of a pool or a cluster found."""

    starts: Starts = {}
    watching: bool = False  # whether a state that is not among them has only just begun
    taking_over: bool = False  # another worker made the last judgement, and its unfinished waits are lost
    inherited: bool = False  # the faults that such workers left open are known


FIRST_LOOK = FirstSeen()


def starts_of(open_findings: Iterable[Finding]) -> Starts:
    """For a worker that takes over. These have already waited out their thresholds."""
    return {
        (each.code, subject): Start(each.since, None)
        for each in open_findings
        for subject in (each.subject, None)
    }

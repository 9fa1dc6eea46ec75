"""What one controller pass deletes, and the result of repeated passes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

from msgspec import Struct


class Candidate(Struct, frozen=True):
    """A machine, as the controller that chooses sees it."""

    name: str
    age: float = 0  # seconds
    zone: str = ""
    marked: bool = False
    deleting: bool = False
    updating: bool = False
    unhealthy: bool = False
    outdated: bool = False
    ready: bool = True
    doomed: bool = False  # the cloud reports it failed or being deleted


class Choice(Struct, frozen=True):
    """All of `certain`, and any `count` of `among`."""

    certain: frozenset[str] = frozenset()
    among: frozenset[str] = frozenset()
    count: int = 0


class Victims(Struct, frozen=True):
    certain: frozenset[str] = frozenset()  # deleted in every outcome
    possible: frozenset[str] = frozenset()  # deleted in some outcomes


def names(machines: Iterable[Candidate]) -> frozenset[str]:
    return frozenset(machine.name for machine in machines)


def first(count: int, machines: Iterable[Candidate], key: Callable[[Candidate], Any]) -> Choice:
    """The first few in sort order, where ties may go either way."""
    taken: set[str] = set()
    for _, tied in groupby(sorted(machines, key=key), key):
        group, left = names(tied), count - len(taken)
        if left <= 0:
            break
        if len(group) > left:
            return Choice(frozenset(taken), group, left)
        taken |= group
    return Choice(frozenset(taken))


def in_any_of(outcomes: Iterable[Victims]) -> Victims:
    outcomes = list(outcomes)
    certain = frozenset.intersection(*(outcome.certain for outcome in outcomes))
    reached = frozenset().union(*(outcome.certain | outcome.possible for outcome in outcomes))
    return Victims(certain, reached - certain)


def settle(one_pass: Callable[[Sequence[Candidate]], Choice], machines: Sequence[Candidate]) -> Victims:
    """Repeats passes until one chooses nothing.

    Following every draw would take forever on a large pool. Tied machines differ only in whether they count
    as ready, so two runs bound the rest: one draws the ready ones first, and one draws them last.
    """
    return in_any_of(_run(one_pass, machines, ready_first) for ready_first in (True, False))


def _run(
    one_pass: Callable[[Sequence[Candidate]], Choice], machines: Sequence[Candidate], ready_first: bool
) -> Victims:
    left = sorted(machines, key=lambda machine: machine.ready != ready_first)
    gone: set[str] = set()
    draws: list[frozenset[str]] = []
    while True:
        choice = one_pass(left)
        among = choice.among - choice.certain
        drawn = [machine.name for machine in left if machine.name in among][: choice.count]
        if not (choice.certain or drawn):
            break
        for ready in (True, False):
            draws.append(names(each for each in left if each.name in among and each.ready == ready))
        gone.update(choice.certain, drawn)
        left = [machine for machine in left if machine.name not in gone]
    # If every tied machine of one kind is deleted in the end, their deletion is certain.
    uncertain = frozenset().union(*(draw for draw in draws if not draw <= gone))
    return Victims(frozenset(gone - uncertain), uncertain)

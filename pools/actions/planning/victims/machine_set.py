"""A MachineSet deletes its highest-scoring Machines."""

import math
from collections.abc import Sequence

from pools.actions.planning.victims.choice import Candidate, Choice, first

_AGE_SCALE = 10 * 24 * 3600
# The controller reads the clock anew for each comparison, so Machines of one age swap places at random.
# Past this age the score no longer moves between two readings, and the name decides.
_SCORE_SETTLES = 310 * 24 * 3600


def one_pass(machines: Sequence[Candidate], excess: int, order: str) -> Choice:
    """One pass gives the final result, because Machines that are deleting score highest from then on."""

    def rank(machine: Candidate) -> tuple[float, str]:
        if (score := _fixed_score(machine, order)) is not None:
            return -score, machine.name
        by_age = 50 * (1 - math.exp(-max(machine.age, 0) / _AGE_SCALE))
        by_chance = 0 <= machine.age < _SCORE_SETTLES
        return -(by_age if order == "Oldest" else 50 - by_age), "" if by_chance else machine.name

    return first(excess, machines, rank)


def _fixed_score(machine: Candidate, order: str) -> float | None:
    if machine.deleting:
        return 100
    if machine.marked:
        return 80
    if machine.updating:
        return 75
    if machine.unhealthy:
        return 50
    return None if order in ("Oldest", "Newest") else 20

"""The two ways in which a MachinePool's provider chooses, named as in a profile's `scale_down`."""

from collections.abc import Sequence
from functools import partial

from pools.actions.planning.victims.choice import Candidate, Choice, first, names


def rank(order: str, machine: Candidate) -> float:
    return {"Oldest": -machine.age, "Newest": machine.age}.get(order, 0)


def marked_at_once(machines: Sequence[Candidate], replicas: int, order: str, max_unavailable: int) -> Choice:
    in_order = partial(rank, order)
    if urgent := [each for each in machines if each.doomed] or [each for each in machines if each.marked]:
        return Choice(names(urgent))
    ready = [machine for machine in machines if machine.ready]
    outdated = [machine for machine in machines if machine.outdated]
    excess = len(ready) - replicas
    if excess < 0:
        return Choice()
    if excess == 0:
        return first(min(max_unavailable, replicas), [each for each in ready if each.outdated], in_order)
    if excess <= len(outdated):
        return first(excess, outdated, in_order)
    # The remaining places are filled from all ready machines, so an outdated one can be chosen twice.
    rest = first(excess - len(outdated), ready, in_order)
    return Choice(names(outdated) | rest.certain, rest.among, rest.count)


def outdated_first(machines: Sequence[Candidate], replicas: int) -> Choice:
    excess = sum(machine.ready for machine in machines) - replicas
    candidates = [machine for machine in machines if machine.ready or machine.outdated]
    return first(excess, candidates, lambda machine: (not machine.outdated, not machine.marked))

"""Makes a tree small enough to read by grouping similar siblings. Exceptions stay separate."""

from collections.abc import Callable, Container
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from topology.graph.tree import Column, Vertex

MOST_EXCEPTIONS = 6
MOST_OPENED = 50
MOST_QUIET_POOLS = 8


class VertexStatus(Struct, frozen=True, gc=False):
    """A vertex's displayed status. Siblings with the same `word` can be grouped."""

    state: str
    word: str
    problem: bool = False
    quiet: bool = False  # healthy and not changing
    since: datetime | None = None
    cause: str = ""


StatusOf = Callable[[Vertex], VertexStatus]


def only_problems(vertex: Vertex, status_of: StatusOf) -> Vertex:
    """Keeps the paths to problems, and the whole chain of a machine that has one."""
    if vertex.column >= Column.MACHINE:
        return vertex
    return replace(
        vertex,
        children=tuple(
            only_problems(each, status_of) for each in vertex.children if _has_problem(each, status_of)
        ),
        attached=tuple(each for each in vertex.attached if status_of(each).problem),
    )


def fold(vertex: Vertex, status_of: StatusOf, opened: Container[str], most_quiet: int) -> Vertex:
    """Groups similar siblings.

    Up to `most_quiet` healthy ones stay separate; `opened` groups are expanded.
    """
    if vertex.column >= Column.MACHINE:
        return vertex
    groups: dict[tuple[bool, bool, Column, str], list[Vertex]] = {}
    for child in vertex.children:
        own = status_of(child)
        problem = own.problem or _has_problem_below(child, status_of)
        spent_set = child.column is Column.SET and not child.children
        # Never group non-empty MachineSets.
        word = child.id if child.column is Column.SET and not spent_set else own.word
        groups.setdefault((not problem, own.quiet and not problem, child.column, word), []).append(child)

    children = []
    for (_, quiet, column, word), members in sorted(groups.items(), key=lambda group: group[0][:2]):
        name = f"{vertex.id}/{column}/{word}" + ("" if quiet else "!")
        limit = {Column.POOL: MOST_QUIET_POOLS, Column.SET: 1}.get(column, most_quiet)
        if name in opened:
            shown = MOST_OPENED
        elif quiet:
            shown = limit if len(members) <= limit else 0
        else:
            shown = 2 * MOST_EXCEPTIONS if column is Column.POOL else MOST_EXCEPTIONS
        if len(members) == shown + 1:
            shown += 1  # a group of one saves nothing
        children += [fold(each, status_of, opened, most_quiet) for each in members[:shown]]
        if members[shown:]:
            children.append(_group(members[shown:], name, status_of))
    return replace(vertex, children=tuple(children))


def _group(members: list[Vertex], name: str, status_of: StatusOf, *, may_differ: bool = False) -> Vertex:
    """A vertex for a group, drawn like its first member.

    Machine groups keep their InfraMachines and Nodes.
    """
    first = members[0]
    below = [child for each in members for child in each.children] if first.column >= Column.MACHINE else []
    alike = [each for each in below if each.column is below[0].column]
    children = (_group(alike, name, status_of, may_differ=True),) if alike else ()
    # A group's members share a status by construction. Only their descendants can differ.
    mixed = may_differ and len({status_of(each).word for each in members}) > 1
    return replace(first, children=children, attached=(), folds=len(members), group=name, mixed=mixed)


def _has_problem(vertex: Vertex, status_of: StatusOf) -> bool:
    return status_of(vertex).problem or _has_problem_below(vertex, status_of)


def _has_problem_below(vertex: Vertex, status_of: StatusOf) -> bool:
    # A machine's status already includes that of its InfraMachine and its Node.
    return vertex.column < Column.MACHINE and any(
        _has_problem(each, status_of) for each in vertex.children + vertex.attached
    )

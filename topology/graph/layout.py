"""Places a tree on a grid, left to right.

Each vertex sits on the row of its first child, and edges turn only in the gutters, so none crosses a label.
"""

from collections.abc import Callable

from msgspec import Struct

from topology.graph.tree import Column, Vertex

BOX_HEIGHT = 42
ROW_HEIGHT = 50
GUTTER = 28
MARGIN = 4
CORNER = 6
ATTACHED_INDENT = 18


class Box(Struct, frozen=True):
    vertex: Vertex
    x: int
    y: int
    width: int


class Edge(Struct, frozen=True):
    path: str  # SVG path data
    dashed: bool


class Drawing(Struct, frozen=True):
    width: int
    height: int
    boxes: tuple[Box, ...]
    edges: tuple[Edge, ...]


def lay_out(root: Vertex, width_of: Callable[[Vertex], int]) -> Drawing:
    attached = {id(each) for vertex in root.walk() for each in vertex.attached}
    widths: dict[Column, int] = {}
    for vertex in root.walk():
        needed = width_of(vertex) + (ATTACHED_INDENT if id(vertex) in attached else 0)
        widths[vertex.column] = max(widths.get(vertex.column, 0), needed)
    lefts, right = {}, MARGIN - GUTTER
    for column in sorted(widths):
        lefts[column] = right + GUTTER
        right = lefts[column] + widths[column]

    boxes: list[Box] = []
    edges: list[Edge] = []

    def add_box(vertex: Vertex, row: int, indent: int = 0) -> Box:
        column = vertex.column
        boxes.append(Box(vertex, lefts[column] + indent, MARGIN + row * ROW_HEIGHT, widths[column] - indent))
        return boxes[-1]

    def place(vertex: Vertex, row: int) -> tuple[Box, int]:
        """Returns the vertex's box, and the first row below its subtree."""
        box = add_box(vertex, row)
        for offset, each in enumerate(vertex.attached, start=1):
            edges.append(_hanging(box, add_box(each, row + offset, ATTACHED_INDENT)))
        free = row
        for child in vertex.children:
            child_box, free = place(child, free)
            edges.append(_across(box, child_box))
        return box, max(free, row + 1 + len(vertex.attached))

    _, rows = place(root, 0)
    return Drawing(
        right + MARGIN, rows * ROW_HEIGHT - (ROW_HEIGHT - BOX_HEIGHT) + 2 * MARGIN, (*boxes,), (*edges,)
    )


def _across(owner: Box, owned: Box) -> Edge:
    x, y = owner.x + owner.width, owner.y + BOX_HEIGHT // 2
    if owned.y == owner.y:
        return Edge(f"M{x} {y}H{owned.x}", owned.vertex.orphan)
    return Edge(f"M{x} {y}h{GUTTER // 2}{_down_to(owned)}", owned.vertex.orphan)


def _hanging(owner: Box, owned: Box) -> Edge:
    return Edge(f"M{owner.x + ATTACHED_INDENT // 2} {owner.y + BOX_HEIGHT}{_down_to(owned)}", dashed=False)


def _down_to(box: Box) -> str:
    return f"V{box.y + BOX_HEIGHT // 2 - CORNER}q0 {CORNER} {CORNER} {CORNER}H{box.x}"

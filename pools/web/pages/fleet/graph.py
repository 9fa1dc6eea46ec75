"""Turns an ownership tree into labelled, linked boxes for templates/parts/_graph.html."""

from typing import Any

from django.utils.timezone import now
from msgspec import Struct

from pools.status.wording import counted, duration
from pools.web.links import best_url, machine_url, object_url, pool_url
from pools.web.visit import Visit
from topology.graph.fold import StatusOf, VertexStatus, fold, only_problems
from topology.graph.layout import BOX_HEIGHT, lay_out
from topology.graph.tree import Column, Vertex
from topology.names import shorten
from topology.records import ClusterKey, Machine

# Names are set in a monospaced font, so their width is known. The caption's is an upper estimate.
NAME_CHARACTER = 6.95
CAPTION_CHARACTER = 6.1
PADDING = 38
MOST_NAME = 28
MOST_CAPTION = 36


class Label(Struct, frozen=True):
    name: str
    caption: str
    title: str
    status: VertexStatus

    @property
    def width(self) -> int:
        return PADDING + round(max(len(self.name) * NAME_CHARACTER, len(self.caption) * CAPTION_CHARACTER))


def draw(visit: Visit, management: str, root: Vertex, status_of: StatusOf, most_quiet: int) -> dict[str, Any]:
    problems_only, opened = visit.query.get("graph") == "problems", visit.query.getlist("open")
    root = fold(only_problems(root, status_of) if problems_only else root, status_of, opened, most_quiet)
    labels = {id(vertex): _label(vertex, status_of(vertex)) for vertex in root.walk()}
    drawing = lay_out(root, lambda vertex: labels[id(vertex)].width)
    cluster = ClusterKey(root.ref.namespace, root.ref.name)
    return {
        "drawing": drawing,
        "box_height": BOX_HEIGHT,
        "boxes": [
            (box, labels[id(box.vertex)], _link(visit, management, box.vertex, cluster))
            for box in drawing.boxes
        ],
        "problems_only": problems_only,
        "no_problems": problems_only and not root.children,
        "opened": bool(opened),
    }


def _label(vertex: Vertex, status: VertexStatus) -> Label:
    kind, word = vertex.ref.kind, status.word
    if vertex.folds:
        noun = "pool" if vertex.column is Column.POOL else kind
        status = VertexStatus("plain", "in all") if vertex.mixed else status
        name = shorten(f"{vertex.folds:,} {status.word.lower()}", MOST_NAME)
        return Label(name, shorten(f"{noun}s", MOST_CAPTION), f"Unfold {counted(vertex.folds, noun)}", status)
    if status.problem and status.since:
        word = f"{word}, {duration((now() - status.since).total_seconds())}"
    title = f"{kind} {vertex.ref.name}" + (f": {word}. {status.cause}" if word else "")
    # The column says what a Machine is, so its state gets the room.
    caption = " · ".join(filter(None, [kind, word]))
    caption = caption if len(caption) <= MOST_CAPTION else word or kind
    # Node names that are host names differ before the first dot, and share their domain.
    name = vertex.ref.name
    if vertex.column is Column.NODE and len(name) > MOST_NAME:
        name = name.partition(".")[0]
    return Label(shorten(name, MOST_NAME), shorten(caption, MOST_CAPTION), title, status)


def _link(visit: Visit, management: str, vertex: Vertex, cluster: ClusterKey) -> str:
    if vertex.folds:
        query = visit.query.copy()
        if vertex.group not in query.getlist("open"):
            query.appendlist("open", vertex.group)
            return f"?{query.urlencode()}"
        if vertex.pool and vertex.column > Column.POOL:
            return f"{pool_url(management, vertex.pool)}?state=all#machines"
        return "#pools"
    if vertex.column is Column.NODE and isinstance(vertex.record, Machine):
        return machine_url(management, vertex.record.namespace, vertex.record.name)
    link = object_url if vertex.column is Column.CLUSTER and not vertex.record else best_url
    return link(management, vertex.ref, vertex.pool or cluster)

"""A timeline's rows as pages, exports and the API give them."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from django.urls import reverse

from pools.history.models import HistoryEntry
from pools.history.reading import UnwatchedTime
from pools.web.links import segment
from topology.text import safe_text

UNWATCHED = "unwatched"
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#!$@]|:(?=\S)(?!\d)|(?<=www)\.", re.IGNORECASE)


class ShownEntry(NamedTuple):
    at: datetime
    after: datetime | None  # set if the time is only known to lie between this and `at`
    kind: str
    text: str
    by: str
    management: str
    namespace: str = ""
    cluster: str = ""
    pool_kind: str = ""
    pool: str = ""
    machine: str = ""
    url: str = ""  # of the machine, problem, rollout or action

    @property
    def about(self) -> str:
        return self.machine or self.pool or self.cluster or self.management

    @property
    def timeline_url(self) -> str:
        """Of its pool or cluster, which may be gone."""
        kind, name = (self.pool_kind, self.pool) if self.pool else ("cluster", self.cluster)
        return timeline_url(self.management, self.namespace, kind, name) if name else ""


def timeline_url(management: str, namespace: str, kind: str, name: str) -> str:
    return reverse("timeline-of", args=[segment(each) for each in (management, namespace, kind, name)])


def shown(row: HistoryEntry | UnwatchedTime) -> ShownEntry:
    if isinstance(row, UnwatchedTime):
        return ShownEntry(row.end, row.start, UNWATCHED, row.text, "", row.management)
    place = row.place
    return ShownEntry(
        *(row.at, row.after, row.kind, row.text, row.by),
        *(place.management, place.namespace, place.cluster, place.pool_kind, place.pool_name),
        row.machine.name if row.machine else "",
        _url(row),
    )


def _url(entry: HistoryEntry) -> str:
    if entry.machine:
        return entry.machine.get_absolute_url()
    data = entry.data or {}
    route = next((each for each in ("problem", "rollout", "action") if each in data), None)
    return reverse(route, args=[data[route]]) if route else ""


def as_markdown(title: str, notes: Iterable[str], rows: Iterable[ShownEntry]) -> str:
    return "\n".join(_markdown_lines(title, notes, rows)) + "\n"


def _markdown_lines(title: str, notes: Iterable[str], rows: Iterable[ShownEntry]) -> Iterator[str]:
    yield from (f"# {_plain(title)}", "", " ".join(map(_plain, notes)), "")
    yield from ("| Time (UTC) | About | What happened | By |", "|---|---|---|---|")
    for row in rows:
        time = f"{row.at:%Y-%m-%d %H:%M:%S}"
        if row.after:
            time = f"Between {row.after:%Y-%m-%d %H:%M:%S} and {time}"
        yield f"| {time} | {_plain(row.about)} | {_plain(row.text)} | {_plain(row.by)} |"


def _plain(text: str) -> str:
    """So that text from a cluster or a user makes no link, image, tag or table cell."""
    return _MARKUP.sub(r"\\\g<0>", safe_text(" ".join(text.split())))

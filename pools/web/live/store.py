"""A web process's renderings of sections. The first load, the stream and the poll all get theirs here."""

import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pools.web.live.changes import listener
from pools.web.live.rendering import Rendering, render_section, revision_of
from pools.web.live.sections import Section
from pools.web.visit import Visit
from topology.mirror.topics import LABELS

# A rendering is made again after this long even with no change, for text that depends on the time.
REDRAW_SECONDS = 30
MOST_CHARACTERS = 20_000_000
MOST_PAGES = 2000
# Shorter than the time between a tab's polls, so that no tab gets older content than it shows.
_SHARE_SECONDS = 1.5
# What a section costs besides its text, such as its key and its digests.
_OVERHEAD = 1000


@dataclass
class _Slot:
    """The latest rendering of one section for one audience."""

    rendering: Rendering | None = None
    digests: object = None
    drawn_at: float = 0.0
    size: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def is_young(self, now: float) -> bool:
        return abs(now - self.drawn_at) < REDRAW_SECONDS


class _CheckedPage(NamedTuple):
    keys: list[Hashable]
    revision: str
    topics: frozenset[str]
    checked_at: float


class SectionStore:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()  # least recently used first
        self._pages: OrderedDict[Hashable, _CheckedPage] = OrderedDict()
        self._size = 0

    def renderings(
        self, visit: Visit, sections: Sequence[Section], checked_at: float, *, opening: bool
    ) -> list[Rendering]:
        """`checked_at` is the monotonic time before the sections' inputs were read."""
        found = [self.rendering(visit, each, opening=opening) for each in sections]
        keys = [_key(visit, each) for each in sections]
        page = visit.address, visit.principal
        with self._lock:
            self._pages[page] = _CheckedPage(keys, revision_of(found), topics_of(visit, sections), checked_at)
            self._pages.move_to_end(page)
            if len(self._pages) > MOST_PAGES:
                self._pages.popitem(last=False)
        return found

    def recent(self, visit: Visit, *, shared: bool) -> list[Rendering] | None:
        """The page as last checked, if no topic has changed since, or if others checked it a moment ago."""
        if not (page := self._pages.get((visit.address, visit.principal))):
            return None
        unchanged = listener.listening and not listener.changed_since(page.checked_at, page.topics)
        shared = shared and not (LABELS in page.topics and listener.changed_since(page.checked_at, [LABELS]))
        if not (unchanged or (shared and time.monotonic() - page.checked_at < _SHARE_SECONDS)):
            return None
        now, slots = time.time(), [self._slots.get(key) for key in page.keys]
        # Each rendering is read once, because another thread empties its slot to draw it again.
        found = [held for each in slots if each and (held := each.rendering) and each.is_young(now)]
        # A slower reader may since have drawn a section from older inputs.
        return found if revision_of(found) == page.revision else None

    def rendering(self, visit: Visit, section: Section, *, opening: bool = True) -> Rendering:
        """Of the callers that arrive together, one renders and the rest wait. A failure is not kept.

        A section's context may call it for a part that more readers can share.
        """
        key = _key(visit, section)
        digests = (
            [each.digest for each in section.inputs],
            visit.view.database_outage,
            visit.view.labels_digest,
        )
        reusable = not opening or all(each.exact for each in section.inputs)
        with self._lock:
            slot = self._slots.setdefault(key, _Slot())
            self._slots.move_to_end(key)
        with slot.lock:
            if slot.rendering and reusable and slot.digests == digests and slot.is_young(time.time()):
                return slot.rendering
            slot.rendering = None
            try:
                rendering = render_section(section, visit)
                slot.rendering, slot.digests, slot.drawn_at = rendering, digests, time.time()
                return rendering
            finally:
                self._resize(key, slot)

    def _resize(self, key: Hashable, slot: _Slot) -> None:
        with self._lock:
            if self._slots.get(key) is slot:
                size = _OVERHEAD + (len(slot.rendering.html) if slot.rendering else 0)
                self._size, slot.size = self._size + size - slot.size, size
            while self._size > MOST_CHARACTERS:
                self._size -= self._slots.popitem(last=False)[1].size


def _key(visit: Visit, section: Section) -> Hashable:
    audience = section.audience.of(visit.principal) if section.audience else visit.principal
    return visit.address, section.template, section.block, audience


def topics_of(visit: Visit, sections: Sequence[Section]) -> frozenset[str]:
    """Under a selector, any section can change with a Cluster's labels."""
    topics = frozenset(topic for section in sections for each in section.inputs for topic in each.topics)
    return topics | {LABELS} if visit.principal.has_selector else topics


store = SectionStore()

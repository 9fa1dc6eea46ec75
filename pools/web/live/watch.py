"""One region as one audience sees it, with the streams that follow it."""

import logging
import time
from dataclasses import dataclass, field

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import close_old_connections
from django.urls import set_script_prefix
from redis import RedisError

from pools.fleet.errors import DomainError
from pools.web.live import store
from pools.web.live.changes import listener
from pools.web.live.pages import Drawn
from pools.web.live.stream import TabStream, Update
from pools.web.live.subscriptions import FollowedRegion

logger = logging.getLogger(__name__)

_QUICK_REGION_SECONDS = 2
_LEAST_GAP_SECONDS = 0.3
# A region that many follow is sent less often, so that the work of sending it has a ceiling.
_GAP_FOR_EACH_STREAM = 0.003
_LONGEST_REDRAW_SECONDS = 300
# While the hub is busy, a slow region lets quick ones go first for this long.
_PATIENCE_SECONDS = 60
# Once a region has waited this much longer, its tabs get no beat, and so go back to polling.
_MOST_BEHIND_SECONDS = 20


@dataclass(eq=False)
class RegionWatch:
    region: FollowedRegion
    streams: set[TabStream] = field(default_factory=set)
    newcomers: set[TabStream] = field(default_factory=set)
    """Those that have been told nothing. Their pages may be newer than the latest update."""
    update: Update | None = None
    topics: frozenset[str] = frozenset()
    checked_at: float = float("-inf")
    due_since: float | None = None
    redraw_at: float = float("inf")
    _redraw_after: float = 0.0

    def join(self, stream: TabStream, revision: str) -> None:
        self.streams.add(stream)
        if self.update and self.update.revision == revision and not self.has_changed:
            stream.tell(self.update)
        else:
            self.newcomers.add(stream)

    def leave(self, stream: TabStream) -> None:
        self.streams.discard(stream)
        self.newcomers.discard(stream)

    @property
    def has_changed(self) -> bool:
        return listener.changed_since(self.checked_at, self.topics)

    @property
    def _is_slow(self) -> bool:
        return self.region.every > _QUICK_REGION_SECONDS and not self.newcomers

    @property
    def gap(self) -> float:
        """The least time between two checks."""
        if self._is_slow:
            return self.region.every
        return _LEAST_GAP_SECONDS + _GAP_FOR_EACH_STREAM * len(self.streams)

    @property
    def turn(self) -> float:
        """The lowest goes first: quick regions that many follow, but none waits for ever."""
        patience = _PATIENCE_SECONDS if self._is_slow else _QUICK_REGION_SECONDS
        return (self.due_since or 0) + patience / max(len(self.streams), 1)

    @property
    def redraw_turn(self) -> float:
        return self.redraw_at + _LONGEST_REDRAW_SECONDS / max(len(self.streams), 1)

    def is_behind(self, now: float) -> bool:
        return self.due_since is not None and now - self.turn > _MOST_BEHIND_SECONDS

    def draw(self, opening: bool) -> Drawn:
        """It blocks, so run it on a thread. On failure it draws nothing: the tabs poll, and learn why."""
        try:
            close_old_connections()
            set_script_prefix(settings.FORCE_SCRIPT_NAME or "/")
            drawn = self.region.page.draw(self.region.visit(), self.region.route, opening=opening)
            if isinstance(drawn, Drawn):
                return drawn
        except (DomainError, RedisError, DatabaseError):
            pass
        except Exception:
            logger.exception("A live region failed")
        return Drawn([], self.topics)

    def take(self, drawn: Drawn, began: float, newcomers: set[TabStream], *, redraw: bool) -> None:
        """`newcomers` had joined when the check began. Later ones wait for the next."""
        update = Update(self.region.url, drawn.renderings)
        same = self.update is not None and self.update.revision == update.revision
        self.newcomers -= newcomers
        for stream in newcomers & self.streams if same else self.streams - self.newcomers:
            stream.tell(update)
        self.update, self.topics, self.checked_at, self.due_since = update, drawn.topics, began, None
        if redraw or not same:
            # Redraws for text that ages grow rarer while they change nothing.
            longer = min(2 * self._redraw_after, _LONGEST_REDRAW_SECONDS)
            self._redraw_after = longer if same else store.REDRAW_SECONDS
            self.redraw_at = time.monotonic() + self._redraw_after

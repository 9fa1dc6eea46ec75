"""One region as callers with the same roles and scopes see it, with the streams that follow it."""

import time
from dataclasses import dataclass, field

from pools.access.principal import Principal
from pools.web.live import rendering
from pools.web.live.stream import TabStream

_QUICK_REGION_SECONDS = 2
_LEAST_GAP_SECONDS = 0.4
# A region that many follow is sent less often, so that the work of sending it has a ceiling.
_GAP_FOR_EACH_STREAM = 0.004
_LONGEST_REDRAW_SECONDS = 300
# While the hub is busy, a slow region lets quick ones go first for this long.
_PATIENCE_SECONDS = 60
# Once a region has waited this much longer, its tabs get no beat, and so go back to polling.
_MOST_BEHIND_SECONDS = 20


@dataclass(eq=False)
class RegionWatch:
    url: str
    every: int
    principal: Principal
    streams: dict[TabStream, str | None] = field(default_factory=dict)
    """The state that each stream was last sent. None for a stream that has just joined."""
    has_newcomers: bool = False
    state: str = ""
    shared: bool = False
    topics: frozenset[str] = frozenset()
    checked_at: float = float("-inf")
    due_since: float | None = None
    redraw_at: float = 0.0
    _redraw_after: float = 0.0
    _digest: int | None = None

    def __post_init__(self) -> None:
        self.drawn(None)

    @property
    def _is_slow(self) -> bool:
        return self.every > _QUICK_REGION_SECONDS and not self.has_newcomers

    @property
    def gap(self) -> float:
        """The least time between two checks."""
        if self._is_slow:
            return self.every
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

    def drawn(self, digest: int | None) -> None:
        """Sets when ageing text is next redrawn. Such redraws grow rarer while they change nothing."""
        same = digest is not None and digest == self._digest
        longer = min(2 * self._redraw_after, _LONGEST_REDRAW_SECONDS)
        self._digest, self._redraw_after = digest, longer if same else rendering.REDRAW_SECONDS
        self.redraw_at = time.monotonic() + self._redraw_after

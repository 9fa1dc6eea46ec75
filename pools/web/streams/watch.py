"""One region as one set of permits sees it, with the streams that follow it."""

import time
from dataclasses import dataclass, field

from pools.access.principal import Principal
from pools.web import live
from pools.web.streams.stream import TabStream

_QUICK_REGION_SECONDS = 2
_LEAST_GAP_SECONDS = 0.4
# A region that many follow is sent less often, so that the work of sending it has a ceiling.
_GAP_FOR_EACH_STREAM = 0.004
_LONGEST_REDRAW_SECONDS = 300


@dataclass(eq=False)
class RegionWatch:
    url: str
    every: int
    principal: Principal
    streams: dict[TabStream, str | None] = field(default_factory=dict)
    """The state that each was last told. None for one that has just come."""
    has_newcomers: bool = False
    state: str = ""
    topics: frozenset[str] = frozenset()
    checked_at: float = float("-inf")
    due_since: float | None = None
    redraw_at: float = 0.0
    _redraw_after: float = 0.0
    _digest: int | None = None

    def __post_init__(self) -> None:
        self.drawn(None)

    @property
    def gap(self) -> float:
        """The least time between two checks."""
        if self.every > _QUICK_REGION_SECONDS and not self.has_newcomers:
            return self.every
        return _LEAST_GAP_SECONDS + _GAP_FOR_EACH_STREAM * len(self.streams)

    @property
    def turn(self) -> float:
        """The lowest goes first: quick regions that many follow, but none waits for ever."""
        return (self.due_since or 0) + min(self.every, 5) / max(len(self.streams), 1)

    def drawn(self, digest: int | None) -> None:
        """Sets the next redraw for the clock's sake. While time alone changes nothing, they grow rarer."""
        same = digest is not None and digest == self._digest
        longer = min(2 * self._redraw_after, _LONGEST_REDRAW_SECONDS)
        self._digest, self._redraw_after = digest, longer if same else live.REDRAW_SECONDS
        self.redraw_at = time.monotonic() + self._redraw_after

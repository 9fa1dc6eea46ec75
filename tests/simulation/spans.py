"""Sets of times, such as all those at which one Node was dead."""

from math import inf


class Spans:
    """Sorted (start, end) pairs that do not touch. A start is inside its span, and an end is not."""

    def __init__(self, pairs=()):
        self._pairs = []
        for start, end in sorted(pair for pair in pairs if pair[0] < pair[1]):
            if self._pairs and start <= self._pairs[-1][1]:
                self._pairs[-1] = (self._pairs[-1][0], max(end, self._pairs[-1][1]))
            else:
                self._pairs.append((start, end))

    def switch(self, time, on):
        """Records that it is on, or off, from this time. True if that is a change."""
        if on == (bool(self._pairs) and self._pairs[-1][1] == inf):
            return False
        if on:
            self._pairs.append((time, inf))
        else:
            self._pairs[-1] = (self._pairs[-1][0], time)
        return True

    def __iter__(self):
        return iter(self._pairs)

    def __len__(self):
        return len(self._pairs)

    def __contains__(self, time):
        return self.around(time) is not None

    def __or__(self, other):
        return Spans([*self, *other])

    def __and__(self, other):
        return Spans((max(a, c), min(b, d)) for a, b in self for c, d in other)

    def __sub__(self, other):
        edges = [-inf, *(edge for pair in other for edge in pair), inf]
        return self & Spans(zip(edges[::2], edges[1::2], strict=True))

    def around(self, time):
        return next((pair for pair in self if pair[0] <= time < pair[1]), None)

    def between(self, start, end):
        return self & Spans([(start, end)])

    def widened(self, seconds):
        return Spans((start - seconds, end + seconds) for start, end in self)

    def narrowed(self, seconds):
        return self.widened(-seconds)

    def bridged(self, seconds):
        """With the breaks of up to this length filled in."""
        return self.widened(seconds / 2).narrowed(seconds / 2)

    def starts(self):
        return [start for start, _ in self]


ALWAYS = Spans([(-inf, inf)])


def union(several):
    return Spans(pair for spans in several for pair in spans)

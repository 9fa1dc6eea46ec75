"""Passes one kind's objects to the writer, and tracks how current they are."""

import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from topology.kube.errors import Forbidden, KubeError, NotFound, TimedOut
from topology.mirror.stream import SHORTEST_WATCH
from topology.mirror.writer import Writer
from topology.records import Record, Ref

# A starting API server answers 403 and 404 for a moment, and a permission may be revoked by mistake. For this
# long the old records are kept as stale; after that the kind is reported as unseen.
KEEP_WHEN_FORBIDDEN = 600.0
KEEP_WHEN_NOT_INSTALLED = 30.0


class FeedKey(NamedTuple):
    group: str
    kind: str
    namespace: str
    """Empty for all of them."""

    def covers(self, ref: Ref) -> bool:
        return (ref.group, ref.kind) == (self.group, self.kind) and self.namespace in ("", ref.namespace)


class FeedStatus(msgspec.Struct, frozen=True):
    listed: bool
    holds_records: bool
    error: KubeError | None
    failing_for: float
    behind: float | None
    """Seconds for which changes may have been missed: 0 while watching, None before the first contact."""
    listing: bool = False
    """A list is arriving, which at ten thousand machines takes most of a minute."""

    @property
    def denied(self) -> bool:
        return isinstance(self.error, Forbidden | NotFound)


class Feed:
    """A stream's sink. Records reach the writer before the status changes, so the status is never ahead."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._lock = threading.Lock()
        self._refs: set[Ref] = set()
        self._listed = False
        self._listing = False
        self._heard: float | None = None
        self._opened: float | None = None
        self._error: KubeError | None = None
        self._failing_since = 0.0
        self._denied_since = 0.0

    def receiving(self) -> None:
        """Call for each object as it arrives."""
        self._listing = self._opened is None

    def replace(self, items: list[Record]) -> None:
        refs = {item.meta.ref for item in items}
        with self._lock:
            self._writer.apply(items, self._refs - refs)
            first = not self._listed
            self._refs, self._listed, self._listing = refs, True, False
            self._heard = self._denied_since = time.monotonic()
            if first:
                self._error = None

    def put(self, item: Record) -> None:
        with self._lock:
            self._writer.put(item)
            self._refs.add(item.meta.ref)
            self._heard = time.monotonic()

    def delete(self, item: Record) -> None:
        with self._lock:
            self._writer.remove(item.meta.ref)
            self._refs.discard(item.meta.ref)
            self._heard = time.monotonic()

    def watching(self) -> None:
        with self._lock:
            self._opened = time.monotonic()

    def interrupted(self, error: KubeError | None) -> None:
        now = time.monotonic()
        with self._lock:
            if self._opened is not None and self._was_served(now):
                self._error = None
                self._heard = max(self._heard or 0, self._opened) if isinstance(error, TimedOut) else now
            self._opened, self._listing = None, False
            if error:
                if not self._error:
                    self._failing_since = now
                if type(error) is not type(self._error):
                    self._denied_since = now
                self._error = error

    def adopt(self, records: Iterable[Record]) -> None:
        """If listing fails, use the records already in Redis."""
        with self._lock:
            if not self._listed:
                by_ref = {record.meta.ref: record for record in records}
                self._writer.apply(by_ref.values())
                self._refs = set(by_ref)

    def forget_if_long_denied(self) -> None:
        with self._lock:
            if isinstance(self._error, Forbidden | NotFound) and self._opened is None:
                patience = (
                    KEEP_WHEN_FORBIDDEN if isinstance(self._error, Forbidden) else KEEP_WHEN_NOT_INSTALLED
                )
                if time.monotonic() - self._denied_since > patience:
                    self._writer.apply(removed=self._refs)
                    self._refs, self._listed = set(), False

    def condition(self) -> FeedStatus:
        now = time.monotonic()
        with self._lock:
            if self._was_served(now):
                return FeedStatus(self._listed, bool(self._refs), None, 0.0, 0.0)
            # Once the first list starts to arrive, earlier errors no longer matter.
            error = None if self._listing and not self._listed else self._error
            failing_for = now - self._failing_since if error else 0.0
            behind = None if self._heard is None else now - self._heard
            return FeedStatus(self._listed, bool(self._refs), error, failing_for, behind, self._listing)

    def _was_served(self, now: float) -> bool:
        """A server can accept a watch and send only an error, so after a failure a watch must stay open a
        while.
        """
        return self._opened is not None and (self._error is None or now - self._opened >= SHORTEST_WATCH)

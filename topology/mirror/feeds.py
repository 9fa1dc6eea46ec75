"""Runs a stream for every kind and namespace of one management cluster, as kinds come and go."""

import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence

from topology.kube.client import Client, Object
from topology.kube.errors import KubeError, Throttled, TimedOut
from topology.mirror import kinds
from topology.mirror.feed import Feed, FeedKey, FeedStatus
from topology.mirror.freshness import Freshness, assess
from topology.mirror.kinds import Kind
from topology.mirror.optional_feeds import OptionalFeeds
from topology.mirror.stream import Stream
from topology.mirror.writer import Writer
from topology.providers import Profiles
from topology.records import CORE_KINDS, KindRole, Pool, Record, read, wanted_kinds

log = logging.getLogger(__name__)

# Each costs a thread, and anyone who can write a reference can invent one.
MAX_KINDS = 200
DISCOVER_EVERY = 300.0
DISCOVER_AGAIN_AFTER_FAILURE = 30.0
FORGET_KINDS_EVERY = 60.0
NUDGE_AT_MOST_EVERY = 5.0


class Feeds:
    """Called on the writer's thread."""

    def __init__(
        self, client: Callable[[], Client], writer: Writer, profiles: Profiles, namespaces: Sequence[str]
    ) -> None:
        self._client = client
        self._writer = writer
        self._profiles = profiles
        self._namespaces = tuple(dict.fromkeys(namespaces)) or ("",)
        self._feeds: dict[FeedKey, tuple[Feed, Stream[Record]]] = {}
        self._roles: dict[Kind, KindRole | None] = {}
        self._related = OptionalFeeds(client, writer, self._namespaces, self._roles)
        self._lock = threading.Lock()
        self._referred: dict[Kind, KindRole] = {}
        self._discovered: dict[Kind, KindRole] | None = None
        self._conditions: dict[FeedKey, FeedStatus] = {}
        self._nudged = float("-inf")
        self._tidied = time.monotonic()
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._discover, name="discover kinds", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._related.stop()
        for _, stream in self._feeds.values():
            stream.stop()

    def review(self) -> Freshness:
        """Start any missing streams, and return the status of them all."""
        for feed, _ in self._feeds.values():
            feed.forget_if_long_denied()
        # Read the statuses first: by then every kind that a listed record refers to has been noted.
        conditions = {key: feed.condition() for key, (feed, _) in self._feeds.items()}
        self._related.review()
        self._nudge(conditions)
        self._forget_unused_kinds(conditions)
        discovered = self._discovered
        with self._lock:
            needed: dict[Kind, KindRole | None] = {**dict.fromkeys(CORE_KINDS), **self._referred}
        # Needed kinds go first, so that only optional ones are dropped at the limit.
        for kind in [*needed, *(discovered or ())]:
            role = (discovered or {}).get(kind) or needed[kind]
            if self._roles.get(kind, ...) is not role and (
                kind in self._roles or len(self._roles) < MAX_KINDS
            ):
                conditions |= self._watch(kind, role)
            elif kind not in self._roles:
                too_many = KubeError(f"more than {MAX_KINDS} kinds are referred to.")
                conditions[FeedKey(kind[0], kind[1], "")] = FeedStatus(
                    False, False, too_many, float("inf"), None
                )
        freshness = assess(conditions, needed)
        return (
            freshness
            if discovered is not None
            else Freshness(False, freshness.problem, freshness.unseen, None)
        )

    def optional_tried(self) -> bool:
        return self._related.all_tried()

    def adopt(self, stored: Iterable[Record]) -> None:
        """For kinds that could not be listed, use the records that an earlier writer stored."""
        failed = {key: feed for key, (feed, _) in self._feeds.items() if not feed.condition().listed}
        stored = list(stored) if failed or self._related.needs_stored_records else []
        self._related.start(stored)
        # A standalone pool shares its MachineSet's reference, and is worked out again from it.
        read_ones = (each for each in stored if not (isinstance(each, Pool) and each.standalone))
        records = [record for record in read_ones if any(key.covers(record.ref) for key in failed)]
        for key, feed in failed.items():
            feed.adopt(self._notice(record) for record in records if key.covers(record.ref))

    def _watch(self, kind: Kind, role: KindRole | None) -> dict[FeedKey, FeedStatus]:
        restart = kind in self._roles
        self._roles[kind] = role
        started = {}
        for namespace in self._namespaces:
            key = FeedKey(*kind, namespace)
            if restart:
                feed, stream = self._feeds[key]
                stream.stop()
            else:
                feed = Feed(self._writer)
            stream = Stream(
                self._client, *kind, functools.partial(self._read, feed, role), feed, namespace or None
            )
            self._feeds[key] = (feed, stream)
            started[key] = feed.condition()
            stream.start()
        return started

    def _read(self, feed: Feed, role: KindRole | None, raw: Object) -> Record:
        feed.receiving()
        return self._notice(read(raw, role, self._profiles))

    def _notice(self, record: Record) -> Record:
        """Runs on a stream's thread, so that InfraMachines are listed in parallel with Machines."""
        self._related.notice(record)
        for group, kind, role in wanted_kinds(record):
            with self._lock:
                kinds.note(self._referred, (group, kind), role)
        return record

    def _discover(self) -> None:
        pause = 0.0
        while not self._stopped.wait(pause):
            try:
                self._discovered, pause = kinds.discover(self._client()), DISCOVER_EVERY
            except Exception as error:
                # The streams meet the same fault and report it. References find every kind in use.
                log.debug("Discovery failed: %s", error)
                self._discovered, pause = self._discovered or {}, DISCOVER_AGAIN_AFTER_FAILURE

    def _nudge(self, conditions: dict[FeedKey, FeedStatus]) -> None:
        """When one stream finds the server up or down, tell the others, so that they need not find out
        slowly.
        """
        if time.monotonic() - self._nudged < NUDGE_AT_MOST_EVERY:
            return
        before, self._conditions = self._conditions, conditions
        changes = [(before[key].error, now.error) for key, now in conditions.items() if key in before]
        went_silent = any(isinstance(now, TimedOut) and not was for was, now in changes)
        came_back = any(was and not now for was, now in changes)
        if went_silent or came_back:
            self._nudged = time.monotonic()
        for key, (_, stream) in self._feeds.items():
            error = conditions[key].error
            if went_silent and not error:
                stream.reconnect()
            elif came_back and error and not isinstance(error, Throttled):
                stream.retry_now()

    def _forget_unused_kinds(self, conditions: dict[FeedKey, FeedStatus]) -> None:
        """Otherwise a misspelt reference would be reported, and retried, long after it was corrected."""
        failing = {key[:2] for key, condition in conditions.items() if condition.error} - set(CORE_KINDS)
        if not failing or time.monotonic() - self._tidied < FORGET_KINDS_EVERY:
            return
        self._tidied = time.monotonic()
        held = {key[:2] for key, condition in conditions.items() if condition.holds_records}
        with self._lock:
            unused = failing - held - kinds.referred_to(self._writer.records()).keys()
            for kind in unused:
                self._referred.pop(kind, None)
        unused -= (self._discovered or {}).keys()
        for key in [key for key in self._feeds if key[:2] in unused]:
            self._roles.pop(key[:2], None)
            self._feeds.pop(key)[1].stop()
            del conditions[key]

"""Lists one kind and then watches it, for ever. It knows nothing of Redis or of Cluster API."""

import logging
import random
import threading
import time
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from topology.kube.client import Client, Object
from topology.kube.discovery import Resource
from topology.kube.errors import Forbidden, Gone, KubeError, NotFound, Throttled
from topology.kube.watch import WatchResponse

log = logging.getLogger(__name__)

# A silent connection is noticed when its watch fails to end on time. Jitter keeps renewals apart.
WATCH_SECONDS = (25, 50)
FIRST_DELAY = 0.5
LONGEST_DELAY = 20.0
LONGEST_RETRY_AFTER = 60.0
# A watch that ends sooner than this, with no event, was refused rather than served.
SHORTEST_WATCH = 1.0
# A connection must last this long to clear the backoff, or a flapping server would be hammered.
STEADY_AFTER = 10.0

T = TypeVar("T")


class Sink(Protocol[T]):
    """Called on the stream's thread."""

    def replace(self, items: list[T]) -> None:
        """A whole list. Whatever is not in it no longer exists."""

    def put(self, item: T) -> None: ...

    def delete(self, item: T) -> None: ...

    def watching(self) -> None:
        """A watch is open: from now until `interrupted`, every change arrives."""

    def interrupted(self, error: KubeError | None) -> None:
        """The watch is closed, or an attempt failed. There is no error for a routine renewal."""


class Stream(Generic[T]):
    """`convert` trims each object as it arrives, so that a whole raw list is never in memory."""

    def __init__(
        self,
        client: Callable[[], Client],
        group: str,
        kind: str,
        convert: Callable[[Object], T],
        sink: Sink[T],
        namespace: str | None = None,
        field_selector: str = "",
    ) -> None:
        self._client = client
        self._kind = (group, kind)
        self._convert = convert
        self._sink = sink
        self._namespace = namespace
        self._field_selector = field_selector
        self._position: tuple[Resource, str] | None = None
        self._watch: WatchResponse | None = None
        self._failures = 0
        self._stopped = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"watch {kind}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Returns at once. A request that hangs is left to its timeout."""
        self._stopped = True
        self._wake.set()
        self.reconnect()

    def reconnect(self) -> None:
        """Swap the open watch for a new one, which proves that the server still answers."""
        if watch := self._watch:
            watch.stop()

    def retry_now(self) -> None:
        self._wake.set()

    def _run(self) -> None:
        while not self._stopped:
            try:
                client = self._client()
                self._position = self._position or self._list(client)
                if self._position:
                    self._follow(client, *self._position)
            except KubeError as error:
                self._back_off(error)
            except Exception as error:
                if not self._failures:
                    log.exception("Watching %s failed", self._kind[1])
                self._position = None
                self._back_off(KubeError(f"Unexpected {type(error).__name__}; see the worker's log."))

    def _list(self, client: Client) -> tuple[Resource, str] | None:
        # The version served may have changed since the last list, as in a Cluster API upgrade.
        resource = client.resource(*self._kind, fresh=True)
        items: list[T] = []
        version = ""
        pages = client.without_retries().pages(resource, self._namespace, field_selector=self._field_selector)
        for page in pages:
            if self._stopped:
                return None
            items.extend(map(self._convert, page.items))
            version = page.resource_version
            page.items.clear()
        self._sink.replace(items)
        return resource, version

    def _follow(self, client: Client, resource: Resource, version: str) -> None:
        seconds = random.randint(*WATCH_SECONDS)
        watch = self._watch = client.watch(
            resource,
            self._namespace,
            resource_version=version,
            seconds=seconds,
            field_selector=self._field_selector,
        )
        if self._stopped:
            watch.stop()
        opened = time.monotonic()
        self._sink.watching()
        try:
            for event in watch:
                if event.type == "DELETED":
                    self._sink.delete(self._convert(event.object))
                elif event.type in ("ADDED", "MODIFIED"):
                    self._sink.put(self._convert(event.object))
                self._position = (resource, event.object["metadata"]["resourceVersion"])
        finally:
            self._watch = None
            lasted = time.monotonic() - opened
            if lasted > STEADY_AFTER:
                self._failures = 0
        if lasted < SHORTEST_WATCH and self._position == (resource, version) and not watch.stopped:
            raise KubeError("The API server ends each watch at once. Check any proxy in front of it.")
        self._sink.interrupted(None)

    def _back_off(self, error: KubeError) -> None:
        self._wake.clear()
        if self._stopped:
            return
        self._failures += 1
        # A server that was down may come back on a restored etcd, where a watch from our version would be
        # accepted and stay silent. So only a single failure, or throttling, is resumed.
        was_away = self._failures > 1 and not isinstance(error, Throttled)
        if was_away or isinstance(error, Gone | NotFound | Forbidden):
            self._position = None
        routine = isinstance(error, Gone) and self._failures == 1
        self._sink.interrupted(None if routine else error)
        if not routine:
            self._wake.wait(delay(self._failures, error))


def delay(failures: int, error: KubeError) -> float:
    """Doubles up to a limit, with jitter so that streams that failed together do not retry together."""
    ceiling = min(FIRST_DELAY * 2.0 ** min(failures - 1, 16), LONGEST_DELAY)
    asked = min(error.retry_after, LONGEST_RETRY_AFTER) if isinstance(error, Throttled) else 0
    return max(random.uniform(ceiling / 2, ceiling), asked)

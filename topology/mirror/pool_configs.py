"""Reads MachinePools' bootstrap configs one by one, where we may get them but not watch them.

A pool has one config, whatever its size, and an edit of it shows nowhere else.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, Protocol

from topology.kube.client import Client
from topology.kube.errors import Forbidden, KubeError, NotFound
from topology.mirror.writer import Writer
from topology.records import BootstrapConfig, Ref, Unseen
from topology.records.managers import read_written
from topology.records.related_reading import read_bootstrap_config

log = logging.getLogger(__name__)

READ_EVERY = 10.0
RETRY_AFTER = 30.0
# The least time between two requests. With many pools a round takes longer, and the load stays the same.
PAUSE = 0.2
PAUSE_IN_FIRST_ROUND = 0.02
TIMEOUT = 10.0


class ConfigSink(Protocol):
    def put(self, item: BootstrapConfig, written: datetime | None = None) -> None: ...

    def delete(self, item: Ref) -> None: ...


@dataclass
class _Followed:
    sink: ConfigSink
    due: float = 0.0
    read_at: datetime | None = None
    failures: int = 0
    missing: bool = False


class PoolConfigPoller:
    def __init__(self, client: Callable[[], Client], writer: Writer) -> None:
        self._client = client
        self._writer = writer
        self._lock = threading.Lock()
        self._followed: dict[Ref, _Followed] = {}
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="read bootstrap configs", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def follow(self, sinks: Mapping[Ref, ConfigSink]) -> None:
        """From now on, these configs and no others."""
        with self._lock:
            dropped = self._followed.keys() - sinks.keys()
            self._followed = {ref: self._followed.get(ref) or _Followed(sink) for ref, sink in sinks.items()}
            self._writer.apply(removed=[Unseen.meta_for_object(ref).ref for ref in dropped])

    def all_tried(self) -> bool:
        return all(each.due for each in self._followed.values())

    def _run(self) -> None:
        pause = 0.0
        while not self._stopped.wait(pause):
            pause = PAUSE
            ref, followed = min(self._followed.items(), key=lambda each: each[1].due, default=(None, None))
            if ref and followed and followed.due <= time.monotonic():
                first = not followed.due
                self._poll(ref, followed)
                pause = PAUSE_IN_FIRST_ROUND if first else PAUSE

    def _poll(self, ref: Ref, followed: _Followed) -> None:
        started, pause = datetime.now(UTC), READ_EVERY
        try:
            client = self._client().with_timeout(TIMEOUT).without_retries()
            # The served version may have changed, as in an upgrade of the provider.
            resource = client.resource(ref.group, ref.kind, fresh=followed.missing)
            raw = client.get(resource, ref.namespace, ref.name)
            config = read_bootstrap_config(raw)
        except Exception as error:
            if not (isinstance(error, KubeError) or followed.failures):
                log.warning("Reading a %s failed with %s", ref.kind, type(error).__name__)
            followed.failures, followed.missing = followed.failures + 1, isinstance(error, NotFound)
            # A starting API server refuses everything for a moment.
            if followed.failures > 1 or not (followed.read_at or followed.missing):
                self._give_up(ref, followed, error)
                pause = RETRY_AFTER
        else:
            with self._lock:
                if self._followed.get(ref) is followed:
                    followed.sink.put(config, _within(read_written(raw), followed.read_at))
                    self._writer.remove(Unseen.meta_for_object(ref).ref)
            followed.read_at, followed.failures, followed.missing = started, 0, False
        followed.due = time.monotonic() + pause

    def _give_up(self, ref: Ref, followed: _Followed, error: Exception) -> None:
        """The last record of a config that cannot be read is kept, since it may tell of an edit."""
        meta = Unseen.meta_for_object(ref)
        with self._lock:
            if self._followed.get(ref) is not followed:
                return
            if followed.missing:
                followed.sink.delete(ref)
                self._writer.remove(meta.ref)
            else:
                reason: Literal["forbidden", "error"] = (
                    "forbidden" if isinstance(error, Forbidden) else "error"
                )
                self._writer.put(Unseen(meta=meta, group=ref.group, unseen_kind=ref.kind, reason=reason))


def _within(written: datetime | None, last_read: datetime | None) -> datetime | None:
    """A write since the last read dates an edit better than this read does. It is in whole seconds."""
    return written if written and last_read and written >= last_read - timedelta(seconds=1) else None

"""Listens to Redis for the topics that change, and remembers when each last did."""

import logging
import threading
import time
from collections.abc import Callable, Iterable

from redis import RedisError

from pools.fleet.connections import mirror, redis_client
from pools.fleet.database_outage import current_outage
from pools.web.live.inputs import states_input
from topology.mirror.topics import CHANGES

logger = logging.getLogger(__name__)

_TICK_SECONDS = 1.0
_DEAF_AFTER_SECONDS = 5.0


class ChangeListener:
    """Times are those of `time.monotonic`."""

    def __init__(self) -> None:
        self._on_change: Callable[[], object] = lambda: None
        self._changed: dict[str, float] = {}
        self._all_changed = time.monotonic()
        self._heard = float("-inf")
        self._statuses: object = None

    def start(self, on_change: Callable[[], object]) -> None:
        self._on_change = on_change
        threading.Thread(target=self._run, name="changes", daemon=True).start()

    @property
    def listening(self) -> bool:
        """While this is false, a change may go unannounced."""
        return time.monotonic() - self._heard < _DEAF_AFTER_SECONDS

    def changed_since(self, moment: float, topics: Iterable[str]) -> bool:
        return self._all_changed >= moment or any(self._changed.get(each, -1) >= moment for each in topics)

    def _run(self) -> None:
        while True:
            try:
                self._listen()
            except RedisError as error:
                logger.debug("Cannot listen for changes: %s", error)
            except Exception:
                logger.exception("Listening for changes failed")
            self._heard = float("-inf")
            self._on_change()
            time.sleep(_TICK_SECONDS)

    def _listen(self) -> None:
        with redis_client().pubsub() as channel:
            channel.subscribe(CHANGES)
            tick = began = time.monotonic()
            while time.monotonic() - max(began, self._heard) < _DEAF_AFTER_SECONDS:
                if message := channel.get_message(timeout=max(tick - time.monotonic(), 0)):
                    self._take(message["type"], message["data"])
                if time.monotonic() >= tick:
                    self._compare_statuses()
                    # Publish an empty announcement: a ping would not show that real ones get through.
                    redis_client().publish(CHANGES, "")
                    tick = time.monotonic() + _TICK_SECONDS

    def _take(self, kind: str, data: bytes) -> None:
        if kind == "message":
            self._changed.update(dict.fromkeys(data.decode().split(), time.monotonic()))
            self._heard = time.monotonic()
            if data:
                self._on_change()
        elif kind == "subscribe":
            # Anything may have happened while we were away.
            self._change_all()

    def _compare_statuses(self) -> None:
        """These are polled, because neither a worker that dies nor a key that expires announces anything."""
        statuses = states_input(mirror().statuses()), current_outage()
        if statuses != self._statuses:
            self._statuses = statuses
            self._change_all()

    def _change_all(self) -> None:
        self._all_changed = time.monotonic()
        self._changed.clear()
        self._on_change()


# Only `web` starts it. Under another server it is never listening, and every poll reads its inputs.
listener = ChangeListener()

"""Keeps the processes of `serve`, or of a `worker` with several, running."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import NoReturn

from capi_dashboard.commands import heartbeat
from capi_dashboard.local.errors import LocalError
from capi_dashboard.local.process import Process

logger = logging.getLogger(__name__)

LONGEST_DELAY = 30
# A child that lasted this long was not failing in a loop, so it is restarted at once.
STEADY_SECONDS = 60
# A child is frozen once it has missed this many checks in a row. Counting checks ignores a laptop's sleep.
_MOST_MISSES = 12
_CHECK_EVERY = 5
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Child:
    def __init__(
        self,
        name: str,
        start: Callable[[], Process],
        process: Process | None = None,
        answers: Callable[[], bool] = lambda: True,
    ) -> None:
        self._answers = answers
        self._misses = 0
        self.name = name
        self._start = start
        self.process = process or start()
        self._started_at = time.monotonic()
        self._delay = 0
        self._restart_at: float | None = None

    def check(self) -> None:
        """Ends a frozen process, which `revive` then replaces."""
        process = self.process
        self._misses = self._misses + 1 if process.running and not self._answers() else 0
        if self._misses >= _MOST_MISSES:
            logger.warning("The %s process has stopped answering; ending it", self.name)
            self._misses = 0
            process.stop(grace=0)

    def revive(self, now: float) -> None:
        if self.process.running:
            return
        if self._restart_at is None:
            self.process.stop(grace=0)  # Also ends whatever it had started.
            steady = now - self._started_at > STEADY_SECONDS
            self._delay = 0 if steady else min(self._delay * 2 or 1, LONGEST_DELAY)
            self._restart_at = now + self._delay
            logger.warning("The %s process ended; restarting it in %d s", self.name, self._delay)
        if now >= self._restart_at:
            self._started_at, self._restart_at = now, None
            try:
                self.process = self._start()
            except (LocalError, OSError) as error:
                logger.error("Cannot restart the %s process: %s", self.name, error)


def start_command(name: str, variables: Mapping[str, str] | None = None) -> Process:
    """Runs another of our commands the way that this one was run: as a script or with `-m`."""
    launcher = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    return Process([sys.executable, *launcher, name], env={**os.environ, **(variables or {})})


@contextmanager
def workers(count: int) -> Iterator[list[Child]]:
    """Starts worker processes. They, and any child that is added to the list, are stopped together."""
    children: list[Child] = []
    with ExitStack() as stack:
        beats = [stack.enter_context(heartbeat.listening()) for _ in range(count)]
        stack.callback(stop_all, children)
        for variables, answers in beats:
            children.append(Child("worker", partial(start_command, "worker", variables), answers=answers))
        yield children


def _keep_checking(child: Child) -> NoReturn:
    while True:
        time.sleep(_CHECK_EVERY)
        child.check()


def keep_running(children: list[Child]) -> NoReturn:
    for child in children:
        threading.Thread(target=_keep_checking, args=[child], daemon=True).start()
    while True:
        time.sleep(0.25)
        for child in children:
            child.revive(time.monotonic())


def stop_all(children: list[Child]) -> None:
    with ThreadPoolExecutor(len(children) or 1) as pool:
        list(pool.map(lambda child: child.process.stop(), children))


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C, SIGTERM or a closed terminal unwinds the block, and a second one cannot cut that short."""
    # Under nohup, a closed terminal is meant to be ignored.
    nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    numbers = [number for number in STOP_SIGNALS if not (nohup and number is signal.SIGHUP)]

    def stop(*_: object) -> None:
        for number in numbers:
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, stop)
    with suppress(KeyboardInterrupt):
        yield

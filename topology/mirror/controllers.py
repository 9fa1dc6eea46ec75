"""Checks a management cluster's controllers every few seconds, on a thread of its own.

They are polled, not watched: a Lease changes every two seconds, and only a missed renewal matters.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from topology.controllers import liveness
from topology.controllers.checking import ControllerCheck, ControllerReport
from topology.kube.client import Client
from topology.kube.errors import KubeError
from topology.records import Controller, Ref

log = logging.getLogger(__name__)

CHECK_EVERY = 4.0
CHECK_WHEN_NONE_EVERY = 15.0
TIMEOUT = 10.0


class ControllerMemory(Protocol):
    """Outlives the worker, since nothing in the cluster shows that a deleted controller was ever there."""

    def recall(self) -> Iterable[Controller]:
        """What earlier workers saw, and has been loaded since the last call."""

    def keep(self, controllers: tuple[Controller, ...]) -> None:
        """Must not block."""


class ControllerPoller:
    def __init__(
        self, client: Callable[[], Client], namespaces: Sequence[str], memory: ControllerMemory | None = None
    ) -> None:
        self._client = client
        self._memory = memory
        self._to_forget: set[Ref] = set()
        self._check = ControllerCheck(namespaces)
        self._latest = (ControllerReport(unchecked="The first check is under way."), time.monotonic())
        self._failure = ""
        self._stopped = threading.Event()
        self.ready = False
        """There has been time to tell a stopped controller from a running one."""

    def start(self) -> None:
        threading.Thread(target=self._run, name="check controllers", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def forget(self, refs: Iterable[Ref]) -> None:
        self._to_forget.update(refs)

    def report(self) -> ControllerReport:
        report, checked = self._latest
        if not report.controllers or time.monotonic() - checked <= liveness.BLIND_AFTER:
            return report
        reason = self._failure or "The API server is slow to answer."
        return ControllerReport(tuple(each.out_of_sight(reason) for each in report.controllers))

    def _run(self) -> None:
        pause, first = 0.0, True
        while not self._stopped.wait(pause):
            self._recall()
            self._poll()
            pause = CHECK_EVERY if self._latest[0].controllers or self._failure else CHECK_WHEN_NONE_EVERY
            until = self._check.liveness.undecided_until() if first else None
            if until is not None:
                pause, first = max(until - time.monotonic(), 0), False
            elif not self._failure:
                self.ready, first = True, False

    def _poll(self) -> None:
        try:
            report = self._check.run(self._client().with_timeout(TIMEOUT), failing=bool(self._failure))
        except Exception as error:
            self._check.liveness.interrupted()
            if not (isinstance(error, KubeError) or self._failure):
                log.warning("Checking the controllers failed with %s", type(error).__name__)
            self._failure = "The dashboard's requests for Deployments and Leases fail."
            if not self._latest[0].controllers:
                self._latest = (ControllerReport(unchecked=self._failure), time.monotonic())
            return
        self._latest, self._failure = (report, time.monotonic()), ""
        if self._memory:
            self._memory.keep(report.controllers)

    def _recall(self) -> None:
        while self._to_forget:
            self._check.seen.pop(self._to_forget.pop(), None)
        if self._memory:
            self._check.recall(self._memory.recall())
        report, checked = self._latest
        if self._check.seen and not report.controllers:
            seen = tuple(each.out_of_sight(report.unchecked) for each in self._check.seen.values())
            self._latest = (ControllerReport(seen), checked)

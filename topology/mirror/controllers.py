"""Checks a management cluster's controllers every few seconds, on a thread of its own.

They are polled, not watched: a Lease changes every two seconds, and only a missed renewal matters.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from topology.controllers import liveness
from topology.controllers.checking import NOT_PERMITTED, ControllerCheck, ControllerReport
from topology.kube.client import Client
from topology.kube.errors import KubeError
from topology.mirror import feed

log = logging.getLogger(__name__)

CHECK_EVERY = 4.0
CHECK_WHEN_NONE_EVERY = 15.0
TIMEOUT = 10.0


class ControllerPoller:
    def __init__(self, client: Callable[[], Client], namespaces: Sequence[str]) -> None:
        self._client = client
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

    def report(self) -> ControllerReport:
        report, checked = self._latest
        if not report.controllers or time.monotonic() - checked <= liveness.BLIND_AFTER:
            return report
        reason = self._failure or "The API server is slow to answer."
        return ControllerReport(tuple(each.out_of_sight(reason) for each in report.controllers))

    def _run(self) -> None:
        pause, first = 0.0, True
        while not self._stopped.wait(pause):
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
        known, checked = self._latest
        # A starting API server refuses everything for a moment, which must not look like a recovery.
        denied = report.unchecked == NOT_PERMITTED and known.controllers
        if denied and time.monotonic() - checked < feed.KEEP_WHEN_FORBIDDEN:
            self._failure = NOT_PERMITTED
        else:
            self._latest, self._failure = (report, time.monotonic()), ""

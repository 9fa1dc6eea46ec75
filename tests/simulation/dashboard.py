"""The product, from the mirror's writer to the outbox, with no threads."""

import contextlib
import json
import logging
import tempfile
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from django.db import OperationalError, connection, transaction
from django.test import override_settings

from capi_dashboard.demo.controllers.join_token import TOKEN
from capi_dashboard.demo.objects import get
from capi_dashboard.demo.versions import for_server
from pools.access.principal import Principal
from pools.access.roles import Role, Scope, ScopedRole
from pools.fleet.errors import ConflictError
from pools.fleet.view import FleetView
from pools.history.models import MachineLife
from pools.history.problems import acknowledging, queries
from pools.history.problems.notifications import announce_problems
from pools.notifications.models import Delivery
from pools.web.api.problems import ProblemOut
from pools.worker.mirroring import writer_and_recorder
from tests.simulation.clock import date_of
from tests.simulation.routes import ROUTES
from tests.simulation.spans import Spans
from tests.support.recordings import is_mirrored
from topology.mirror import optional_feeds
from topology.mirror.keys import Keys
from topology.mirror.status import Report
from topology.records import read

MANAGEMENT = "local"
_LIVE, _STALE = Report(), Report(problem="The management cluster does not answer.")


class Message(NamedTuple):
    at: float
    route: str
    event: str  # opened, worsened, eased or closed
    problem: str
    faults: list


class _Raise(logging.Handler):
    def emit(self, record):
        raise AssertionError(f"The product logged an error: {record.getMessage()}")


@contextlib.contextmanager
def installed():
    """Sets the routes, turns logged errors into failures, and leaves the database as it was."""
    with contextlib.ExitStack() as stack:
        routes = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "routes.json"
        routes.write_text(json.dumps({"routes": [each.entry() for each in ROUTES]}))
        stack.enter_context(override_settings(NOTIFICATION_ROUTES=routes))
        for logger in map(logging.getLogger, ("pools", "topology")):
            logger.addHandler(handler := _Raise(logging.ERROR))
            stack.callback(logger.removeHandler, handler)
        stack.enter_context(transaction.atomic())
        yield
        transaction.set_rollback(True)


class Dashboard:
    """`on_change` is called when a pool's alarming findings change."""

    def __init__(self, clock, api_version, on_change):
        self._clock, self._api_version, self._on_change = clock, api_version, on_change
        self._writer = self._recorder = self._related = None
        self._mirrored, self._last_delivery = set(), 0
        self.alarms = defaultdict(list)  # by pool or cluster: (time, the codes of its alarming findings)
        self.healthy = defaultdict(Spans)
        self.messages, self.departures = [], []

    # The worker.

    def start(self):
        self._writer, self._recorder = writer_and_recorder(self._lease())
        self._writer.listeners.append(self._note_health)
        self._mirrored = set()
        self._related = optional_feeds._OptionalFeed(self._writer)
        self._recorder.save()

    def _lease(self):
        return SimpleNamespace(keys=Keys(MANAGEMENT), keep=lambda: None)

    def stop(self):
        self._recorder.flush()
        self._recorder.save()
        self._writer = self._recorder = None
        # The next worker says nothing of a pool that has gone by then.
        for name in self.alarms:
            self.alarms[name].append((self._clock.now, []))

    def receive(self, obj, gone):
        """False if the dashboard does not watch that kind."""
        if reader := _related_reader(obj):
            record = reader(for_server(obj, self._api_version))
            (self._related.delete if gone else self._related.put)(record)
            return True
        if not is_mirrored(obj):
            return False
        record = read(for_server(obj, self._api_version))
        if gone:
            self._writer.remove(record.ref)
        else:
            self._writer.put(record)
        self._mirrored.add(record.ref)
        return True

    def list_afresh(self, objects):
        self._writer.apply(removed=self._mirrored)
        for obj in objects:
            self.receive(obj, gone=False)

    def commit(self, *, live):
        now = date_of(self._clock.now)
        if self._mirrored:
            self._writer.commit(now, _LIVE if live else _STALE, contact_age=0)
        else:
            self._writer.skip(now)

    def save(self, *, writable):
        with _database(writable):
            self._recorder.save()

    def announce(self, *, writable):
        with _database(writable):
            announce_problems(date_of(self._clock.now))
        rows = Delivery.objects.filter(id__gt=self._last_delivery).order_by("id")
        for self._last_delivery, route, body in rows.values_list("id", "destination", "body"):
            sent = json.loads(body)
            event, data = sent["event"].removeprefix("problem."), sent["data"]
            self.messages.append(Message(self._clock.now, route, event, data["id"], data["faults"]))

    def _note_health(self, commit):
        for key, change in [*commit.pools.items(), *commit.clusters.items()]:
            summary = change.after.summary if change.after else None
            codes = sorted({each.code for each in summary.findings if each.alarming}) if summary else []
            alarms = self.alarms[key.name]
            if codes != (alarms[-1][1] if alarms else []):
                alarms.append((self._clock.now, codes))
                self._on_change()
            self.healthy[key.name].switch(self._clock.now, getattr(summary, "health", "") == "healthy")

    # The API. With a namespace, the caller is on call for only that.

    def open_problems(self, at=None, namespace=""):
        moment = None if at is None else date_of(at)
        return [_json(each) for each in queries.open_problems(self._view(namespace), moment)]

    def closed_problems(self):
        found = queries.ClosedProblems(self._view(""))
        return [_json(each) for each in found[0 : len(found)]]

    def read_departures(self):
        self.departures = list(MachineLife.objects.exclude(gone_at=None))
        return self.departures

    def acknowledge(self, shown, namespace, note, until):
        """False if the problem has changed too much since it was shown."""
        end, as_of = until and date_of(until), datetime.fromisoformat(shown["as_of"])
        try:
            acknowledging.acknowledge(self._view(namespace), shown["id"], note, end, as_of)
        except ConflictError:
            return False
        return True

    def withdraw(self, problem, namespace):
        acknowledging.withdraw(self._view(namespace), problem)

    def _view(self, namespace):
        role = ScopedRole(role=Role.ON_CALL, scope=Scope(MANAGEMENT, namespace))
        return FleetView(Principal("user:1", "on-call", "local", (role,)), now=date_of(self._clock.now))


def _related_reader(obj):
    """For the Warning Events, and the bootstrap configs that have a join token."""
    if obj["kind"] == "Event":
        return optional_feeds._warning
    return optional_feeds._config if get(obj, TOKEN) else None


def _json(problem):
    return ProblemOut.of(problem).model_dump(mode="json")


@contextlib.contextmanager
def _database(writable):
    if writable:
        yield
        return
    with contextlib.suppress(OperationalError), transaction.atomic(), connection.execute_wrapper(_full_disk):
        yield


def _full_disk(execute, sql, *arguments):
    if sql.startswith(("INSERT", "UPDATE", "DELETE")):
        raise OperationalError("database or disk is full")
    return execute(sql, *arguments)

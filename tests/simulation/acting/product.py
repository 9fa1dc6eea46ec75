"""The product's API and its worker's tasks, on a real Redis and the story's clock, in one thread."""

import contextlib
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from typing import NamedTuple
from unittest import mock

from django import db
from django.test import override_settings
from django.utils import timezone

from capi_dashboard.demo.classes import HARMLESS_VARIABLES
from pools.actions.models import NEEDS_A_WORKER, Action, ScheduledReturn, Step
from pools.campaigns.models import Campaign
from pools.campaigns.states import STOPPED
from pools.fleet import connections
from pools.worker.actions import advance_action, advance_return
from pools.worker.campaigns import advance_campaign
from tests.simulation import dashboard
from tests.simulation.acting.api_server import ApiServer, Crash
from tests.simulation.clock import DAY, date_of, time_of
from tests.simulation.dashboard import MANAGEMENT, Dashboard
from tests.simulation.stage import EVENT
from tests.support.people import signed_in
from topology.kube.client import Client
from topology.mirror.leases import Lease
from topology.records import variables

# The modules that ask `datetime` for the time. Others ask Django or the API server.
_CLOCK_READERS = ("django.utils.timezone", "pools.fleet.view")
# These are measured in real time, which a busy machine must not be able to stretch.
_LIMITS = {
    "pools.actions.execution.lease.RENEW_EVERY": DAY,
    "pools.campaigns.planning.checking.PASS_SECONDS": DAY,
    "topology.mirror.leases.LEASE_MS": DAY * 1000,
    "topology.mirror.status.WORKER_SILENT_AFTER": DAY,
    "topology.mirror.writer.JUDGE_AGAIN_BUDGET": DAY,
}


@contextlib.contextmanager
def installed(redis_url):
    with contextlib.ExitStack() as stack:
        stack.enter_context(dashboard.installed())
        stack.enter_context(override_settings(REDIS_URL=redis_url, ALLOWED_HOSTS=["testserver"]))
        stack.enter_context(mock.patch.object(connections, "_choices", lambda: {MANAGEMENT: MANAGEMENT}))
        stack.enter_context(mock.patch.object(ThreadPoolExecutor, "submit", _run_at_once))
        # A pool's thread closes its connection when it is done, and here that is the story's own.
        stack.enter_context(mock.patch.object(db.connections["default"], "close"))
        stack.callback(variables.use_listed, variables.listed())
        variables.use_listed(HARMLESS_VARIABLES)
        for name, value in _LIMITS.items():
            stack.enter_context(mock.patch(name, value))
        connections.redis_client().flushall()
        yield


@contextlib.contextmanager
def connected(stage, seed):
    """Gives the product the stage's clock and its Worlds."""

    class StoryTime(datetime):
        @classmethod
        def now(cls, tz=None):
            return date_of(stage.clock.now)

    server = ApiServer(stage, MANAGEMENT, seed)
    with mock.patch("topology.kube.client.Transport", lambda _: server):
        client = Client(server.connection)
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(connections, "_client", lambda *_: client))
        for module in _CLOCK_READERS:
            stack.enter_context(mock.patch(f"{module}.datetime", StoryTime))
        yield


def _run_at_once(_, function, *arguments, **options):
    future = Future()
    try:
        future.set_result(function(*arguments, **options))
    except Exception as error:
        future.set_exception(error)
    return future


class Deed(NamedTuple):
    """An action that wrote something: what its preview said, and how the product says that it ended."""

    id: str
    verb: str
    cluster: str
    pool: str  # empty for a whole cluster
    campaign: str
    previewed_at: float
    confirmed_at: float
    ended_at: float | None
    state: str
    outcome: str
    sentence: str
    targets: tuple
    removes: tuple
    may_remove: tuple
    in_turn: tuple  # the machines that the worker is to delete
    replicas: int | None  # afterwards
    fewest_ready: int | None
    version: str | None
    params: dict
    replaces: bool  # whether the preview said that it takes machines
    creates: tuple  # the names of templates
    written_at: float | None  # when its last write was made

    def is_open(self, time):
        return self.confirmed_at <= time <= (self.ended_at or time) + EVENT


class ActingDashboard(Dashboard):
    def _lease(self):
        lease = Lease(connections.redis_client(), MANAGEMENT)
        assert lease.acquire()
        return lease

    def stop(self):
        self._writer.resign()
        super().stop()

    def work(self):
        """One pass over each action, return and campaign that is due."""
        for model, order, advance in (
            (Action, "confirmed_at", advance_action),
            (ScheduledReturn, "at", advance_return),
            (Campaign, "confirmed_at", advance_campaign),
        ):
            due = model.objects.filter(due__lte=timezone.now()).order_by(order)
            for each in list(due.values_list("pk", flat=True)):
                with contextlib.suppress(Crash):
                    advance(str(each))

    def has_work(self):
        return (
            Action.objects.filter(state__in=NEEDS_A_WORKER).exists()
            or ScheduledReturn.objects.filter(ended_at=None).exists()
            or Campaign.objects.exclude(due=None).exclude(state__in=STOPPED).exists()
        )

    def deeds(self):
        return [_deed(each) for each in Action.objects.carried_out().order_by("confirmed_at")]


def _deed(action):
    plan, capacity = action.plan, action.plan.capacity
    changes = (change for write in plan.writes for change in write.changes)
    versions = {("spec", "version"), ("topology", "version")}
    written = next((each.after for each in changes if tuple(each.steps[-2:]) in versions), None)
    last = action.steps.last()
    return Deed(
        id=str(action.id),
        verb=action.action,
        cluster=action.cluster,
        pool=action.pool_name,
        campaign=action.campaign,
        previewed_at=time_of(action.planned_at),
        confirmed_at=time_of(action.confirmed_at),
        ended_at=action.finished_at and time_of(action.finished_at),
        state=action.state,
        outcome=action.outcome,
        sentence=plan.sentence,
        targets=tuple(action.names) if action.kind == "machine" else (),
        removes=_names(plan.removes),
        may_remove=_names(plan.may_remove),
        in_turn=_names(plan.replacement.machines) if plan.replacement else (),
        replicas=capacity and capacity.desired_after,
        fewest_ready=capacity and capacity.ready_after,
        version=action.params.get("version", written),
        params=action.params,
        replaces=plan.destructive and action.action in ("change", "upgrade", "rollback"),
        creates=tuple(each.ref.name for each in plan.writes if each.verb == "create"),
        written_at=time_of(last.at) + 2 * EVENT if last and last.status == Step.Status.DONE else None,
    )


def _names(machines):
    return tuple(each.name for each in machines)


class Operator:
    """Someone who uses the JSON API. A refusal or a `Crash` gives `error`, and a bug is raised."""

    def __init__(self, name):
        self.name, self._client = name, signed_in("operator", name=name)

    def get(self, path):
        return self._client.get(f"/api/v1/{path}").json()

    def post(self, path, **body):
        try:
            reply = self._client.post(f"/api/v1/{path}", body, "application/json")
        except Crash:
            return {"error": {"message": "The server went away."}}
        assert reply.status_code not in (401, 403, 500), reply.text
        return reply.json()

    def confirm(self, path, preview, acknowledge):
        answers = {"reason": "A story", "confirm": preview["confirm"] or "", "acknowledge": acknowledge}
        return self.post(f"{path}/{preview['id']}/confirm", **answers)

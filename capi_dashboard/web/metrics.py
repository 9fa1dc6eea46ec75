"""/metrics: worked out from Redis and SQL at each scrape, so every web process gives the same answer."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import get_args

from django.conf import settings
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from capi_dashboard.config.parsers import metric_label
from pools.access.principal import Principal
from pools.actions.models import OPEN_STATES, PREVIEWS, Action, ActionState
from pools.actions.proposals.waiting import expire_overdue
from pools.fleet.clusters import ClusterOverview
from pools.fleet.contents import is_partial
from pools.fleet.view import FleetView
from pools.history.problems.current import unrecorded
from pools.history.problems.problem import Problem
from pools.history.problems.queries import open_problems
from pools.status.summary import PoolSummary
from pools.web.exports import label_cells
from pools.web.visit import view_of
from topology.mirror import status as mirror_status
from topology.records import ControllerState

PREFIX = "capi_dashboard_"
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
POOL_LABELS = ["management", "namespace", "cluster", "kind", "pool"]

# Name -> its labels beside POOL_LABELS, and what it means.
POOL_GAUGES = {
    "pool_health": (["health"], "1 for the pool's present health."),
    "pool_finding": (["code", "level"], "1 for each kind of finding that the pool has."),
    "pool_desired_machines": ([], "Machines that the pool should have."),
    "pool_ready_machines": ([], "Machines that are ready. Absent where that cannot be known."),
    "pool_ready_verified": ([], "1 where Machines or Nodes confirm the count of ready machines."),
    "pool_stuck_machines": (["state"], "Machines that are broken, or in one state for too long."),
    "pool_certificate_expiry_timestamp_seconds": ([], "When the first of its machines' certificates expire."),
    "rollout_state": (["state"], "1 for the present state of the pool's rollout."),
    "rollout_updated_machines": ([], "Machines that a rollout under way has updated."),
    "rollout_target_machines": ([], "Machines that a rollout under way has to update in all."),
}


class Scrape(Collector):
    def __init__(self, view: FleetView) -> None:
        self._view = view

    def collect(self) -> Iterable[Metric]:
        view = self._view
        fleet = view.fleet
        yield from _mirror_metrics(fleet.statuses, view.now)
        yield _database_metric(view)
        # Stale data is left out, because a series cannot show its age and would keep reporting healthy.
        yield from _pool_metrics((row.management, row.summary) for row in fleet.pools if row.live)
        yield _cluster_metric(each for each in view.clusters if each.live)
        yield from _problem_metrics(view)
        yield from _action_metrics(view.principal, [status.name for status in fleet.statuses])


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    return HttpResponse(generate_latest(Scrape(view_of(request))), content_type=CONTENT_TYPE)


def _gauge(name: str, labels: list[str], meaning: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(PREFIX + name, meaning, labels=labels)


def _mirror_metrics(statuses: list[mirror_status.ManagementStatus], now: datetime) -> list[Metric]:
    states = _gauge("management_state", ["management", "state"], "1 for the present state, 0 for the others.")
    ages = _gauge("mirror_age_seconds", ["management"], "Time since the API server last answered.")
    partial = _gauge("management_partial", ["management"], "1 while some kind or pool cannot be read.")
    labels = ["management", "namespace", "controller", "provider", "version", "state"]
    controllers = _gauge("controller_state", labels, "1 for the present state, 0 for the others.")
    info = _gauge(
        "management_info", ["management", "url"], "1, with the dashboard's address, for links in alerts."
    )
    for status in statuses:
        info.add_metric([status.name, settings.PUBLIC_URL], 1)
        if not status.controllers:
            # With no series at all, controllers that are not checked would look like controllers that run.
            controllers.add_metric([status.name, "", "", "", "", "unknown"], 1)
        for each, name in itertools.product(status.controllers, get_args(ControllerState)):
            identity = [status.name, each.namespace, each.name, each.provider, each.version]
            controllers.add_metric([*identity, name], each.state == name)
        partial.add_metric([status.name], is_partial(status))
        for state in get_args(mirror_status.MirrorState):
            states.add_metric([status.name, state], status.state == state)
        if status.last_contact:
            ages.add_metric([status.name], max((now - status.last_contact).total_seconds(), 0))
    return [states, ages, partial, controllers, info]


def _database_metric(view: FleetView) -> Metric:
    gauge = _gauge("database_writable", [], "0 while the database is not being written.")
    gauge.add_metric([], view.database_outage is None)
    return gauge


def _pool_metrics(pools: Iterable[tuple[str, PoolSummary]]) -> Iterable[Metric]:
    shared = POOL_LABELS + _configured_names()
    gauges = {name: _gauge(name, shared + labels, text) for name, (labels, text) in POOL_GAUGES.items()}
    for management, pool in pools:
        identity = [management, pool.namespace, pool.cluster, pool.key.kind, pool.name]
        identity += label_cells(pool.labels)
        for name, labels, value in _samples(pool):
            if value is not None:
                gauges[name].add_metric(identity + labels, value)
    return gauges.values()


def _cluster_metric(clusters: Iterable[ClusterOverview]) -> Metric:
    labels = ["management", "namespace", "cluster", *_configured_names(), "health"]
    gauge = _gauge("cluster_health", labels, "1 for the cluster's present health.")
    for each in clusters:
        gauge.add_metric([*(each.management, *each.summary.key), *label_cells(each.labels), each.health], 1)
    return gauge


def _configured_names() -> list[str]:
    return [metric_label(key) for key in settings.LABELS]


def _samples(pool: PoolSummary) -> Iterator[tuple[str, list[str], int | None]]:
    yield "pool_health", [pool.health], 1
    for code, level in sorted({(finding.code, finding.level) for finding in pool.findings}):
        yield "pool_finding", [code, level], 1
    yield "pool_desired_machines", [], pool.desired
    yield "pool_ready_machines", [], pool.ready
    yield "pool_ready_verified", [], None if pool.ready is None else pool.ready_verified
    for state, count in pool.troubled.items():
        yield "pool_stuck_machines", [state], count
    if pool.certificates_expire:
        yield "pool_certificate_expiry_timestamp_seconds", [], int(pool.certificates_expire.timestamp())
    yield "rollout_state", [pool.progress.state], 1
    if pool.progress.under_way:
        yield "rollout_updated_machines", [], pool.progress.updated
        yield "rollout_target_machines", [], pool.progress.total


def _problem_metrics(view: FleetView) -> list[Metric]:
    """Problems stay open while a management cluster is not live, so these series stay too."""
    totals = _gauge("problems_open", ["level", "acknowledged"], "Open problems, one for each cause.")
    labels = ["problem", "management", "namespace", "cluster", "kind", "name", "code", "cause", "level"]
    meaning = "When a problem opened, in each pool, cluster or controller that has it now."
    places = _gauge("problem_opened_timestamp_seconds", [*labels, "acknowledged"], meaning)
    problems = open_problems(view)
    counts = Counter[tuple[str, bool]]((each.reach.level, each.acknowledged) for each in problems)
    counts.update((each.level, False) for each in unrecorded(view, problems))
    for level, acknowledged in itertools.product(("failed", "degraded", "unknown"), (False, True)):
        totals.add_metric([level, str(acknowledged).lower()], counts[level, acknowledged])
    series = defaultdict(list)
    for fault in (fault for each in problems for fault in each.current):
        seen, finding = fault.sighting, fault.sighting.finding
        place = fault.row.problem, seen.management, seen.namespace, seen.cluster, seen.kind.lower(), seen.name
        series[*place, finding.code, finding.cause].append(fault)
    for identity, faults in series.items():
        part = Problem(faults, view.now, min(each.row.opened_at for each in faults))
        state = part.reach.level, str(part.acknowledged).lower()
        places.add_metric([*identity, *state], int(part.opened_at.timestamp()))
    return [totals, places]


def _action_metrics(principal: Principal, managements: list[str]) -> list[Metric]:
    labels = ["management", "state"]
    running = _gauge("actions_open", labels, "Actions that have not ended.")
    ended = CounterMetricFamily(f"{PREFIX}actions", "Actions that have ended, by outcome.", labels=labels)
    waiting = _gauge("proposals_waiting", ["management"], "Proposals that wait for approval.")
    expire_overdue()
    rows = Action.objects.filter(principal.scope_filter()).exclude(state__in=PREVIEWS).order_by()
    counts = {(name, state): count for name, state, count in rows.values_list(*labels).annotate(Count("id"))}
    # Zeros too: `increase` does not notice the first failure of a series that begins at one.
    for management in managements:
        waiting.add_metric([management], counts.get((management, ActionState.PROPOSED), 0))
        for state in (state for state in ActionState if state not in (*PREVIEWS, ActionState.PROPOSED)):
            family = running if state in OPEN_STATES else ended
            family.add_metric([management, state], counts.get((management, state), 0))
    return [running, ended, waiting]

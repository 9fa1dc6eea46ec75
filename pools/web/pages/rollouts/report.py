"""The fleet upgrade report, as a page and as CSV."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from pools.fleet.contents import Fleet, is_partial
from pools.fleet.listing import FACETS
from pools.history.rollouts import upgrade_report
from pools.history.rollouts.queries import wide_gaps
from pools.history.rollouts.upgrade_target import UpgradeTarget, typed_target
from pools.web.exports import csv_response, label_cells, label_headers
from pools.web.filters import filter_menu, group_menu
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Input, Section
from pools.web.rollout_figures import trend_figure
from pools.web.visit import Visit, visit_of
from topology.mirror.status import ManagementStatus
from topology.records.versions import Version

REFRESH_SECONDS = 10  # it reads the whole fleet and its history, so not on every change
LISTED_POINTS = 12
_PAGE_SIZE = 50
_MOST_UNFOLDED = 8  # with more clusters behind, each is one row, without its pools
_MENUS = {
    "management": "management clusters",
    "namespace": "namespaces",
    "cluster": "clusters",
    "provider": "providers",
}
COLUMNS = (
    *("management", "namespace", "cluster", "kind", "pool", "target", "status"),
    *("machines", "machines_on", "machines_behind", "machines_unknown"),
    *("running", "desired_version", "rollout", "data"),
)


@live_page(Audience.ROLES)
def page(visit: Visit) -> Declared:
    view = visit.view
    period = Input(inputs.in_scope(view, "mirror"), view.now.timestamp() // REFRESH_SECONDS, exact=False)
    states = inputs.states_input(view.statuses)
    return [Section("rollouts/report.html", [states, period], lambda: _context(visit))]


def _context(visit: Visit) -> dict[str, Any]:
    view, (fleet, target) = visit.view, _asked_for(visit)
    if target is None:
        return {"fleet": view.fleet}
    result, grouping = upgrade_report.report(fleet, target), group_menu(visit)
    groups = upgrade_report.by_label(fleet, target, grouping.chosen) if grouping.chosen else []
    parts = groups or [upgrade_report.UpgradeGroup("", None, result)]
    lagging = [
        (part.title, line) for part in parts for line in part.report.lines if line.pools.verdict != "on"
    ]
    points = upgrade_report.selected_trend(view, visit.query.dict(), target)
    names = [status.name for status in fleet.statuses]
    unwatched = wide_gaps(names, points[0].at, view.now) if points else []
    known = upgrade_report.versions_in(view.whole_fleet)
    choices = {*known, *(Version(each.major, each.minor, None) for each in known)}
    typed = typed_target(_typed(visit))
    unasked = {"namespace", "cluster"} | ({"management"} if len(view.fleet.statuses) < 2 else set())
    return {
        "fleet": fleet,
        "now": view.now,
        "report": result,
        "target": target,
        "version": str(target),
        "choices": [
            str(each) for each in sorted(choices, key=lambda each: (each.order, str(each)), reverse=True)
        ],
        "passed_over": []
        if typed
        else [str(each) for each in known if each.order > target.versions[-1].order],
        "others": [(name, value) for name, value in visit.query.items() if name not in ("version", "page")],
        "menus": [
            filter_menu(visit, name, plural, (v for row in view.fleet.pools for v in FACETS[name](row)))
            for name, plural in _MENUS.items()
            if name not in unasked or visit.query.get(name)
        ],
        "group_menu": grouping,
        "filters": [(name, visit.query[name]) for name in upgrade_report.FILTERS if visit.query.get(name)],
        "shares": {"cluster": result.clusters, "pool": result.pools, "machine": result.machines},
        "groups": groups,
        "behind": result.clusters.total - result.clusters.on,
        "page": Paginator(lagging, _PAGE_SIZE).get_page(visit.query.get("page")),
        "unfolded": len(lagging) <= _MOST_UNFOLDED,
        "done": [line for line in result.lines if line.pools.verdict == "on"],
        "trend": trend_figure(points, str(target), unwatched, view.now) if points else None,
        "points": points and points[:: -max(1, len(points) // LISTED_POINTS)],
    }


@require_safe
def download(request: HttpRequest) -> HttpResponse:
    visit = visit_of(request)
    fleet, target = _asked_for(visit)
    data = {each.name: _data(each) for each in fleet.statuses}
    header = [*COLUMNS, *label_headers()]
    rows: list[list[object]] = []
    result = upgrade_report.report(fleet, target) if target else upgrade_report.UpgradeReport()
    for cluster in result.lines:
        for row, verdict, machines, runs, needs, _ in cluster.lines:
            pool, running = row.summary, "; ".join(f"{count} on {each}" for each, count in runs.items())
            where = row.management, pool.namespace, pool.cluster, pool.kind, pool.name
            counts = machines.total, machines.on, machines.behind, machines.unknown
            state = pool.progress.state, data[row.management]
            rows.append(
                [
                    *where,
                    str(needs),
                    verdict,
                    *counts,
                    running,
                    pool.version,
                    *state,
                    *label_cells(pool.labels),
                ]
            )
    for row in result.apart:
        pool = row.summary
        known = {"management": row.management, "namespace": pool.namespace, "cluster": pool.cluster}
        known |= {"kind": pool.kind, "pool": pool.name, "status": "apart", "desired_version": pool.version}
        known["data"] = data[row.management]
        rows.append([known.get(column, "") for column in header])
    # These management clusters may have unseen pools, which must not pass for upgraded.
    for status in fleet.statuses:
        if not status.has_data or is_partial(status):
            known = {"management": status.name, "status": "unknown", "data": data[status.name]}
            rows.append([known.get(column, "") for column in header])
    return csv_response("-".join(["upgrade", *map(str, target.versions if target else ())]), header, rows)


def _data(status: ManagementStatus) -> str:
    return "partial" if status.state == "live" and is_partial(status) else status.state


def _typed(visit: Visit) -> str:
    return ",".join(visit.query.getlist("version"))


def _asked_for(visit: Visit) -> tuple[Fleet, UpgradeTarget | None]:
    view = visit.view
    return upgrade_report.filtered(view.fleet, visit.query.dict()), upgrade_report.chosen_target(
        _typed(visit), view
    )

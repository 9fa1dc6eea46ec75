"""The fleet upgrade report, as a page and as CSV."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from pools.rollouts import upgrade_report
from pools.rollouts.figures import trend_figure
from pools.rollouts.recording.queries import wide_gaps
from pools.source.fleet import version_of
from pools.web.exports import csv_response, label_cells, label_headers
from pools.web.live import render_live
from pools.web.scope import view_of
from topology.records.versions import Version

REFRESH_SECONDS = 10  # it reads the whole fleet and its history, so not on every change
LISTED_POINTS = 12
COLUMNS = (
    *("management", "namespace", "cluster", "kind", "pool", "target", "status"),
    *("machines", "machines_on", "machines_behind", "machines_unknown"),
    *("running", "desired_version", "rollout", "data"),
)


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    view = view_of(request)

    def context() -> dict[str, Any]:
        fleet, now = view.fleet, view.now
        version = _version(request)
        if version is None:
            return {"fleet": fleet}
        result = upgrade_report.report(fleet, version)
        names = [status.name for status in fleet.statuses]
        points = upgrade_report.selected_trend(view, version)
        unwatched = wide_gaps(names, points[0].at, now) if points else []
        choices = {version, *upgrade_report.versions_in(view.whole_fleet)}
        choices |= {Version(each.major, each.minor, None) for each in choices}
        return {
            "fleet": fleet,
            "now": now,
            "report": result,
            "version": str(version),
            "choices": [
                str(each) for each in sorted(choices, key=lambda each: (each.order, str(each)), reverse=True)
            ],
            "shares": {"cluster": result.clusters, "pool": result.pools, "machine": result.machines},
            "lagging": [line for line in result.lines if line.pools.verdict != "on"],
            "done": [line for line in result.lines if line.pools.verdict == "on"],
            "trend": trend_figure(points, str(version), unwatched, now) if points else None,
            "points": points and points[:: -max(1, len(points) // LISTED_POINTS)],
        }

    version = version_of(view.statuses(), with_data=False), view.now.timestamp() // REFRESH_SECONDS
    return render_live(request, "rollouts/report.html", version, context)


@require_safe
def download(request: HttpRequest) -> HttpResponse:
    fleet = view_of(request).fleet
    version = _version(request)
    header = [*COLUMNS, *label_headers()]
    rows: list[list[object]] = []
    result = upgrade_report.report(fleet, version) if version else upgrade_report.UpgradeReport()
    for cluster in result.lines:
        for row, verdict, machines, runs in cluster.lines:
            pool, running = row.summary, "; ".join(f"{count} on {each}" for each, count in runs.items())
            where = row.management, pool.namespace, pool.cluster, pool.kind, pool.name
            counts = machines.total, machines.on, machines.behind, machines.unknown
            state = pool.progress.state, "live" if row.live else "stale"
            rows.append(
                [
                    *where,
                    str(version),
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
        rows.append([known.get(column, "") for column in header])
    # List a management cluster with no data, so that it is not mistaken for one that is fully upgraded.
    for status in fleet.statuses:
        if not status.has_data:
            known = {"management": status.name, "status": "unknown", "data": status.state}
            rows.append([known.get(column, "") for column in header])
    return csv_response(f"upgrade-{version}" if version else "upgrade", header, rows)


def _version(request: HttpRequest) -> Version | None:
    return upgrade_report.target_version(request.GET.get("version", ""), view_of(request))

"""How much of the fleet runs a version or a later one. Only versions that machines report count."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from django.conf import settings

from pools.access.principal import Principal
from pools.rollouts.models import VersionSample
from pools.source.errors import InputError
from pools.source.fleet import Fleet, PoolRow
from pools.source.versions import typed_version
from pools.source.view import FleetView
from topology.records import PoolType
from topology.records.versions import Version, parse_version

UpgradeStatus = Literal["behind", "unknown", "on"]
TREND_POINTS = 200


class VersionError(InputError, ValueError):
    pass


@dataclass
class Share:
    on: int = 0
    behind: int = 0
    unknown: int = 0

    @property
    def total(self) -> int:
        return self.on + self.behind + self.unknown

    @property
    def percent(self) -> int:
        """Rounded down, so that 100 means all."""
        return 100 * self.on // self.total if self.total else 0

    @property
    def verdict(self) -> UpgradeStatus:
        return "behind" if self.behind else "unknown" if self.unknown else "on"

    @property
    def to_go(self) -> int | None:
        """None where none is known to be behind, and some may be."""
        return None if self.verdict == "unknown" else self.behind

    def add(self, verdict: UpgradeStatus, count: int = 1) -> None:
        setattr(self, verdict, getattr(self, verdict) + count)


class PoolLine(NamedTuple):
    row: PoolRow
    verdict: UpgradeStatus
    machines: Share
    runs: dict[str, int]  # machines by version


@dataclass
class ClusterLine:
    management: str
    namespace: str
    name: str
    pools: Share = field(default_factory=Share)
    machines: Share = field(default_factory=Share)
    lines: list[PoolLine] = field(default_factory=list)
    last_seen_behind: int = 0  # machines, counted only while its data is out of date

    @property
    def lagging(self) -> list[PoolLine]:
        return [line for line in self.lines if line.verdict != "on"]


@dataclass
class UpgradeReport:
    lines: list[ClusterLine] = field(default_factory=list)  # the furthest behind first
    clusters: Share = field(default_factory=Share)
    pools: Share = field(default_factory=Share)
    machines: Share = field(default_factory=Share)
    # Pools that report only an OpenShift version, which cannot be compared. They count in no share.
    apart: list[PoolRow] = field(default_factory=list)


class Point(NamedTuple):
    at: datetime
    on: int
    behind: int


def versions_in(fleet: Fleet) -> list[Version]:
    """Run or asked for, newest first."""
    texts = {text for row in fleet.pools for text in row.summary.versions}
    for pool in (row.summary for row in fleet.pools if row.summary.version_scheme == "kubernetes"):
        texts |= {pool.version, pool.progress.to_version}
    return sorted(
        set(filter(None, map(parse_version, texts))), key=lambda each: (each.order, str(each)), reverse=True
    )


def choose_version(text: str, fleet: Fleet) -> Version | None:
    """With no text, the newest in the fleet."""
    if not text.strip():
        return next(iter(versions_in(fleet)), None)
    if (version := typed_version(text)) is None:
        raise VersionError("version: give a Kubernetes version, such as v1.34 or v1.34.1")
    return version


def target_version(text: str, view: FleetView) -> Version | None:
    """The selector does not lower the default, or a team that has not begun would look done."""
    return choose_version(text, view.whole_fleet if view.fleet.pools else view.fleet)


def report(fleet: Fleet, version: Version) -> UpgradeReport:
    observed = {(row.management, *row.summary.key): row.summary.version for row in fleet.clusters}
    clusters: dict[tuple[str, str, str], ClusterLine] = {}
    result = UpgradeReport()
    for row in sorted(
        fleet.pools, key=lambda row: (row.summary.type is not PoolType.CONTROL_PLANE, row.summary.name)
    ):
        if row.summary.version_scheme != "kubernetes" and not row.summary.versions:
            result.apart.append(row)
            continue
        key = row.management, row.summary.namespace, row.summary.cluster
        cluster = clusters.setdefault(key, ClusterLine(*key))
        line = _pool_line(row, version, observed.get(key, ""))
        cluster.lines.append(line)
        if not row.live:
            last_seen = row.summary.versions.items()
            cluster.last_seen_behind += sum(
                count for text, count in last_seen if _judge(text, version) == "behind"
            )
        for owner in (cluster, result):
            owner.pools.add(line.verdict)
            for verdict in ("on", "behind", "unknown"):
                owner.machines.add(verdict, getattr(line.machines, verdict))
    for cluster in clusters.values():
        result.clusters.add(cluster.pools.verdict)
    result.lines = sorted(clusters.values(), key=_furthest_behind_first)
    return result


def _furthest_behind_first(cluster: ClusterLine) -> tuple[int, int, str]:
    behind = cluster.machines.behind + cluster.last_seen_behind
    return -behind, -cluster.pools.behind, cluster.name


def _pool_line(row: PoolRow, version: Version, control_plane_version: str) -> PoolLine:
    pool, machines = row.summary, Share()
    runs = pool.versions if row.live else {}
    for text, count in runs.items():
        machines.add(_judge(text, version), count)
    # If every machine is visible, one with no version has not joined yet and is not counted.
    unseen = 0 if runs and pool.ready_verified else max(0, pool.total - machines.total)
    # A machine may lag the version that its pool asks for, but it does not run ahead of it.
    asked = _judge(pool.version, version) if row.live and pool.version_scheme == "kubernetes" else "unknown"
    machines.add("behind" if asked == "behind" else "unknown", unseen)
    if machines.total:
        return PoolLine(row, machines.verdict, machines, runs)
    hosted = row.live and pool.type is PoolType.CONTROL_PLANE and pool.desired is None
    return PoolLine(row, _judge(control_plane_version, version) if hosted else asked, machines, runs)


def _judge(text: str, version: Version) -> UpgradeStatus:
    running = parse_version(text)
    if running is None:
        return "unknown"
    if running.patch is None:  # a managed service that names only the minor version
        return "on" if running[:2] >= version[:2] else "behind"
    return "on" if running.order >= version.order else "behind"


def selected_trend(view: FleetView, version: Version) -> list[Point] | None:
    """None if the selector takes only some of a namespace's pools, because versions are kept by namespace."""
    names = [status.name for status in view.fleet.statuses]
    if not view.selector:
        return trend(view.principal, version, names, view.now)
    chosen, whole = (
        Counter((row.management, row.summary.namespace) for row in fleet.pools)
        for fleet in (view.fleet, view.whole_fleet)
    )
    if any(count < whole[namespace] for namespace, count in chosen.items()):
        return None
    return trend(view.principal, version, names, view.now, chosen)


def trend(
    principal: Principal,
    version: Version,
    managements: list[str],
    now: datetime,
    namespaces: Container[tuple[str, str]] | None = None,
) -> list[Point]:
    """Machines whose version was known, over all the history that is kept."""
    visible = VersionSample.objects.filter(principal.scope_filter(), management__in=managements)
    rows = list(visible.order_by("at").values_list("at", "management", "namespace", "machines"))
    rows = [row for row in rows if namespaces is None or row[1:3] in namespaces]
    if not rows:
        return []
    start = max(rows[0][0], now - timedelta(days=settings.HISTORY_DAYS))
    step = max((now - start) / TREND_POINTS, timedelta(seconds=1))
    latest: dict[tuple[str, str], dict[str, int]] = {}
    totals, points = Counter[str](), {}
    for at, management, namespace, machines in rows:
        totals.subtract(latest.get((management, namespace), {}))
        totals.update(machines)
        latest[management, namespace] = machines
        share = Share()
        for text, count in totals.items():
            share.add(_judge(text, version), count)
        points[max(0, (at - start) // step)] = Point(max(at, start), share.on, share.behind)
    return list(points.values())

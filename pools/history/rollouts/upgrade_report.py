"""How much of the fleet runs a version or a later one. Only versions that machines report count."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings

from pools.access.selector import LabelSelector
from pools.fleet.contents import Fleet, PoolRow
from pools.fleet.listing import select, version_order
from pools.fleet.view import FleetView
from pools.history.rollouts.models import SharedLabels, VersionSample
from pools.history.rollouts.upgrade_target import (
    UpgradeStatus,
    UpgradeTarget,
    as_target,
    default_version,
    typed_target,
)
from topology.records import PoolType
from topology.records.versions import Version, leaves_patch_open, parse_version, plain_version

TREND_POINTS = 200
FILTERS = ("q", "management", "namespace", "cluster", "provider")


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
    needs: Version | None = None  # the target for the oldest version that it runs and is behind on
    minor_only: bool = False  # it names the target's minor version, and no patch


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

    @property
    def lagging_versions(self) -> list[str]:
        """What those pools run or, where that is not reported, ask for. Oldest first."""
        live = (line for line in self.lagging if line.row.live)
        texts = {
            plain_version(text) for line in live for text in line.runs or [line.row.summary.effective_version]
        }
        return sorted(texts - {""}, key=version_order)

    @property
    def rollout_state(self) -> str:
        """Of the upgrades under way in those pools, with a stall first. Empty if there is none."""
        progress = [line.row.summary.progress for line in self.lagging if line.row.live]
        states = {each.state for each in progress if each.to_version}
        return min(states, key=lambda state: (state != "stalled", state != "rolling", state), default="")


@dataclass
class UpgradeReport:
    lines: list[ClusterLine] = field(default_factory=list)  # the furthest behind first
    clusters: Share = field(default_factory=Share)
    pools: Share = field(default_factory=Share)
    machines: Share = field(default_factory=Share)
    # Pools that report only an OpenShift version, which cannot be compared. They count in no share.
    apart: list[PoolRow] = field(default_factory=list)


class UpgradeGroup(NamedTuple):
    title: str  # such as team=ml
    value: str | None  # None for the pools without the label
    report: UpgradeReport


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
    """With no text, the newest that more than one machine runs or is meant to."""
    return typed.versions[-1] if (typed := typed_target(text)) else default_version(fleet)


def chosen_target(text: str, view: FleetView) -> UpgradeTarget | None:
    """No selector or filter lowers the default, or a team that has not begun would look done."""
    if typed := typed_target(text):
        return typed
    version = choose_version("", view.whole_fleet if view.fleet.pools else view.fleet)
    return as_target(version) if version else None


def filtered(fleet: Fleet, filters: Mapping[str, str]) -> Fleet:
    wanted = (filters.get("management") or "").strip().lower()
    statuses = [each for each in fleet.statuses if wanted in ("", each.name.lower())]
    return Fleet(statuses, select(fleet.pools, {name: filters.get(name) for name in FILTERS}), fleet.clusters)


def report(fleet: Fleet, version: Version | UpgradeTarget) -> UpgradeReport:
    target = as_target(version)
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
        line = _pool_line(row, target, observed.get(key, ""))
        cluster.lines.append(line)
        if not row.live:
            last_seen = row.summary.versions.items()
            cluster.last_seen_behind += sum(
                count for text, count in last_seen if target.judge(text) == "behind"
            )
        for owner in (cluster, result):
            owner.pools.add(line.verdict)
            for verdict in ("on", "behind", "unknown"):
                owner.machines.add(verdict, getattr(line.machines, verdict))
    for cluster in clusters.values():
        result.clusters.add(cluster.pools.verdict)
    result.lines = sorted(clusters.values(), key=_furthest_behind_first)
    return result


def by_label(fleet: Fleet, target: UpgradeTarget, key: str) -> list[UpgradeGroup]:
    """By each pool's labels, so a cluster that two teams share counts for both. The furthest behind first."""
    pools, clusters = defaultdict(list), {row.cluster_id: row for row in fleet.clusters}
    for row in fleet.pools:
        pools[row.labels.get(key)].append(row)
    groups = []
    for value, rows in pools.items():
        part = Fleet(
            fleet.statuses, rows, [clusters[each] for each in {r.cluster_id for r in rows} & clusters.keys()]
        )
        groups.append(
            UpgradeGroup(
                f"No {key} label" if value is None else f"{key}={value}", value, report(part, target)
            )
        )
    counted = (each for each in groups if each.report.lines)
    return sorted(
        counted, key=lambda each: (-each.report.machines.behind, -each.report.pools.behind, each.title)
    )


def _furthest_behind_first(cluster: ClusterLine) -> tuple[int, int, str]:
    behind = cluster.machines.behind + cluster.last_seen_behind
    return -behind, -cluster.pools.behind, cluster.name


def _pool_line(row: PoolRow, target: UpgradeTarget, control_plane_version: str) -> PoolLine:
    pool, machines = row.summary, Share()
    runs = pool.versions if row.live else {}
    for text, count in runs.items():
        machines.add(target.judge(text), count)
    # If every machine is visible, one with no version has not joined yet and is not counted.
    unseen = 0 if runs and pool.ready_verified else max(0, pool.total - machines.total)
    # A machine may lag the version that its pool asks for, but it does not run ahead of it.
    wanted = pool.effective_version
    asked = target.judge(wanted) if row.live and pool.version_scheme == "kubernetes" else "unknown"
    machines.add("behind" if asked == "behind" else "unknown", unseen)
    hosted = row.live and pool.type is PoolType.CONTROL_PLANE and pool.desired is None
    oldest = min(
        runs or [control_plane_version if hosted else wanted],
        key=lambda text: (target.judge(text) != "behind", version_order(text)),
    )
    needs = target.needed_by(parse_version(oldest))
    verdict = machines.verdict if machines.total else target.judge(oldest) if hosted else asked
    return PoolLine(row, verdict, machines, runs, needs, leaves_patch_open(oldest, str(needs)))


def selected_trend(view: FleetView, filters: Mapping[str, str], version: UpgradeTarget) -> list[Point] | None:
    """None if only some of a namespace's pools are chosen or in scope: versions are kept by namespace."""
    fleet = filtered(view.fleet, filters)
    chosen, unselected, whole = (
        Counter((row.management, row.summary.namespace) for row in each.pools)
        for each in (fleet, filtered(view.whole_fleet, filters), view.whole_fleet)
    )
    if any(count < whole[namespace] or not view.can_see(*namespace) for namespace, count in chosen.items()):
        return None
    names = [status.name for status in fleet.statuses]
    samples = VersionSample.objects.filter(view.principal.place_filter(), management__in=names).order_by("at")
    if not view.selector and unselected == whole:
        return _trend(
            list(samples.values_list("at", "management", "namespace", "machines")), version, view.now
        )
    rows, counted = [], set()
    for at, *place, machines, labels in samples.values_list(
        "at", "management", "namespace", "machines", "labels"
    ):
        namespace = tuple(place)
        passes_filters = unselected == whole or unselected[namespace] == whole[namespace] > 0
        selected = _selected_then(view.selector, labels)
        if passes_filters and (namespace in chosen if selected is None else selected):
            counted.add(namespace)
            rows.append((at, *place, machines))
        elif namespace in counted:  # it was relabelled
            counted.remove(namespace)
            rows.append((at, *place, {}))
    return _trend(rows, version, view.now)


def _selected_then(selector: LabelSelector, labels: SharedLabels | None) -> bool | None:
    """Whether a sample's pools all matched, or none did. None if its labels do not say."""
    if labels is None:
        return None
    shared = {name: value for name, value in labels.items() if value is not None}
    decided = tuple(test for test in selector.tests if test.key in shared or test.key not in labels)
    if not LabelSelector(tests=decided).matches(shared):
        return False
    return True if decided == selector.tests else None


def _trend(rows: list[tuple[Any, ...]], target: UpgradeTarget, now: datetime) -> list[Point]:
    """Machines whose version was known, over all the history that is kept."""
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
            share.add(target.judge(text), count)
        points[max(0, (at - start) // step)] = Point(max(at, start), share.on, share.behind)
    return list(points.values())

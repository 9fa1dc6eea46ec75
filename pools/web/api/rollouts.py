"""The API's rollouts, pool sizes, upgrade report and notifications."""

from datetime import datetime, timedelta
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router

from pools.access.selector import is_label_key
from pools.fleet.contents import not_live, partly_read
from pools.fleet.errors import InputError
from pools.fleet.narrowing import narrowed
from pools.history.rollouts import queries, upgrade_report
from pools.history.rollouts.current_status import status_of, statuses_of
from pools.notifications.models import Delivery
from pools.status.state.recipe import RecipeDiff
from pools.web.api import rollout_schemas
from pools.web.api.schemas import Items, SelectorWindow, Window
from pools.web.rollout_figures import timeline_rows
from pools.web.visit import view_of
from topology.records import PoolKey

router = Router(tags=["Rollouts"])

NAME = r"^[^\x00]{0,253}$"


class RolloutQuery(SelectorWindow):
    management: str = Field("", pattern=NAME)
    namespace: str = Field("", pattern=NAME)
    cluster: str = Field("", pattern=NAME)
    kind: str = Field("", pattern=NAME, description="Of the pool, in lower case")
    name: str = Field("", pattern=NAME, description="Of the pool")
    state: str = Field("", pattern=NAME, description="As last stored")
    ended: bool | None = None


class Rollouts(Items[rollout_schemas.RolloutOut]):
    not_live: list[str] = Field(description="Management clusters whose labels may be missing, or out of date")
    partial: list[str] = Field(description="Management clusters where some kind or pool cannot be read")


@router.get("/rollouts", response=Rollouts)
def list_rollouts(request: HttpRequest, query: Query[RolloutQuery]) -> dict[str, Any]:
    """Those under way and those that have ended, the latest first."""
    view = view_of(request)
    wanted = query.model_dump(exclude={"limit", "offset", "ended", "selector"}, exclude_defaults=True)
    rollouts = narrowed(view, queries.visible_rollouts(view.principal).filter(**wanted)).defer(None)
    if query.ended is not None:
        rollouts = rollouts.filter(ended_at__isnull=not query.ended)
    statuses = statuses_of(rollouts[query.slice], view.whole_fleet)
    return {
        "items": [rollout_schemas.RolloutOut.of(each, view.now) for each in statuses],
        "count": rollouts.count(),
        "not_live": not_live(view.whole_fleet.statuses),
        "partial": partly_read(view.whole_fleet.statuses),
    }


@router.get("/rollouts/{id}", response=rollout_schemas.RolloutDetail)
def get_rollout(request: HttpRequest, id: str) -> rollout_schemas.RolloutDetail:
    view = view_of(request)
    rollout = queries.load_rollout(view, id)
    diff = rollout.record.diff or RecipeDiff()
    return rollout_schemas.RolloutDetail.of(
        status_of(view, rollout),
        view.now,
        milestones=rollout.record.milestones,
        samples=rollout.record.samples,
        machines=timeline_rows(rollout.record),
        changes=diff.fields,
        not_compared=diff.unread,
        gaps=queries.gaps(rollout.management, rollout.started_at, rollout.ended_at or view.now),
    )


class SizeQuery(Window):
    hours: int = Field(24, ge=1, le=24 * 3650)


class Sizes(Items[rollout_schemas.SizeOut]):
    gaps: list[rollout_schemas.Span]


@router.get("/pools/{management}/{namespace}/{kind}/{name}/history", response=Sizes)
def list_sizes(
    request: HttpRequest, management: str, namespace: str, kind: str, name: str, query: Query[SizeQuery]
) -> dict[str, Any]:
    """Desired and ready machines, oldest first. Each sample holds until the next."""
    view, key = view_of(request), PoolKey(namespace, kind.lower(), name)
    view.pool_summary(management, key)  # refuses a pool that is not the caller's to see
    since = view.now - timedelta(hours=query.hours)
    samples = queries.sizes(view, management, key, since)
    gaps = queries.gaps(management, max(since, samples[0].at), view.now) if samples else []
    return {"items": samples[query.slice], "count": len(samples), "gaps": gaps}


class UpgradeQuery(SelectorWindow):
    version: str = Field(
        "",
        description="One, or one for each minor version: `v1.33.6,v1.34.2`. By default, the newest that more "
        "than one machine runs or is meant to.",
    )
    management: str = Field("", pattern=NAME)
    namespace: str = Field("", pattern=NAME)
    cluster: str = Field("", pattern=NAME)
    provider: str = Field("", pattern=NAME)
    q: str = Field("", pattern=NAME, description="Words that must all appear in a pool's names")
    group: str = Field("", max_length=317, description="A label, by which to fill `groups`")


class Upgrade(Items[rollout_schemas.PoolUpgrade]):
    version: str | None
    at: datetime
    clusters: rollout_schemas.ShareOut
    pools: rollout_schemas.ShareOut
    machines: rollout_schemas.ShareOut
    trend: list[rollout_schemas.TrendPoint]
    not_live: list[str] = Field(description="Management clusters whose pools are missing here, or not known")
    partial: list[str] = Field(description="Management clusters where some kind or pool cannot be read")
    apart: list[rollout_schemas.PoolApart] = Field(
        [], description="Pools on OpenShift versions, which no share counts"
    )
    targets: list[str] = Field([], description="Oldest first. `version` is the last of them.")
    groups: list[rollout_schemas.UpgradeGroupOut] = []


@router.get("/upgrade-report", response=Upgrade)
def get_upgrade_report(request: HttpRequest, query: Query[UpgradeQuery]) -> dict[str, Any]:
    """How much of the fleet runs a version or a later one. The items are pools, by cluster."""
    view = view_of(request)
    fleet = upgrade_report.filtered(view.fleet, request.GET.dict())
    target = upgrade_report.chosen_target(",".join(request.GET.getlist("version")), view)
    if (key := query.group.strip()) and not is_label_key(key):
        raise InputError("group: give the name of one label, such as team")
    groups = upgrade_report.by_label(fleet, target, key) if target and key else []
    report = upgrade_report.report(fleet, target) if target else upgrade_report.UpgradeReport()
    lines = [line for cluster in report.lines for line in cluster.lines]
    return {
        "version": str(target.versions[-1]) if target else None,
        "targets": [str(each) for each in target.versions] if target else [],
        "groups": [{"value": each.value, **vars(each.report)} for each in groups],
        "at": view.now,
        "clusters": report.clusters,
        "pools": report.pools,
        "machines": report.machines,
        "trend": (target and upgrade_report.selected_trend(view, request.GET.dict(), target)) or [],
        "not_live": not_live(fleet.statuses),
        "partial": partly_read(fleet.statuses),
        "apart": [rollout_schemas.PoolApart.of(row) for row in report.apart],
        "items": [rollout_schemas.PoolUpgrade.of(line) for line in lines[query.slice]],
        "count": len(lines),
    }


@router.get("/notifications", response=Items[rollout_schemas.DeliveryOut])
def list_notifications(request: HttpRequest, window: Query[Window]) -> dict[str, Any]:
    """The deliveries of the last week, and the last year's of stalls, halts and waits. The latest first."""
    in_scope = view_of(request).principal.scope_filter(began="created_at")
    deliveries = Delivery.objects.filter(in_scope).order_by("-pk")
    return {"items": list(deliveries[window.slice]), "count": deliveries.count()}

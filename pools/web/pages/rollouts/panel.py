"""The pool page's panel: its rollout, its size over time, and its recent rollouts."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Max, Q

from pools.actions.log_queries import visible
from pools.fleet.view import FleetView
from pools.history.rollouts.current_status import RolloutStatus, headline
from pools.history.rollouts.models import Rollout, SizeSample
from pools.history.rollouts.queries import gaps, sizes, visible_rollouts, wide_gaps
from pools.web import rollout_figures
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Input, Section
from pools.web.pages.rollouts.detail import way_back
from pools.web.visit import Visit
from topology.mirror.topics import holder_topic, topics_within
from topology.records import PoolKey

PERIODS = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(days=7),
    "month": timedelta(days=30),
}
DEFAULT_PERIOD = "day"
RECENT = 5
MOST_MARKS = 50
LISTED_SIZES = 30


@live_page(Audience.ROLES)
def fragment(visit: Visit, management: str, namespace: str, kind: str, name: str) -> Declared:
    view, key = visit.view, PoolKey(namespace, kind.lower(), name)
    status, summary = view.pool_summary(management, key)
    here = Q(management=management, **key._asdict())
    rollouts = visible_rollouts(view.principal).filter(here)
    period = visit.query.get("period", "")
    period = period if period in PERIODS else DEFAULT_PERIOD

    def context() -> dict[str, Any]:
        now = view.now
        progress, live, since = summary.progress, status.state == "live", now - PERIODS[period]
        stored = rollouts.filter(id=progress.id).first() if progress.id else None
        marked = list(rollouts.filter(Q(ended_at=None) | Q(ended_at__gte=since))[:MOST_MARKS])
        end = now if live else status.last_contact or now
        counts = stored and rollout_figures.counts_figure(
            stored.record, progress, gaps(management, stored.started_at, now), end, height=220
        )
        current = RolloutStatus(management, key, summary.cluster, progress, live, stored)
        return {
            "current": current,
            "way_back": way_back(view, current),
            "progress": progress,
            "may_be_rolling": progress.under_way or progress.code == "unseen",
            "lacks_evidence": progress.code == "no-evidence" and not progress.under_way,
            "headline": headline(progress, now),
            "counts": counts,
            "recent": rollouts.exclude(ended_at=None)[:RECENT],
            "period": period,
            "periods": PERIODS,
            **_sizes(view, management, key, marked, period, since, end),
        }

    sampled = SizeSample.objects.filter(here).order_by("-at").values_list("at", "desired", "ready").first()
    recorded = rollouts.aggregate(Max("observed_at")), sampled
    shown = [
        inputs.states_input([status]),
        Input({holder_topic(management, key)}, (summary.progress, summary.cluster, summary.freeze)),
        Input(topics_within("history", management, namespace), recorded),
        inputs.pool_log_input(management, key),
    ]
    # Only a stalled rollout has a button.
    audience = None if summary.progress.state == "stalled" else Audience.SCOPES
    return [Section("rollouts/_pool_panel.html", shown, context, audience=audience)]


def _sizes(
    view: FleetView,
    management: str,
    key: PoolKey,
    rollouts: list[Rollout],
    period: str,
    since: datetime,
    end: datetime,
) -> dict[str, Any]:
    samples = sizes(view, management, key, since)
    if not samples:
        return {}
    start = max(since, samples[0].at)
    actions = list(
        visible(view.principal)
        .carried_out()
        .on_pool(management, *key)
        .filter(written_at__gte=start)[:MOST_MARKS]
    )
    figure = rollout_figures.size_figure(
        samples, rollouts, actions, wide_gaps([management], start, end), (start, max(start, end))
    )
    figure.update_layout(uirevision=period)  # a zoom is kept through updates, but not into another period
    return {"size_figure": figure, "samples": samples[: -LISTED_SIZES - 1 : -1]}

"""The pool page's panel: its rollout, its size over time, and its recent rollouts."""

from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from django.db.models import Max, Q
from django.http import HttpRequest, HttpResponse, QueryDict
from django.views.decorators.http import require_safe

from pools.actions.models import Action
from pools.history.rollouts.current_status import RolloutStatus, headline
from pools.history.rollouts.models import Rollout, SizeSample
from pools.history.rollouts.queries import gaps, sizes, visible_rollouts, wide_gaps
from pools.web import rollout_figures
from pools.web.live.rendering import htmx_of, render_live
from pools.web.pages.rollouts.detail import way_back
from pools.web.scope import view_of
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


@require_safe
def fragment(request: HttpRequest, management: str, namespace: str, kind: str, name: str) -> HttpResponse:
    view, key = view_of(request), PoolKey(namespace, kind.lower(), name)
    revision = view.pool_version(management, key)
    here = Q(management=management, **key._asdict())
    rollouts = visible_rollouts(view.principal).filter(here)
    # The period belongs in the address of the page that this is part of.
    query = request.GET or QueryDict(urlsplit(htmx_of(request).current_url or "").query)
    period = query.get("period", "")
    period = period if period in PERIODS else DEFAULT_PERIOD

    def context() -> dict[str, Any]:
        (status, summary), now = view.pool_summary(management, key), view.now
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
            "page_query": query,
            "period": period,
            "periods": PERIODS,
            **_sizes(management, key, marked, period, since, end),
        }

    sampled = SizeSample.objects.filter(here).order_by("-at").values_list("at", "desired", "ready").first()
    version = revision, rollouts.aggregate(Max("observed_at")), sampled, query
    return render_live(
        request, "rollouts/_pool_panel.html", version, context, audience=view.principal.scoped_roles
    )


def _sizes(
    management: str, key: PoolKey, rollouts: list[Rollout], period: str, since: datetime, end: datetime
) -> dict[str, Any]:
    samples = sizes(management, key, since)
    if not samples:
        return {}
    start = max(since, samples[0].at)
    actions = list(
        Action.objects.all()
        .carried_out()
        .on_pool(management, *key)
        .filter(written_at__gte=start)[:MOST_MARKS]
    )
    figure = rollout_figures.size_figure(
        samples, rollouts, actions, wide_gaps([management], start, end), (start, max(start, end))
    )
    figure.update_layout(uirevision=period)  # a zoom is kept through updates, but not into another period
    return {"size_figure": figure, "samples": samples[: -LISTED_SIZES - 1 : -1]}

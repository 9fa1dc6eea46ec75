"""Every rollout in the fleet: those under way, then those that have ended."""

from collections import Counter
from datetime import timedelta
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, Max
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from pools.fleet.contents import version_of
from pools.fleet.narrowing import narrowed
from pools.history.rollouts.current_status import headline, under_way
from pools.history.rollouts.queries import visible_rollouts
from pools.history.rollouts.rollout_record import Outcome
from pools.status.progress.progress import RolloutState
from pools.web.live.rendering import render_live
from pools.web.scope import view_of

PAGE_SIZE = 25
MOST_SHOWN = 50  # of those under way, unless all are asked for


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    view = view_of(request)
    rollouts = visible_rollouts(view.principal)

    def context() -> dict[str, Any]:
        fleet, now = view.fleet, view.now
        statuses = under_way(view.principal, fleet)
        states = Counter(each.progress.state for each in statuses)
        shown = statuses if "all" in request.GET else statuses[:MOST_SHOWN]
        ended = narrowed(view, rollouts.exclude(ended_at=None)).order_by("-ended_at", "id")
        return {
            "fleet": fleet,
            "under_way": [(each, headline(each.progress, now)) for each in shown],
            "count": len(statuses),
            "hidden": len(statuses) - len(shown),
            "rolling": states[RolloutState.ROLLING],
            "stalled": states[RolloutState.STALLED],
            "held": states[RolloutState.WAITING] + states[RolloutState.PAUSED],
            "finished": ended.filter(state=Outcome.FINISHED, ended_at__gte=now - timedelta(days=7)).count(),
            "page": Paginator(ended, PAGE_SIZE).get_page(request.GET.get("page")),
        }

    stored = rollouts.aggregate(Count("id"), Max("observed_at"))
    return render_live(request, "rollouts/overview.html", (version_of(view.statuses()), stored), context)

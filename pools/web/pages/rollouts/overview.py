"""Every rollout in the fleet: those under way, then those that have ended."""

from collections import Counter
from datetime import timedelta
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, Max

from pools.fleet.narrowing import narrowed
from pools.history.rollouts.current_status import headline, under_way
from pools.history.rollouts.queries import visible_rollouts
from pools.history.rollouts.rollout_record import Outcome
from pools.status.progress.progress import RolloutState
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Input, Section
from pools.web.visit import Visit

PAGE_SIZE = 25
MOST_SHOWN = 50  # of those under way, unless all are asked for


@live_page(Audience.ROLES)
def page(visit: Visit) -> Declared:
    view = visit.view
    rollouts = visible_rollouts(view.principal)

    def context() -> dict[str, Any]:
        fleet, now = view.fleet, view.now
        statuses = under_way(view.principal, fleet)
        states = Counter(each.progress.state for each in statuses)
        shown = statuses if "all" in visit.query else statuses[:MOST_SHOWN]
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
            "page": Paginator(ended, PAGE_SIZE).get_page(visit.query.get("page")),
        }

    # Workers do not save in the order of their clocks, so an end need not be the latest change.
    digest = rollouts.aggregate(Count("id"), Count("ended_at"), Max("observed_at"))
    stored = Input(inputs.in_scope(view, "history"), digest)
    return [Section("rollouts/overview.html", [inputs.fleet_input(view), stored], context)]

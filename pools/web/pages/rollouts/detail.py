"""One rollout, at an address that lasts as long as its history."""

from datetime import timedelta
from typing import Any

from redis import RedisError

from pools.fleet.errors import DomainError, NotFoundError
from pools.fleet.view import FleetView
from pools.history.rollouts.current_status import RolloutStatus, headline, status_of
from pools.history.rollouts.models import Rollout
from pools.history.rollouts.queries import gaps, load_rollout
from pools.web import rollout_figures
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Input, Section
from pools.web.pages.action_buttons import Buttons, one_pool_button
from pools.web.visit import Visit
from topology.mirror.topics import holder_topic, topics_within


@live_page(Audience.ROLES)
def page(visit: Visit, id: str) -> Declared:
    view = visit.view
    rollout = load_rollout(view, id)
    states = inputs.states_input([] if rollout.ended_at else view.statuses)
    today, current = _pool_today(view, rollout), status_of(view, rollout)

    def context() -> dict[str, Any]:
        rollout_record, now = rollout.record, view.now
        end = rollout.ended_at or (now if current.live else rollout.observed_at)
        unwatched = gaps(rollout.management, rollout.started_at, rollout.ended_at or now)
        forecast = current.progress.forecast
        rows = rollout_figures.timeline_rows(rollout_record)
        shown = rollout_figures.rows_that_fit(rows)
        return {
            "rollout": rollout,
            **today,
            "current": current,
            "progress": current.progress,
            "way_back": way_back(view, current),
            "headline": headline(current.progress, now)
            if not rollout.ended_at
            else rollout_record.milestones[-1].text,
            "record": rollout_record,
            "charted": any(sample.new is not None for sample in rollout_record.samples),
            "far_off": forecast is not None and forecast.latest - now > timedelta(hours=12),
            "gaps": unwatched,
            "counts": rollout_figures.counts_figure(rollout_record, current.progress, unwatched, end),
            "rows": shown,
            "row_count": len(rows),
            "timeline": rollout_figures.timeline_figure(shown, unwatched, end) if shown else None,
        }

    topics = topics_within("history", rollout.management, rollout.namespace)
    topics.add(holder_topic(rollout.management, rollout.key))
    stored = Input(topics, (rollout.observed_at, rollout.state, today, current.progress), exact=False)
    return [Section("rollouts/rollout.html", [stored, states], context)]


def way_back(view: FleetView, current: RolloutStatus) -> Buttons | None:
    """The button that rolls a stalled rollout back."""
    if not (current.live and current.progress.state == "stalled"):
        return None
    return one_pool_button(view, "rollback", current.management, current.key)


def _pool_today(view: FleetView, rollout: Rollout) -> dict[str, object]:
    try:
        return {"freeze": view.pool_summary(rollout.management, rollout.key)[1].freeze}
    except (DomainError, RedisError) as error:
        return {"pool_gone": isinstance(error, NotFoundError)}

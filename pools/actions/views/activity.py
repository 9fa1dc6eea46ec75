"""The Activity page, its export, and the activity panel of a pool."""

from collections import Counter
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from pools.actions.log_queries import (
    STATE_GROUPS,
    LogFilter,
    log_version,
    pool_log_version,
    selected_actions,
    visible,
)
from pools.actions.models import OPEN_STATES, ActionState
from pools.source.errors import InputError, NotFoundError
from pools.source.view import FleetView
from pools.web.exports import csv_response
from pools.web.live import render_live
from pools.web.scope import view_of

PAGE_SIZE = 50
ON_POOL_PAGE = 5
MOST_EXPORTED = 50_000
PERIODS = {"8": "Last 8 hours", "12": "Last 12 hours", "24": "Last 24 hours", "168": "Last 7 days"}
TABS = {
    "open": "Under way",
    "trouble": "Went wrong",
    ActionState.REFUSED.value: "Refused",
    ActionState.SUCCEEDED.value: "Succeeded",
}
EXPORTED = (
    *("id", "at", "author", "action", "management", "namespace", "cluster", "pool_name", "kind", "names"),
    *("reason", "sentence", "state", "outcome", "finished_at"),
)


@require_safe
def activity(request: HttpRequest) -> HttpResponse:
    view, chosen = view_of(request), LogFilter(request.GET)

    def context() -> dict[str, Any]:
        return {
            "filter": chosen,
            "page": Paginator(
                selected_actions(view, chosen.actions(view.principal, view.now)), PAGE_SIZE
            ).get_page(request.GET.get("page")),
            "tabs": _tabs(chosen, view),
            "periods": PERIODS,
            "action_names": visible(view.principal)
            .logged()
            .order_by("action")
            .values_list("action", flat=True)
            .distinct(),
            "narrowed": [
                (name, request.GET[name])
                for name in ("management", "namespace", "cluster", "pool", "author", "since", "until")
                if request.GET.get(name)
            ],
        }

    return render_live(request, "actions/activity.html", log_version(), context)


@require_safe
def export(request: HttpRequest) -> HttpResponse:
    view, chosen = view_of(request), LogFilter(request.GET)
    if chosen.fault:
        raise InputError(chosen.fault)
    actions = selected_actions(view, chosen.actions(view.principal, view.now))
    if actions.count() > MOST_EXPORTED:
        raise InputError(
            f"An export holds at most {MOST_EXPORTED:,} actions. Narrow it with since and until."
        )
    rows = (
        [" ".join(cell) if isinstance(cell, list) else cell for cell in row]
        for row in actions.values_list(*EXPORTED)
    )
    return csv_response("activity", EXPORTED, rows)


@require_safe
def pool_activity(
    request: HttpRequest, management: str, namespace: str, kind: str, name: str
) -> HttpResponse:
    view = view_of(request)
    if not view.can_see(management, namespace):
        raise NotFoundError

    def context() -> dict[str, Any]:
        actions = visible(view.principal).logged().on_pool(management, namespace, kind, name).defer("preview")
        return {
            "actions": [
                *actions.filter(state__in=OPEN_STATES)[:PAGE_SIZE],
                *actions.exclude(state__in=OPEN_STATES)[:ON_POOL_PAGE],
            ]
        }

    version = pool_log_version(management, namespace, kind, name)
    return render_live(request, "actions/_pool_activity.html", version, context)


def _tabs(chosen: LogFilter, view: FleetView) -> list[tuple[str | None, str, int]]:
    rows = (
        selected_actions(view, chosen.in_any_state(view.principal, view.now))
        .logged()
        .order_by()
        .values_list("state")
        .annotate(Count("id"))
    )
    counts = Counter[str](dict(rows))
    return [
        (None, "All", counts.total()),
        *(
            (tab, label, sum(counts[each] for each in STATE_GROUPS.get(tab, [tab])))
            for tab, label in TABS.items()
        ),
    ]

"""The Activity page, its export, and the activity panel of a pool."""

from typing import Any

from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_safe

from pools.actions.log_queries import (
    STATE_GROUPS,
    LogFilter,
    log_version,
    pool_log_version,
    selected_actions,
    visible,
    with_controls,
)
from pools.actions.models import OPEN_STATES, Action, ActionQuerySet, ActionState
from pools.actions.planning.actions import ACTIONS
from pools.fleet.errors import InputError, NotFoundError
from pools.fleet.periods import period_choices
from pools.fleet.view import FleetView
from pools.web.exports import csv_response
from pools.web.live.rendering import render_live
from pools.web.scope import view_of
from topology.records import PoolKey

PAGE_SIZE = 50
ON_POOL_PAGE = 5
MOST_EXPORTED = 50_000
# The log is never pruned, so counting stops here.
MOST_COUNTED = 200
TABS = {
    "open": "Under way",
    "trouble": "Went wrong",
    ActionState.REFUSED.value: "Refused",
    ActionState.CANCELLED.value: "Cancelled",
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
        actions = selected_actions(view, chosen.actions(view.principal, view.now))
        return {
            "filter": chosen,
            **_page(with_controls(actions), request.GET.get("page", "")),
            "tabs": _tabs(chosen, view),
            "most_counted": MOST_COUNTED,
            "periods": period_choices(chosen.cleaned_data.get("hours")),
            "action_names": _action_names(view),
            "narrowed": [
                (name, request.GET[name])
                for name in ("management", "namespace", "cluster", "pool", "author", "since", "until")
                if request.GET.get(name)
            ],
        }

    return render_live(request, "actions/activity.html", log_version(view.principal), context)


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
    rows = map(_exported, with_controls(actions).iterator(chunk_size=500))
    return csv_response("activity", [*EXPORTED, "controls"], rows)


def _exported(action: Action) -> list[object]:
    cells = [" ".join(action.names) if name == "names" else getattr(action, name) for name in EXPORTED]
    return [*cells, "; ".join(f"{each.control} by {each.by}" for each in action.controls)]


@require_safe
def pool_activity(
    request: HttpRequest, management: str, namespace: str, kind: str, name: str
) -> HttpResponse:
    view = view_of(request)
    if not view.can_see(management, namespace):
        raise NotFoundError

    def context() -> dict[str, Any]:
        on_pool = visible(view.principal).logged().on_pool(management, namespace, kind, name)
        actions = with_controls(on_pool.defer("preview"))
        return {
            "actions": [
                *actions.filter(state__in=OPEN_STATES)[:PAGE_SIZE],
                *actions.exclude(state__in=OPEN_STATES)[:ON_POOL_PAGE],
            ]
        }

    version = pool_log_version(management, namespace, kind, name)
    return render_live(request, "actions/_pool_activity.html", version, context, audience="all in scope")


def _page(actions: ActionQuerySet, asked: str) -> dict[str, "Page[Action] | bool"]:
    """Counts only a little past the page asked for, and says if there are more."""
    number = int(asked) if asked.isdecimal() and len(asked) < 10 else 1
    limit = number * PAGE_SIZE + MOST_COUNTED
    paginator = Paginator(actions, PAGE_SIZE)
    paginator.count = _count(actions, limit)
    return {"page": paginator.get_page(number), "at_least": paginator.count == limit}


def _count(actions: ActionQuerySet, most: int) -> int:
    return actions.order_by()[:most].count()


def _action_names(view: FleetView) -> list[str]:
    logged = visible(view.principal).logged()
    return [name for name in sorted({each.name for each in ACTIONS}) if logged.filter(action=name).exists()]


def _tabs(chosen: LogFilter, view: FleetView) -> list[tuple[str | None, str, int]]:
    """A count above MOST_COUNTED means only that there are more."""
    actions = selected_actions(view, chosen.in_any_state(view.principal, view.now))
    return [
        (None, "All", _count(actions.logged(), MOST_COUNTED + 1)),
        *(
            (tab, label, _count(actions.filter(state__in=STATE_GROUPS.get(tab, [tab])), MOST_COUNTED + 1))
            for tab, label in TABS.items()
        ),
    ]


def activity_card(management: str, key: PoolKey, version: int) -> dict[str, object]:
    """For actions/_pool_card.html, which asks for `pool_activity` again when the version changes."""
    query = {"management": management, "namespace": key.namespace, "pool": key.name}
    return {
        "url": reverse("pool-activity", args=[management, *key]),
        "all_url": reverse("activity", query=query),
        "cue": version,
    }

"""The dialog's buttons for the actions that guards offer. Each opens another dialog, already filled in."""

from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.http import QueryDict
from django.urls import reverse

from pools.actions.models import Action
from pools.actions.planning.plan import Plan, PoolStep
from pools.status.wording import words

PARAM_PREFIX = "param-"


class Link(NamedTuple):
    label: str
    url: str


def alternatives(plan: Plan) -> list[str]:
    """The actions that are offered on the same target, with nothing to fill in."""
    shown = plan.blocks or plan.warnings
    return sorted(
        {each.offer for each in shown if each.offer and not (each.step and each.step.action == each.offer)}
    )


def steps_before(action: Action, plan: Plan, reason: str) -> list[Link]:
    """For a blocked plan. A step that goes first leads back to this action."""
    back = urlencode(_query(action.action, action, action.kind, action.names, action.params), doseq=True)
    return [
        Link(
            f"{words(step.action)} {step.order}",
            _url(_on_pool(step, action) | {"reason": reason, "then": back if step.order == "first" else ""}),
        )
        for step in (each.step for each in plan.blocks)
        if step
    ]


def next_step(plan: Plan) -> PoolStep | None:
    return next((each.step for each in plan.warnings if each.step), None)


def step_after(action: Action, then: str) -> Link | None:
    """For an action that has written: the one that it had to go before, or else the one that it advises."""
    if not action.written_at:
        return None
    if then:
        query: dict[str, Any] = dict(QueryDict(then).lists())
    elif step := next_step(action.plan):
        query = _on_pool(step, action)
    else:
        return None
    asked = QueryDict(urlencode(query, doseq=True))
    return Link(f"Now {words(asked.get('action', '')).lower()}…", _url(query | {"reason": action.reason}))


def _on_pool(step: PoolStep, action: Action) -> dict[str, Any]:
    return _query(step.action, action, action.pool_kind, [action.pool_name], step.params)


def _query(name: str, near: Action, kind: str, names: list[str], params: dict[str, Any]) -> dict[str, Any]:
    target = {"management": near.management, "namespace": near.namespace, "kind": kind, "name": names}
    return {"action": name, **target, **{PARAM_PREFIX + key: value for key, value in params.items()}}


def _url(query: dict[str, Any]) -> str:
    return reverse("action-new", query={key: value for key, value in query.items() if value != ""})

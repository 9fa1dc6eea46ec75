"""The approver's dialog, and the forms that reject or withdraw a proposal."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST
from msgspec.structs import replace

from pools.access.principal import Principal
from pools.actions.log_queries import load_action, plan_for
from pools.actions.models import Action
from pools.actions.proposals import approving, asking
from pools.actions.proposals.comparison import digest_of
from pools.fleet.errors import AnswerError, ConflictError, RefusedError
from pools.history.rollouts.previous_recipe import recipe_history
from pools.web.errors import status_of
from pools.web.pages.activity.dialog import (
    FIELD_AT_FAULT,
    DialogInput,
    draft_about,
    render_step,
    show_outcome,
)
from pools.web.visit import view_of


@require_POST
def review(request: HttpRequest, action_id: UUID) -> HttpResponse:
    view = view_of(request)
    action = load_action(view, action_id)
    draft = draft_about(action, request.POST)
    try:
        approving.review(view, action, recipe_history, typed=True)
    except RefusedError as refusal:
        return _refused(request, draft, action, refusal)
    return _show_plan(request, draft, action)


@require_POST
def approve(request: HttpRequest, action_id: UUID) -> HttpResponse:
    view = view_of(request)
    action = load_action(view, action_id)
    draft = draft_about(action, request.POST)
    # An empty digest would stand for whichever plan they last read through the API.
    seen, codes = request.POST.get("seen") or "none", draft.acknowledge.split()
    try:
        approving.approve(view, action, draft.reason, draft.confirm, codes, seen, recipe_history, typed=True)
    except RefusedError as refusal:
        return _refused(request, draft, action, refusal)
    return show_outcome(request, draft, action)


def _refused(request: HttpRequest, draft: DialogInput, action: Action, refusal: RefusedError) -> HttpResponse:
    status = status_of(refusal)
    # After a double click, or someone else's decision, they see how it stands.
    if action.proposed_at and not action.is_waiting and isinstance(refusal, ConflictError):
        return show_outcome(request, draft, action)
    if refusal.code == "plan_changed":
        return _show_plan(request, replace(draft, acknowledge="", confirm=""), action, status, changed=True)
    if refusal.code in ("blocked", "busy") or isinstance(refusal, AnswerError):
        at_fault = FIELD_AT_FAULT.get(refusal.code)
        return _show_plan(request, draft, action, status, error=refusal.message, at_fault=at_fault)
    return render_step(
        request, draft, "problem", status, action=action, reviewing=True, error=refusal.message
    )


def _show_plan(
    request: HttpRequest, draft: DialogInput, action: Action, status: int = 200, **context: Any
) -> HttpResponse:
    plan = plan_for(view_of(request).principal, action)
    context |= {
        "reviewing": True,
        "action": action,
        "plan": plan,
        "via": action.via,
        "digest": digest_of(action.plan_via(action.via)),
        "since_asked": approving.since_asked(action),
        "codes": " ".join(guard.code for guard in plan.warnings),
    }
    return render_step(request, draft, "review", status, **context)


@require_POST
def reject(request: HttpRequest, action_id: UUID) -> HttpResponse:
    return _end(request, action_id, asking.reject, "rejected")


@require_POST
def withdraw(request: HttpRequest, action_id: UUID) -> HttpResponse:
    return _end(request, action_id, asking.withdraw, "withdrawn")


def _end(
    request: HttpRequest, action_id: UUID, end: Callable[[Principal, Action, str], None], ended: str
) -> HttpResponse:
    view = view_of(request)
    action = load_action(view, action_id)
    try:
        end(view.principal, action, request.POST.get("reason", ""))
    except RefusedError as refusal:
        if refusal.code != ended:  # That is the second half of a double click.
            status = status_of(refusal)
            context = {"status": status, "title": f"It was not {ended}", "message": refusal.message}
            return render(request, "error.html", context | {"refused": True}, status=status)
    return redirect(action)

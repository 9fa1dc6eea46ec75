"""Freezes or unfreezes what a label selector matches. Each target gets an action of its own in the log."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from django import db
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from pools.access.roles import Role
from pools.actions.authorization import missing_role
from pools.actions.execution.confirm import confirm, reason_fault
from pools.actions.log_queries import visible
from pools.actions.models import Action, ActionState
from pools.actions.planning.actions import freeze, unfreeze
from pools.actions.planning.plan import BadRequest, Guard, Request
from pools.actions.planning.request import parse_request
from pools.actions.previews import create_preview
from pools.fleet.database_outage import outage_cause, report_failure
from pools.fleet.errors import ConflictError, DomainError, ForbiddenError
from pools.fleet.view import FleetView
from pools.history.rollouts.previous_recipe import recipe_history
from pools.status.summary import ClusterSummary, PoolSummary
from pools.web.pages.access.once import DOUBLE_CLICK
from pools.web.pages.fleet.freeze_authors import frozen_by, last_freeze_action
from pools.web.scope import view_of
from topology.records import PoolType

_MOST = 200


class _Target(NamedTuple):
    management: str
    kind: str
    summary: ClusterSummary | PoolSummary
    why_not: str

    @property
    def id(self) -> str:
        return "/".join((self.management, self.summary.namespace, self.kind.lower(), self.summary.name))

    @property
    def terms(self) -> str:
        """The end and reason of its own freeze, which those that were frozen together share."""
        return "Frozen" + self.summary.freeze.partition(" is frozen")[2] if self.summary.frozen else ""


class _Result(NamedTuple):
    name: str
    kind: str
    action: Action | None
    error: str = ""
    may_have_changed: bool = False
    code: str = ""


class _Lifting(NamedTuple):
    """A row of the preview."""

    target: _Target
    action: Action | None = None
    frozen_by: Action | None = None
    warnings: tuple[Guard, ...] = ()
    why_not: str = ""


@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    view, error, step = view_of(request), "", dict[str, Any]()
    targets = _targets(view)
    shown = targets[:_MOST]
    if request.method == "POST":
        if not any(scoped_role.role >= Role.OPERATOR for scoped_role in view.principal.scoped_roles):
            raise ForbiddenError("Freezing needs the operator role.")
        ticked = set(request.POST.getlist("target"))
        try:
            step = _submit(view, request, [each for each in targets if each.id in ticked], len(ticked))
        except BadRequest as fault:
            error = str(fault)
    else:
        # Only what has no freeze starts out ticked, so no freeze is lifted unless someone picks it.
        ticked = {each.id for each in shown if each.terms == request.GET.get("tick", "")}
    context = {
        "targets": shown,
        "count": len(targets),
        "ticked": ticked,
        "groups": Counter(each.terms for each in shown if each.terms and not each.why_not).most_common(8),
        "failed": sum(bool(each.error) for each in step.get("results", ())),
        "error": error,
        "typed": request.POST,
        "selected": bool(view.selector),
        "statuses": view.fleet.statuses,
    }
    return render(request, "fleet/freezes.html", context | step, status=400 if error else 200)


def _targets(view: FleetView) -> list[_Target]:
    """Matching Clusters, and matching pools of other Clusters. With no selector, whatever is frozen."""

    def target(management: str, kind: str, summary: ClusterSummary | PoolSummary) -> _Target:
        why_not = missing_role(view.principal, Role.OPERATOR, management, summary.namespace)
        return _Target(management, kind, summary, "It is read-only." if settings.READ_ONLY else why_not or "")

    clusters = [
        each for each in view.clusters if each.summary.exists and (view.selector or each.summary.frozen)
    ]
    whole = {(each.management, each.summary.key) for each in clusters}
    pools = [
        row
        for row in view.fleet.pools
        if row.summary.type is not PoolType.MACHINES
        if row.summary.frozen
        or (view.selector and (row.management, (row.summary.namespace, row.summary.cluster)) not in whole)
    ]
    return [
        *(target(each.management, "Cluster", each.summary) for each in clusters),
        *(target(row.management, row.summary.kind, row.summary) for row in pools),
    ]


def _submit(view: FleetView, request: HttpRequest, targets: list[_Target], ticked: int) -> dict[str, Any]:
    reason = request.POST.get("reason", "")
    if fault := reason_fault(reason):
        raise BadRequest(fault)
    if plans := request.POST.getlist("plan"):
        return {"results": _lift(view, plans, reason)}
    if not 1 <= ticked <= _MOST:
        raise BadRequest(f"Tick from 1 to {_MOST} rows.")
    if len(targets) < ticked:
        raise BadRequest("Some of the ticked rows no longer match. Nothing was changed: check the list.")
    if "lift" in request.POST:
        rows = _preview_lifting(view, targets)
        return {"preview": rows, "lifted": sum(each.action is not None for each in rows)}
    params = {"reason": reason, "until": request.POST.get("until", "")}
    asked = [(each, _request(freeze.ACTION.name, each, params)) for each in targets]
    return {"results": [_freeze(view, each, wanted, reason) for each, wanted in asked]}


def _request(action: str, target: _Target, params: dict[str, str]) -> Request:
    summary = target.summary
    return parse_request(action, target.management, summary.namespace, target.kind, [summary.name], params)


def _freeze(view: FleetView, target: _Target, asked: Request, reason: str) -> _Result:
    plan = partial(_plan_freeze, view, asked)
    attempt = partial(_carry_out, view, target.summary.name, target.kind, reason, plan)
    result = attempt()
    # The other half of a double click may have written first, which a new plan finds.
    return attempt() if result.code == "plan_changed" else result


def _plan_freeze(view: FleetView, asked: Request) -> Action:
    action = create_preview(view, asked, recipe_history)
    first = frozen_by(action) if action.plan.warnings else None
    is_same = first and (first.author_id, first.params) == (action.author_id, action.params)
    if first and is_same and view.now - first.at < DOUBLE_CLICK:
        return first
    # Someone else's freeze can be replaced only in the target's own dialog.
    if action.plan.warnings and action.plan.allowed:
        raise ConflictError("It is already frozen, and stays as it is.", "blocked")
    return action


def _preview_lifting(view: FleetView, targets: list[_Target]) -> list[_Lifting]:
    rows, thawed = [], set[tuple[str, str, str]]()
    for target in targets:  # Clusters come first.
        try:
            action = create_preview(view, _request(unfreeze.ACTION.name, target, {}), recipe_history)
        except DomainError as error:
            rows.append(_Lifting(target, why_not=error.message))
            continue
        if blocks := action.plan.blocks:
            rows.append(_Lifting(target, why_not=blocks[0].message))
            continue
        cluster = action.management, action.namespace, action.cluster
        # A pool's only warning is that its Cluster's freeze stays.
        rows.append(
            _Lifting(target, action, frozen_by(action), () if cluster in thawed else action.plan.warnings)
        )
        if not action.pool_name:
            thawed.add(cluster)
    return rows


def _lift(view: FleetView, plans: list[str], reason: str) -> list[_Result]:
    try:
        ids = {UUID(each) for each in plans[:_MOST]}
    except ValueError:
        ids = set()
    mine = visible(view.principal).filter(action=unfreeze.ACTION.name, author_id=view.principal.id)
    actions = list(mine.filter(pk__in=ids).order_by("planned_at"))
    if len(actions) < len(plans):
        raise BadRequest("That preview is no longer there. Nothing was changed: preview again.")
    # A pool's plan counts on its Cluster's freeze, so Clusters go last.
    actions.sort(key=lambda each: not each.pool_name)
    return [
        _carry_out(view, each.target, each.plan.writes[0].ref.kind, reason, partial(_unless_set_again, each))
        for each in actions
        if each.plan.writes
    ]


def _unless_set_again(action: Action) -> Action:
    """The recheck finds any other change, but not a new freeze in the same words."""
    latest = last_freeze_action(action)
    if not action.confirmed_at and latest and latest.written_at and latest.written_at > action.planned_at:
        raise ConflictError(f"{latest.author}'s {latest} came after the preview.", "plan_changed")
    return action


def _carry_out(view: FleetView, name: str, kind: str, reason: str, plan: Callable[[], Action]) -> _Result:
    action = None
    try:
        action = plan()
        # A second click on the button gets the first one's result.
        if not action.written_at:
            codes = [guard.code for guard in action.plan.warnings]
            confirm(view.principal, action, reason, "", codes, recipe_history)
    except DomainError as error:
        if not (action and action.is_open):
            spent = action.outcome if action and action.confirmed_at else ""
            return _Result(name, kind, None, spent or error.message, code=error.code)
    except db.Error as error:
        if not (cause := outage_cause(error)):
            raise
        # An error page would hide the writes that have been made.
        report_failure(error)
        return _Result(name, kind, None, f"{cause}.", may_have_changed=action is not None)
    if action.state == ActionState.EXECUTING and not action.written_at:
        return _Result(name, kind, None, action.outcome, may_have_changed=True)
    return _Result(name, kind, action)

"""Freezes or unfreezes what a label selector matches. Each target gets an action of its own in the log."""

from typing import NamedTuple

from django import db
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from pools.access.roles import Role
from pools.actions.authorization import missing_role
from pools.actions.execution.confirm import confirm
from pools.actions.models import Action
from pools.actions.planning.actions import freeze, unfreeze
from pools.actions.planning.plan import BadRequest
from pools.actions.planning.request import parse_request
from pools.actions.previews import create_preview
from pools.fleet.database_outage import outage_cause, report_failure
from pools.fleet.errors import DomainError, ForbiddenError
from pools.fleet.view import FleetView
from pools.history.rollouts.previous_recipe import recipe_history
from pools.status.summary import ClusterSummary, PoolSummary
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


class _Result(NamedTuple):
    target: _Target
    action: Action | None
    error: str = ""
    may_have_changed: bool = False


@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    view, error = view_of(request), ""
    targets, results = _targets(view), list[_Result]()
    ticked = set(request.POST.getlist("target"))
    if request.method == "POST":
        if not any(scoped_role.role >= Role.OPERATOR for scoped_role in view.principal.scoped_roles):
            raise ForbiddenError("Freezing needs the operator role.")
        try:
            results = _apply(view, request, [each for each in targets if each.id in ticked], len(ticked))
        except BadRequest as fault:
            error = str(fault)
    context = {
        "targets": targets[:_MOST],
        "count": len(targets),
        "ticked": ticked,
        "results": results,
        "failed": sum(bool(each.error) for each in results),
        "error": error,
        "selected": bool(view.selector),
        "statuses": view.fleet.statuses,
    }
    return render(request, "fleet/freezes.html", context, status=400 if error else 200)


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


def _apply(view: FleetView, request: HttpRequest, targets: list[_Target], ticked: int) -> list[_Result]:
    if not 1 <= ticked <= _MOST:
        raise BadRequest(f"Tick from 1 to {_MOST} rows.")
    if len(targets) < ticked:
        raise BadRequest("Some of the ticked rows no longer match. Nothing was changed: check the list.")
    lifting, reason = "lift" in request.POST, request.POST.get("reason", "")
    if not reason.strip():
        raise BadRequest("Give a reason. Whoever is on call next will read it.")
    name = (unfreeze if lifting else freeze).ACTION.name
    params = {} if lifting else {"reason": reason, "until": request.POST.get("until", "")}
    asked = [
        parse_request(name, each.management, each.summary.namespace, each.kind, [each.summary.name], params)
        for each in targets
    ]
    results = []
    for target, each in zip(targets, asked, strict=True):
        action = None
        try:
            action = create_preview(view, each, recipe_history)
            # Someone else's freeze can be replaced only in the target's own dialog.
            if not lifting and action.plan.warnings and action.plan.allowed:
                results.append(_Result(target, None, "It is already frozen, and stays as it is."))
                continue
            codes = [guard.code for guard in action.plan.warnings]
            confirm(view.principal, action, reason, "", codes, recipe_history)
            results.append(_Result(target, action))
        except DomainError as error:
            results.append(_Result(target, None, error.message))
        except db.Error as error:
            if not (cause := outage_cause(error)):
                raise
            # An error page would hide the writes that have been made.
            report_failure(error)
            results.append(_Result(target, None, f"{cause}.", may_have_changed=action is not None))
    return results

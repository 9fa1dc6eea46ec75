"""Freezes or unfreezes what a label selector matches. Each target gets an action of its own in the log."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django import db
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods
from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.authorization import missing_role, require_role
from pools.actions.execution.confirm import confirm, reason_fault
from pools.actions.log_queries import visible
from pools.actions.models import Action, ActionState
from pools.actions.planning.actions import freeze, unfreeze
from pools.actions.planning.plan import BadRequest, Request
from pools.actions.planning.request import parse_request
from pools.actions.previews import create_preview
from pools.actions.proposals.approvers import why_only_propose
from pools.fleet.database_outage import outage_cause, report_failure
from pools.fleet.errors import ConflictError, DomainError, ForbiddenError
from pools.fleet.view import FleetView
from pools.history.rollouts.previous_recipe import recipe_history
from pools.status.summary import ClusterSummary, PoolSummary
from pools.web.kept_forms import PARAMETER, WHY_GONE, Kept, answer, recall
from pools.web.pages.access.once import DOUBLE_CLICK
from pools.web.pages.fleet.freeze_authors import frozen_by, last_freeze_action
from pools.web.visit import view_of
from topology.records import PoolType

_MOST = 200
_DATABASE_FAILED = "database_failed"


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
    error: str = ""
    may_have_changed: bool = False
    code: str = ""
    url: str = ""
    sentence: str = ""


class _Freezing(NamedTuple):
    author: str
    at: datetime
    url: str


class _Lifting(NamedTuple):
    """A row of the preview."""

    name: str
    place: str
    why_not: str = ""
    plan: UUID | None = None
    note: str = ""
    frozen_by: _Freezing | None = None
    warnings: tuple[str, ...] = ()


class _FreezeForm(Kept, frozen=True):
    """What was sent, and what came of it."""

    ticked: frozenset[str] | None = None
    reason: str = ""
    until: str = ""
    error: str = ""
    preview: tuple[_Lifting, ...] = ()
    results: tuple[_Result, ...] = ()


@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    view, data = view_of(request), request.POST
    if request.method != "POST" and PARAMETER in request.GET:
        gone = _FreezeForm(error=f"That form is no longer here. Activity lists what was changed. {WHY_GONE}")
        return _show(request, _as_of_now(recall(view.principal, request.GET[PARAMETER], _FreezeForm) or gone))
    if request.method != "POST":
        return _show(request, _FreezeForm())
    if not any(scoped_role.role >= Role.OPERATOR for scoped_role in view.principal.scoped_roles):
        raise ForbiddenError("Freezing needs the operator role.")
    ticked = frozenset(data.getlist("target"))
    sent = _FreezeForm(ticked, data.get("reason", ""), data.get("until", ""))
    try:
        sent = _submit(view, request, sent, [each for each in _targets(view) if each.id in ticked])
    except BadRequest as fault:
        sent = replace(sent, error=str(fault))
    # Another request could meet the same outage, and hide the writes that have been made.
    if any(each.code == _DATABASE_FAILED for each in sent.results):
        return _show(request, sent)
    return answer(request, "freezes", sent, _show)


def _as_of_now(sent: _FreezeForm) -> _FreezeForm:
    """A preview that someone goes back to does not offer what they have confirmed since."""
    plans = Action.objects.filter(pk__in=[row.plan for row in sent.preview if row.plan])
    spent = set(plans.exclude(confirmed_at=None).values_list("pk", flat=True))
    why_not = "This preview has been confirmed already. Activity has the result."
    rows = (_Lifting(row.name, row.place, why_not) if row.plan in spent else row for row in sent.preview)
    return replace(sent, preview=tuple(rows))


def _show(request: HttpRequest, sent: _FreezeForm) -> HttpResponse:
    view = view_of(request)
    targets = _targets(view)
    shown = targets[:_MOST]
    # Only what has no freeze starts out ticked, so no freeze is lifted unless someone picks it.
    at_first = {each.id for each in shown if each.terms == request.GET.get("tick", "")}
    context = {
        "targets": shown,
        "count": len(targets),
        "ticked": at_first if sent.ticked is None else sent.ticked,
        "groups": Counter(each.terms for each in shown if each.terms and not each.why_not).most_common(8),
        "results": sent.results,
        "failed": sum(bool(each.error) for each in sent.results),
        "preview": sent.preview,
        "lifted": sum(row.plan is not None for row in sent.preview),
        "error": sent.error,
        "typed": sent,
        "selected": bool(view.selector),
        "statuses": view.fleet.statuses,
    }
    return render(request, "fleet/freezes.html", context, status=400 if sent.error else 200)


def _targets(view: FleetView) -> list[_Target]:
    """Matching Clusters, and matching pools of other Clusters. With no selector, whatever is frozen."""

    def target(management: str, kind: str, summary: ClusterSummary | PoolSummary) -> _Target:
        cluster = summary.cluster if isinstance(summary, PoolSummary) else summary.name
        why_not = missing_role(view.principal, Role.OPERATOR, management, summary.namespace, cluster)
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


def _submit(view: FleetView, request: HttpRequest, sent: _FreezeForm, targets: list[_Target]) -> _FreezeForm:
    reason, ticked = sent.reason, len(sent.ticked or ())
    if fault := reason_fault(reason):
        raise BadRequest(fault)
    if plans := request.POST.getlist("plan"):
        return replace(sent, results=tuple(_lift(view, plans, reason)))
    if not 1 <= ticked <= _MOST:
        raise BadRequest(f"Tick from 1 to {_MOST} rows.")
    if len(targets) < ticked:
        raise BadRequest("Some of the ticked rows no longer match. Nothing was changed: check the list.")
    if "lift" in request.POST:
        return replace(sent, preview=tuple(_preview_lifting(view, targets)))
    params = {"reason": reason, "until": sent.until}
    asked = [(each, _request(freeze.ACTION.name, each, params)) for each in targets]
    return replace(sent, results=tuple(_freeze(view, each, wanted, reason) for each, wanted in asked))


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
    require_role(view.principal, action.plan.role, action.management, action.namespace, action.cluster)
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
        row = _Lifting(
            target.summary.name, f"{target.kind}, {target.management} / {target.summary.namespace}"
        )
        try:
            action = create_preview(view, _request(unfreeze.ACTION.name, target, {}), recipe_history)
        except DomainError as error:
            rows.append(row._replace(why_not=error.message))
            continue
        if blocks := action.plan.blocks:
            rows.append(row._replace(why_not=blocks[0].message))
            continue
        if guard := why_only_propose(view.principal, action):
            rows.append(row._replace(why_not=f"{guard.message} Propose it from its own page."))
            continue
        cluster = action.management, action.namespace, action.cluster
        # A pool's only warning is that its Cluster's freeze stays.
        warnings = () if cluster in thawed else tuple(guard.message for guard in action.plan.warnings)
        first, note = frozen_by(action), next(iter(action.plan.notes), "")
        freezing = _Freezing(first.by, first.at, first.get_absolute_url()) if first else None
        rows.append(row._replace(plan=action.id, note=note, frozen_by=freezing, warnings=warnings))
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
            return _Result(name, kind, spent or error.message, code=error.code)
    except db.Error as error:
        if not (cause := outage_cause(error)):
            raise
        # An error page would hide the writes that have been made.
        report_failure(error)
        return _Result(name, kind, f"{cause}.", action is not None, _DATABASE_FAILED)
    if action.state == ActionState.EXECUTING and not action.written_at:
        return _Result(name, kind, action.outcome, may_have_changed=True)
    return _Result(name, kind, url=action.get_absolute_url(), sentence=action.sentence)

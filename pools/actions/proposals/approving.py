"""Plans a proposal afresh for an approver, and carries it out if that is the plan that they saw."""

from collections.abc import Collection
from contextlib import nullcontext, suppress
from functools import partial

from django import db
from django.db import transaction
from msgspec.structs import replace

from pools.access.principal import Principal
from pools.access.roles import Role
from pools.actions import log_writer
from pools.actions.authorization import authorise, load_absent_author
from pools.actions.execution.confirm import (
    carry_out,
    check_acknowledged,
    check_name,
    check_reason,
    check_way,
    consent_sentence,
    logging_refusals,
)
from pools.actions.execution.recheck import RECREATED
from pools.actions.log_search import add_words
from pools.actions.models import Action, ActionState, Proposal, Via
from pools.actions.planning.build_plan import refused
from pools.actions.planning.guards.codes import Code, block
from pools.actions.planning.plan import BadRequest, Plan
from pools.actions.planning.request import least_role
from pools.actions.planning.situation import RecipeLookup
from pools.actions.previews import described_by, plan_afresh, signature
from pools.actions.proposals.approvers import require_approver, waiting_sentence
from pools.actions.proposals.comparison import differences, digest_of
from pools.actions.proposals.waiting import claim, no_longer_waiting
from pools.fleet.errors import ConflictError, NotFoundError, RefusedError
from pools.fleet.view import FleetView

_REJECT = "Try again once that has changed, or reject the proposal."


def review(view: FleetView, action: Action, recipes: RecipeLookup, *, typed: bool = False) -> None:
    """Gives `action` its plan as of now. The log keeps that plan, or else says why it is blocked."""
    principal = view.principal
    # The role that it needs can have changed with the pool's size.
    require_approver(principal, action, least_role(action.plan.request))
    if not action.is_waiting:
        raise no_longer_waiting(action)
    fresh = _plan_again(view, action, recipes, typed)
    _require_proposer(action, fresh)
    with transaction.atomic():
        if fresh.allowed:
            _store(action, fresh)
        else:
            _hold(action, " ".join(guard.message for guard in fresh.blocks))
    action.plan = fresh
    if fresh.allowed:
        require_approver(_judged_on(fresh, principal), action, fresh.role)


def approve(
    view: FleetView,
    action: Action,
    reason: str,
    name: str,
    acknowledged: Collection[str],
    seen: str,
    recipes: RecipeLookup,
    *,
    typed: bool = False,
) -> None:
    """As `confirm`, under the approver's role. `seen` is the digest of the plan that they were shown."""
    principal, via = view.principal, Via(action.via)
    with logging_refusals(principal, action) if action.proposed_at else nullcontext():
        review(view, action, recipes, typed=typed)
        plan = action.plan_via(via)
        if not plan.allowed:
            raise ConflictError(action.outcome, "blocked")
        if digest_of(plan) != (seen or _last_read_by(principal, action)):
            changes = " ".join(since_asked(action)) or plan.sentence
            raise ConflictError(f"The plan has changed since you saw it. {changes}", "plan_changed")
        identity = authorise(principal, action, via)
        if reason.strip():
            check_reason(reason)
        check_name(plan, name)
        check_acknowledged(plan, acknowledged)
    record = partial(_record_approval, principal, action, reason.strip())
    try:
        carry_out(principal, action, identity, via, record, recipes)
    except ConflictError as refusal:
        if refusal.code == "plan_changed":  # Its approval has been told, and nothing came of it.
            log_writer.announce_about(action, ActionState.REFUSED.value, action.outcome)
        raise


def since_asked(action: Action) -> list[str]:
    """How the action's plan differs from the one that was proposed."""
    if action.confirmed_at and action.via == Via.GIT:
        return []  # Its plan has followed the pool since. The timeline has what differed before.
    return differences(_asked(action), action.plan_via(action.via))


def note_reading(principal: Principal, action: Action) -> None:
    """An API client that sends no digest approves the plan that it last read."""
    if not (action.is_waiting and principal.may_approve):
        return
    digest = digest_of(action.plan_via(action.via))
    if digest != _last_read_by(principal, action):
        # If this is lost, their approval is refused, and they read the plan again.
        with suppress(db.Error):
            Proposal.objects.filter(pk=action.pk).update(read=action.proposal.read | {principal.id: digest})


def _last_read_by(principal: Principal, action: Action) -> str:
    return action.proposal.read.get(principal.id) or digest_of(_asked(action))


def _asked(action: Action) -> Plan:
    plan = action.proposal.plan
    return plan.through_git() if action.via == Via.GIT else plan


def _judged_on(fresh: Plan, principal: Principal) -> Principal:
    """A selector goes by the labels that the plan has just read."""
    place = fresh.request.management, fresh.request.namespace, fresh.cluster
    return principal.knowing(place, fresh.cluster_labels) if fresh.allowed else principal


def _require_proposer(action: Action, fresh: Plan) -> None:
    """A proposal can outlast its author's sign-on, so their last known groups count."""
    author = load_absent_author(action.author_id)
    if author is None:
        cause = f"The account or token of {action.author} no longer works."
    elif not _judged_on(fresh, author).holds(
        Role.REQUESTER, action.management, action.namespace, action.cluster
    ):
        cause = f"{action.author} may no longer propose changes to this cluster."
    else:
        return
    with transaction.atomic():
        _hold(action, cause)
    raise ConflictError(action.outcome, "proposer_gone")


def _plan_again(view: FleetView, action: Action, recipes: RecipeLookup, typed: bool) -> Plan:
    stored = action.plan
    typed = typed or any(guard.code == Code.UNKNOWN_VERSION for guard in stored.guards)

    def blocked(message: str, instead: str = _REJECT) -> Plan:
        return refused(replace(stored, guards=()), block(Code.UNSUPPORTED, message, instead))

    try:
        fresh = plan_afresh(view, stored.request, action.pk, recipes, typed=typed)
    except (NotFoundError, BadRequest) as error:
        return blocked(str(error))
    # Those who can read the proposal may not be able to see that cluster.
    if fresh.uids and fresh.cluster != action.cluster:
        return blocked("Its target now belongs to another cluster.")
    # Its reason was given for the one that has gone.
    if not set(stored.uids).issuperset(fresh.uids):
        return blocked(RECREATED, "Reject the proposal. The new one needs a preview of its own.")
    try:
        if fresh.allowed:
            check_way(fresh, Via(action.via))
    except RefusedError as refusal:
        return blocked(refusal.message)
    return fresh


def _store(action: Action, fresh: Plan) -> None:
    stored, waits = action.plan, waiting_sentence(fresh)
    if digest_of(fresh) == digest_of(stored) and action.outcome == waits:
        claim(action, outcome=waits)
        return
    claim(action, outcome=waits, **described_by(fresh))
    add_words(action.pk, [action.keywords])
    log_writer.note_progress(action, " ".join(["Planned again.", *differences(stored, fresh)]))


def _hold(action: Action, cause: str) -> None:
    before = action.outcome
    claim(action, outcome=f"It could not be approved at the last attempt. {cause}")
    if action.outcome != before:
        log_writer.note_progress(action, action.outcome)


def _record_approval(principal: Principal, action: Action, reason: str, **fields: object) -> None:
    approver, plan = signature(principal), action.plan
    claim(action, approver=approver, approver_id=principal.id, **described_by(plan), **fields)
    add_words(action.pk, [approver, reason, action.keywords])
    message = f"{consent_sentence('Approved', action, action.via)} {reason}".strip()
    log_writer.note(action, "confirmed", message, by=approver)
    log_writer.announce_about(action, "approved", f"Approved by {approver}. {plan.sentence} {reason}".strip())

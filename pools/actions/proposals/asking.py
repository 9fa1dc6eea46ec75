"""Proposes a preview, and withdraws or rejects a proposal."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from pools.access.approvals import ids_of_person, same_person
from pools.access.principal import Principal
from pools.access.roles import Role
from pools.actions import log_writer
from pools.actions.authorization import READ_ONLY, missing_role, require_role
from pools.actions.execution.confirm import (
    check_name,
    check_plan,
    check_reason,
    check_way,
    logging_refusals,
    spent,
)
from pools.actions.log_search import add_words
from pools.actions.models import Action, ActionState, Proposal, Via
from pools.actions.previews import signature
from pools.actions.proposals.approvers import require_approver, waiting_sentence
from pools.actions.proposals.waiting import claim, record_end
from pools.fleet.errors import ConflictError, ForbiddenError

# Each one notifies people, and a script or an assistant can loop.
MOST_WAITING = 20


def propose(principal: Principal, action: Action, reason: str, name: str, via: Via) -> None:
    """The approver acknowledges the warnings and types the name, so neither is needed here."""
    with logging_refusals(principal, action, reason):
        check_plan(principal, action, via)
        require_role(principal, Role.REQUESTER, action.management, action.namespace, action.cluster)
        if settings.READ_ONLY and via == Via.CLUSTER:
            raise ForbiddenError(READ_ONLY, "read_only")
        check_way(action.plan, via)
        check_reason(reason)
        if name.strip():
            check_name(action.plan, name)
        _record(action, reason.strip(), via)


@transaction.atomic
def _record(action: Action, reason: str, via: Via) -> None:
    now = timezone.now()
    taken = (
        Action.objects.filter(pk=action.pk)
        .unspent()
        .update(
            state=ActionState.PROPOSED,
            outcome=waiting_sentence(action.plan),
            reason=reason,
            via=via,
            at=now,
            proposed_at=now,
            proposed_until=now + timedelta(hours=settings.PROPOSAL_HOURS),
        )
    )
    action.refresh_from_db()
    if not taken:
        raise spent(action)
    waiting = Action.objects.all().waiting().filter(author_id__in=ids_of_person(action.author_id))
    if waiting.count() > MOST_WAITING:
        message = f"You and your tokens have {MOST_WAITING} proposals waiting already. Withdraw one first."
        raise ConflictError(message, "too_many_proposals")
    Proposal.objects.create(action=action, encoded_plan=action.preview)
    add_words(action.pk, [reason])
    through_git = " It is to be changed in Git." * (via == Via.GIT)
    log_writer.note(action, ActionState.PROPOSED.value, f"{action.sentence}{through_git}", by=action.author)
    text = f"proposed. {action.sentence}{through_git} {action.outcome} Reason: {reason}"
    log_writer.announce_about(action, ActionState.PROPOSED.value, text)


def why_cannot_withdraw(principal: Principal, action: Action) -> ForbiddenError | None:
    if not same_person(principal.id, action.author_id):
        return ForbiddenError(f"Only {action.author}, who asked for this, can withdraw it.", "not_author")
    message = missing_role(principal, Role.REQUESTER, action.management, action.namespace, action.cluster)
    return ForbiddenError(message) if message else None


def withdraw(principal: Principal, action: Action, reason: str) -> None:
    if refusal := why_cannot_withdraw(principal, action):
        raise refusal
    if reason.strip():
        check_reason(reason)
    _end(principal, action, ActionState.WITHDRAWN, reason.strip())


def reject(principal: Principal, action: Action, reason: str) -> None:
    require_approver(principal, action, action.plan.role)
    if action.is_waiting:
        check_reason(reason)
    _end(principal, action, ActionState.REJECTED, reason.strip())


@transaction.atomic
def _end(principal: Principal, action: Action, state: ActionState, reason: str) -> None:
    claim(action, state=state)
    by = signature(principal)
    message = f"{state.label} by {by}: {reason}" if reason else f"{state.label} by {by}."
    record_end(action, state, message, by)

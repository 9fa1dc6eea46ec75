"""Checks a confirmation before any write is made. Every refusal is logged, if the database can be written."""

import logging
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from django import db
from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils import timezone

from pools.access.principal import Principal
from pools.actions import log_writer, returns
from pools.actions.authorization import authorise
from pools.actions.commits import LONGEST_WAIT, clashing_wait, waiting_sentence
from pools.actions.execution.execute import Execution
from pools.actions.execution.lease import LEASE_TIME, ActionLease
from pools.actions.log_search import add_words
from pools.actions.models import Action, ActionState, PoolRollout, Step, Via
from pools.actions.planning.plan import Plan
from pools.actions.planning.situation import RecipeLookup
from pools.actions.previews import signature
from pools.fleet.database_outage import outage_cause, report_failure, why_unwritable
from pools.fleet.errors import (
    AnswerError,
    ConflictError,
    ForbiddenError,
    NotStoredError,
    RefusedError,
    UnreachableError,
)
from pools.fleet.thread_limits import Busy, thread_for

logger = logging.getLogger(__name__)

MAX_REASON = 1000
_WORKER_FOLLOWS_IN = 2.0
_WRITING = "Writing to the cluster. Some or all of the change may have been made."


def confirm(
    principal: Principal,
    action: Action,
    reason: str,
    name: str,
    acknowledged: Collection[str],
    recipes: RecipeLookup,
    via: Via = Via.CLUSTER,
) -> None:
    """Make the plan's writes, await their commit, or raise RefusedError. `action` is left up to date.

    If the database fails once the intent is stored, the action stays as last recorded, for a worker.
    The database's error is raised only if that record cannot be read, and so never means "not written".
    """
    lease = ActionLease(action)
    with ExitStack() as stack:
        try:
            _check_plan(principal, action, via)
            identity = authorise(principal, action, via)
            _check_way(action.plan, via)
            _check_answers(action.plan_via(via), reason, name, acknowledged)
            if via == Via.GIT:
                _start_waiting(action, reason.strip())
                return
            _take_a_thread(stack, action.management)
            _record_intent(lease, reason.strip(), identity)
        except RefusedError as refusal:
            _log_refusal(principal, action, refusal, reason)
            raise
        _execute(lease, recipes)
    if action.state == ActionState.REFUSED:
        raise ConflictError(action.outcome, "plan_changed")
    if action.steps.filter(status=Step.Status.FAILED).exists():
        raise ConflictError(action.outcome, "write_failed")


def _execute(lease: ActionLease, recipes: RecipeLookup) -> None:
    action = lease.action
    try:
        action.refresh_from_db()
        with lease.held():
            lease.next_pass_in = _WORKER_FOLLOWS_IN
            Execution(lease, recipes).run()
    except db.Error as error:
        if not outage_cause(error):
            raise
        report_failure(error)
        logger.error(
            "%s: its progress cannot be stored: %s", action, error, extra={"action_id": str(action.pk)}
        )
        action.refresh_from_db()
        if not action.confirmed_at:  # A replica that has taken over may lack the intent.
            raise
    else:
        action.refresh_from_db()


def reason_fault(reason: str) -> str:
    if not reason.strip():
        return "Give a reason. Whoever is on call next will read it."
    if len(reason) > MAX_REASON:
        return f"The reason is {len(reason):,} characters long; the limit is {MAX_REASON:,}."
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in reason):
        return "The reason holds a character that cannot be stored."
    return ""


def _check_plan(principal: Principal, action: Action, via: Via) -> None:
    if principal.id != action.author_id:
        raise ForbiddenError(f"Only {action.author}, who made this plan, can confirm it.", "not_author")
    if action.confirmed_at:
        raise _already_confirmed()
    if settings.READ_ONLY and via == Via.CLUSTER:
        return  # `authorise` gives a clearer message than the plan's guard would.
    if blocks := action.plan.blocks:
        raise ConflictError(" ".join(guard.message for guard in blocks), "blocked")
    if timezone.now() >= action.expires_at:
        raise ConflictError("This preview is over five minutes old, so it has expired.", "expired")


def _check_way(plan: Plan, via: Via) -> None:
    if via == Via.GIT and not plan.commit:
        raise ConflictError("A commit cannot make this change, so it cannot go through Git.", "not_in_git")
    if via == Via.CLUSTER and plan.only_git:
        raise ForbiddenError(f"{plan.only_git.message} Change it in Git.", "only_git")


def _check_answers(plan: Plan, reason: str, name: str, acknowledged: Collection[str]) -> None:
    if fault := reason_fault(reason):
        raise AnswerError(fault, "reason_required")
    # Refuse a wrong name even if none was needed, since the caller may mean a different target.
    if (plan.destructive or name.strip()) and name.strip() != plan.target_name:
        raise AnswerError(f"To confirm, type the name {plan.target_name} exactly.", "name_mismatch")
    if missing := [guard.code for guard in plan.warnings if guard.code not in acknowledged]:
        raise AnswerError(f"Acknowledge the warnings first: {', '.join(missing)}.", "unacknowledged")


def _take_a_thread(stack: ExitStack, management: str) -> None:
    try:
        stack.enter_context(thread_for(management))
    except Busy as error:
        raise UnreachableError(f"{error.message} Nothing was written.", "unreachable") from None


def _record_intent(lease: ActionLease, reason: str, identity: list[str]) -> None:
    action, plan, now = lease.action, lease.action.plan, timezone.now()
    lock = None if plan.exempt else f"{action.management}/{plan.lock}"
    try:
        with _confirming(
            action,
            plan,
            reason,
            state=ActionState.EXECUTING,
            outcome=_WRITING,
            acts_as=identity,
            deadline=now + timedelta(seconds=settings.ACTION_DEADLINE),
            lock=lock,
            runner=lease.token,
            due=now + LEASE_TIME,
        ):
            Step.objects.bulk_create(
                Step(action=action, number=number, encoded_write=log_writer.encode(write))
                for number, write in enumerate(plan.writes)
            )
            if plan.replacement:
                PoolRollout.objects.create(
                    action_id=action.pk,
                    pool_uid=plan.uids[0],
                    active_on=f"{action.management}/{plan.uids[0]}",
                    outdated={machine.uid: machine.name for machine in plan.replacement.machines},
                    max_unavailable=plan.replacement.max_unavailable,
                    sponsor_id=action.author_id,
                )
            returns.schedule(action)
    except IntegrityError:
        raise _busy(lock) from None


def _start_waiting(action: Action, reason: str) -> None:
    """It takes no lock, since other actions must not wait for a pull request."""
    now = timezone.now()
    with _confirming(
        action,
        action.plan.through_git(),
        reason,
        state=ActionState.AWAITING_COMMIT,
        via=Via.GIT,
        outcome=waiting_sentence(action.plan),
        deadline=None if action.campaign else now + LONGEST_WAIT,
        due=now,
    ):
        if other := clashing_wait(action):
            message = (
                f"{other.author}'s {other} awaits a commit to the same field. Commit or cancel that first."
            )
            raise ConflictError(message, "busy")
        action.refresh_from_db()
        if not action.campaign:  # A campaign sends its own.
            log_writer.announce_about(action, "awaits_commit", f"awaits its commit. {action.sentence}")


@contextmanager
def _confirming(action: Action, shown: Plan, reason: str, **fields: object) -> Iterator[None]:
    """The transaction that records a confirmation."""
    now = timezone.now()
    try:
        with transaction.atomic():
            # If one plan is confirmed twice, the UPDATE matches once. If two plans race, one gets the lock.
            unconfirmed = Action.objects.filter(pk=action.pk, confirmed_at=None)
            if not unconfirmed.update(reason=reason, at=now, confirmed_at=now, **fields):
                raise _already_confirmed()
            yield
            codes = ", ".join(guard.code for guard in shown.warnings)
            confirmed = "Confirmed, to be changed in Git" if fields.get("via") else "Confirmed"
            message = f"{confirmed}, acknowledging: {codes}." if codes else f"{confirmed}."
            add_words(action.pk, [reason])
            log_writer.note(action, "confirmed", message, by=action.author)
    except db.Error as error:
        if not (cause := why_unwritable(error)):
            raise
        report_failure(error)
        # Another request may have confirmed the plan since this one read it.
        action.refresh_from_db()
        if action.confirmed_at:
            raise _already_confirmed() from None
        raise NotStoredError(f"{cause}, so the action cannot be logged, and was not started.") from None


def _already_confirmed() -> ConflictError:
    return ConflictError("This plan has been confirmed already, and runs only once.", "already_confirmed")


def _busy(lock: str | None) -> ConflictError:
    holder = Action.objects.filter(lock=lock).first() if lock else None
    other = f"{holder.author}'s {holder}" if holder else "Another action"
    return ConflictError(f"{other} is running on this pool. Nothing was written: try again shortly.", "busy")


def _log_refusal(principal: Principal, action: Action, refusal: RefusedError, reason: str) -> None:
    """Logs a refusal. The plan stays usable, so that its author can correct a typo and confirm again."""
    changes = {"state": ActionState.REFUSED, "outcome": refusal.message, "at": timezone.now()}
    if principal.id == action.author_id and not reason_fault(reason):
        changes["reason"] = reason.strip()
    try:
        with transaction.atomic():
            unconfirmed = Action.objects.filter(pk=action.pk, confirmed_at=None)
            if unconfirmed.update(**changes):
                add_words(action.pk, [refusal.message, reason if "reason" in changes else ""])
            log_writer.note(action, "refused", refusal.message, by=signature(principal))
    except db.Error as error:
        # The refusal is still the answer: "already confirmed" tells its caller that the plan has run.
        if not why_unwritable(error):
            raise
        report_failure(error)
    action.refresh_from_db()

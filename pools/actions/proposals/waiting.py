"""The proposals that wait, and how a wait ends other than by approval."""

import logging

from django import db
from django.db import transaction
from django.utils import timezone

from pools.actions import log_writer
from pools.actions.models import Action, ActionQuerySet, ActionState
from pools.fleet.database_outage import current_outage
from pools.fleet.errors import ConflictError

logger = logging.getLogger(__name__)


def claim(action: Action, **fields: object) -> None:
    """Updates a proposal that still waits. Of an approval, a withdrawal and an expiry, one matches."""
    if not Action.objects.filter(pk=action.pk).waiting().update(**fields):
        action.refresh_from_db()
        raise no_longer_waiting(action)
    for name, value in fields.items():
        setattr(action, name, value)


def no_longer_waiting(action: Action) -> ConflictError:
    if not action.proposed_at:
        return ConflictError("This action has not been proposed.", "not_proposed")
    if action.confirmed_at:
        return ConflictError(f"{action.approver} has approved this already.", "already_confirmed")
    if action.state in (ActionState.PROPOSED, ActionState.EXPIRED):
        return ConflictError("This proposal has expired. It can be proposed again.", "expired")
    return ConflictError(f"This proposal no longer waits. {action.outcome}", action.state)


def record_end(action: Action, state: ActionState, message: str, by: str = "") -> None:
    log_writer.move(action, state, message, by)
    log_writer.announce_about(action, state.value, message)


def overdue() -> ActionQuerySet:
    return Action.objects.filter(state=ActionState.PROPOSED, proposed_until__lte=timezone.now())


def expire_overdue() -> None:
    """Readers call it too, since no worker may be running. No approval depends on its having run."""
    for action in overdue().defer("preview"):
        if current_outage():
            return
        try:
            with transaction.atomic():
                if overdue().filter(pk=action.pk).update(state=ActionState.EXPIRED):
                    record_end(action, ActionState.EXPIRED, "Nobody approved it in time.")
                    log_writer.update(action, finished_at=action.proposed_until)
        except db.Error as error:
            logger.warning("A proposal's expiry cannot be stored: %s", error)
            return

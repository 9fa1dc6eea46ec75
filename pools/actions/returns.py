"""Stores and finds the returns of temporary changes. `execution/return_pass.py` carries them out."""

from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from pools.actions import log_writer
from pools.actions.models import Action, ScheduledReturn, Step
from pools.actions.planning.plan import Request, Return
from pools.notifications.outbox import resolve

# How long a pool's page tells of a return that a newer edit overtook.
SHOW_DROPPED = timedelta(days=1)


def schedule(action: Action) -> None:
    """Call this in the transaction that confirms the action."""
    if returns := action.plan.returns:
        ScheduledReturn.objects.create(action=action, at=returns.at, due=returns.at)


def supersede(action: Action) -> None:
    """Call this in the transaction that records the action's last write."""
    for scheduled in ScheduledReturn.objects.filter(pk__in=action.plan.supersedes, ended_at=None):
        if action.action == scheduled.planned.action:
            end(scheduled, f"The old values were written back by {action.author}.", by=action)
        elif action.plan.returns and action.plan.returns.bounds != scheduled.planned.bounds:
            cause = f"The bounds were edited since, and {action.author}'s {action} goes back to that edit."
            end(scheduled, f"The old bounds will not be put back. {cause}", by=action, dropped=True)
        else:
            end(scheduled, f"{action.author}'s {action} took the place of its return.", by=action)


def end(scheduled: ScheduledReturn, outcome: str, *, by: Action | None = None, dropped: bool = False) -> None:
    waiting = ScheduledReturn.objects.filter(pk=scheduled.pk, ended_at=None)
    if not waiting.update(ended_at=timezone.now(), due=None, outcome=outcome, attempt=by, dropped=dropped):
        return
    log_writer.note(scheduled.action, "return_ended", outcome)
    resolve("action.return_late", f"action:{scheduled.pk}:")
    if dropped:
        log_writer.announce_about(scheduled.action, "return_dropped", outcome)


def waiting_returns(request: Request, besides: Action | None = None) -> tuple[Return, ...]:
    """Those of the request's target, newest first."""
    found = _on_pool(request.management, request.namespace, request.kind, request.names[0])
    return tuple(each.planned for each in found.filter(ended_at=None) if each.action != besides)


def latest_return(management: str, namespace: str, kind: str, name: str) -> ScheduledReturn | None:
    """For a pool's page: the one that waits, or that was dropped lately."""
    shown = Q(ended_at=None) | Q(dropped=True, ended_at__gt=timezone.now() - SHOW_DROPPED)
    return _on_pool(management, namespace, kind, name).filter(shown).first()


def may_have_written(action: Action) -> bool:
    return _written().filter(action=action).exists()


def _on_pool(management: str, namespace: str, kind: str, name: str) -> QuerySet[ScheduledReturn]:
    actions = Action.objects.all().on_pool(management, namespace, kind, name)
    return _written().filter(action__in=actions).select_related("action").order_by("-action__at")


def _written() -> QuerySet[ScheduledReturn]:
    """A write that got no reply may have landed."""
    sent = Step.objects.filter(status__in=(Step.Status.SENDING, Step.Status.DONE))
    return ScheduledReturn.objects.filter(Exists(sent.filter(action=OuterRef("action"))))

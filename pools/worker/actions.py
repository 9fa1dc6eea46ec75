"""Worker tasks: verifying actions, rolling pools, and recovering from crashes. SQL says what is due."""

import logging
import time
from contextlib import suppress

from celery import shared_task
from django.db import InterfaceError, OperationalError
from django.utils import timezone

from pools.actions.execution.claims import Claim
from pools.actions.execution.execute import Execution
from pools.actions.execution.pool_rollout.run_pass import RolloutPass
from pools.actions.execution.verify import verify
from pools.actions.models import Action, ActionState
from pools.fleet.thread_limits import WORKER_THREADS, Busy, thread_for

SHORTEST_INTERVAL = 1.5
LONGEST_INTERVAL = 15.0
# A campaign's steps are verified in turn, so that a wide wave leaves the worker time for other work.
_TURN_SECONDS = 0.3
AFTER_A_FAULT = 30.0
AFTER_A_DATABASE_FAULT = 10.0

logger = logging.getLogger(__name__)
_quiet_until = 0.0


@shared_task(name="pools.actions.tasks.advance_actions")  # type: ignore[untyped-decorator]
def advance_actions() -> None:
    """Starts a task for each due action, so that a hung management cluster delays only its own."""
    global _quiet_until
    if time.monotonic() < _quiet_until:
        return
    try:
        due = list(Action.objects.filter(due__lte=timezone.now()).values_list("id", flat=True))
    except (OperationalError, InterfaceError) as error:
        _quiet_until = time.monotonic() + AFTER_A_DATABASE_FAULT
        logger.warning("Actions wait, because the database cannot be used: %s", error)
        return
    for action_id in due:
        advance_action.apply_async([str(action_id)], expires=5)


@shared_task(name="pools.actions.tasks.advance_action")  # type: ignore[untyped-decorator]
def advance_action(action_id: str) -> None:
    action = Action.objects.get(pk=action_id)
    # An action that is turned away stays due, and is tried again in a second.
    with suppress(Busy), thread_for(action.management, WORKER_THREADS):
        _advance(Claim(action))


def _advance(claim: Claim) -> None:
    if not claim.take_if_due():
        return
    with claim.held():
        claim.look_again_in = AFTER_A_FAULT
        started = time.monotonic()
        if claim.action.state == ActionState.EXECUTING:
            Execution(claim).recover()
        elif claim.action.state == ActionState.VERIFYING:
            verify(claim)
        elif claim.action.plan.replacement:
            RolloutPass(claim).run()
        if claim.look_again_in:  # A pass sets it to 0 to be run again at once.
            claim.look_again_in = _interval(claim.action, took=time.monotonic() - started)


def _interval(action: Action, took: float) -> float:
    """Time to the next check. Each reads the pool afresh, so older actions and slow reads wait longer."""
    age = (timezone.now() - action.at).total_seconds()
    turns = 0
    if action.campaign and action.state == ActionState.VERIFYING:
        turns = Action.objects.filter(campaign=action.campaign, state=ActionState.VERIFYING).count()
    return max(SHORTEST_INTERVAL, min(LONGEST_INTERVAL, max(age / 60, took * 3, turns * _TURN_SECONDS)))

"""One pass over a return that is due: plans its action afresh as its author or approver, and confirms it."""

import contextlib
import logging
from collections.abc import Iterator
from datetime import datetime

from django import db
from django.utils import timezone

from pools.actions import log_writer, returns
from pools.actions.authorization import judged_afresh, load_absent_author, require_role
from pools.actions.execution.confirm import MAX_REASON, confirm
from pools.actions.execution.lease import Lease, LeaseLost
from pools.actions.models import LATE_AFTER, Action, ActionState, ScheduledReturn
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.plan import Plan, Request
from pools.actions.planning.situation import RecipeLookup
from pools.actions.previews import create_preview
from pools.fleet.errors import NotFoundError, RefusedError
from pools.fleet.thread_limits import WORKER_THREADS, thread_for
from pools.fleet.view import FleetView
from pools.status.state.pauses import in_words
from topology.kube.errors import KubeError

logger = logging.getLogger(__name__)

SHORTEST_WAIT = 5.0
LONGEST_WAIT = 120.0
# Each attempt that fails is logged and announced, so they come ever further apart.
LONGEST_WAIT_AFTER_A_FAILURE = 6 * 3600.0
_PASSING = (Code.NO_FRESH_READ, Code.WEBHOOK_FAILING, "unreachable", "busy", "plan_changed")
# A topology makes a pool again under another name, and `clusterctl move` copies it elsewhere.
_MAY_LIVE_ON = "If a pool takes its place, that one may have the temporary bounds."


class _Waits(Exception):
    """`passing` causes are not announced until the return is late."""

    def __init__(self, cause: str, *, passing: bool = False) -> None:
        self.cause, self.passing = cause, passing


class _ReturnLease(Lease):
    def __init__(self, scheduled: ScheduledReturn) -> None:
        super().__init__(scheduled, ScheduledReturn.objects.filter(pk=scheduled.pk))

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        with self._transaction(ended_at=None):
            yield

    def _release(self, due: datetime) -> None:
        self._ours.exclude(ended_at=None).update(runner="", due=None)
        super()._release(due)


def pass_over_return(scheduled: ScheduledReturn, recipes: RecipeLookup) -> None:
    lease = _ReturnLease(scheduled)
    if lease.take_if_due():
        with lease.held():
            _ReturnPass(lease, scheduled, recipes).run()


class _ReturnPass:
    def __init__(self, lease: _ReturnLease, scheduled: ScheduledReturn, recipes: RecipeLookup) -> None:
        self.lease, self.scheduled, self.recipes = lease, scheduled, recipes
        self.original = scheduled.action

    def run(self) -> None:
        scheduled, lateness = self.scheduled, timezone.now() - self.scheduled.at
        late = lateness > LATE_AFTER
        self.lease.next_pass_in = min(max(lateness.total_seconds() / 10, SHORTEST_WAIT), LONGEST_WAIT)
        try:
            with thread_for(self.original.management, WORKER_THREADS):
                self._attempt(late)
        except _Waits as waits:
            self._report(waits.cause, tell=late or not waits.passing)
        except KubeError as error:
            self._report(error.message, tell=late)
        except RefusedError as refusal:
            self._report(refusal.message, tell=late or refusal.code not in _PASSING)
        except (LeaseLost, db.OperationalError, db.InterfaceError):
            raise
        except Exception:
            logger.exception("%s failed", scheduled)
            self._report("The dashboard failed to carry it out. Its log has the cause.", tell=True)
        if scheduled.attempt and scheduled.attempt.state in (ActionState.FAILED, ActionState.DIVERGED):
            backoff = min(SHORTEST_WAIT * 4**scheduled.attempts, LONGEST_WAIT_AFTER_A_FAILURE)
            self.lease.next_pass_in = max(self.lease.next_pass_in, backoff)

    def _attempt(self, late: bool) -> None:
        original, scheduled = self.original, self.scheduled
        for each in filter(None, (original, scheduled.attempt)):
            if each.state == ActionState.EXECUTING:
                raise _Waits(f"{each.author}'s {each} has not finished writing.", passing=True)
        if not returns.may_have_written(original):
            self._end("Nothing was written, so nothing returns.")
            return
        author = load_absent_author(original.sponsor_id)
        if author is None:
            raise _Waits(f"The account or token of {original.approver or original.author} no longer works.")
        place = original.management, original.namespace, original.cluster
        judged = judged_afresh(author, original)
        # If the Cluster is gone, its last labels decide, and the plan finds that the pool has gone with it.
        is_gone = author.has_selector and judged.clusters.of(place) is None
        require_role(author if is_gone else judged, original.plan.role, *place)
        view, target = FleetView(author), original.plan.request
        try:
            view.require_reach(target.management, target.namespace)
        except NotFoundError:
            raise _Waits(f"The dashboard no longer covers {target.management}/{target.namespace}.") from None
        request = Request(
            scheduled.planned.action, target.management, target.namespace, target.kind, target.names
        )
        try:
            action = create_preview(view, request, self.recipes)
        except NotFoundError:
            self._drop(f"{original.pool_name} was deleted or moved. {_MAY_LIVE_ON}")
            return
        try:
            if not self._may_run(action.plan):
                return
            self._begin(action, late)
            reason = f"It was set until {in_words(scheduled.at)}: {original.reason}"[:MAX_REASON]
            codes = [each.code for each in action.plan.warnings]
            confirm(author, action, reason, action.plan.target_name, codes, self.recipes)
        finally:
            # A pass that only waits leaves no preview behind.
            if scheduled.attempt != action:
                action.delete()

    def _may_run(self, plan: Plan) -> bool:
        """False if the return has ended instead. Raises _Waits."""
        guards = {each.code: each for each in plan.guards}
        if edit := guards.get(Code.NEWER_EDIT):
            self._drop(edit.message)
        elif going := guards.get(Code.POOL_DELETING):
            self._drop(f"{going.message} {_MAY_LIVE_ON}")
        elif Code.NO_CHANGE in guards:
            self._end("The pool had its old bounds already.")
        elif held := guards.get(Code.FROZEN) or next(iter(plan.blocks), None):
            raise _Waits(f"{held.message} {held.instead}".strip(), passing=held.code in _PASSING)
        elif plan.supersedes[0] != str(self.original.pk):
            raise _Waits("Another change of the bounds has a return of its own.", passing=True)
        elif Action.objects.filter(lock=f"{self.original.management}/{plan.lock}").exists():
            raise _Waits("Another action is writing to the pool.", passing=True)
        else:
            return True
        return False

    def _begin(self, action: Action, late: bool) -> None:
        scheduled = self.scheduled
        if late and not scheduled.told_late:
            self._report(scheduled.outcome or "No worker could take it up in time. It runs now.", tell=True)
        with self.lease.saving():
            log_writer.update(action, author=f"{action.author[:280]} (scheduled)")
            scheduled.attempt, scheduled.attempts = action, scheduled.attempts + 1
            scheduled.save(update_fields=["attempt", "attempts"])

    def _end(self, outcome: str) -> None:
        with self.lease.saving():
            returns.end(self.scheduled, outcome)

    def _drop(self, cause: str) -> None:
        with self.lease.saving():
            returns.end(self.scheduled, f"The old bounds were not put back. {cause}", dropped=True)

    def _report(self, cause: str, *, tell: bool) -> None:
        scheduled, original = self.scheduled, self.original
        tell = tell and not scheduled.told_late
        if cause == scheduled.outcome and not tell:
            return
        with self.lease.saving():
            scheduled.outcome, scheduled.told_late = cause, scheduled.told_late or tell
            scheduled.save(update_fields=["outcome", "told_late"])
            message = f"Its return was due at {in_words(scheduled.at)}, and is late. {cause}"
            # A cause that keeps changing must not bury the timeline.
            if tell or original.timeline.filter(code="return_late").count() < log_writer.MAX_PROGRESS_ENTRIES:
                log_writer.note(original, "return_late", message)
            if tell:
                log_writer.announce_about(original, "return_late", message)

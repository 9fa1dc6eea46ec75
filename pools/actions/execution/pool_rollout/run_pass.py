"""One pass of a pool rollout: settle unanswered writes, read the pool, and perhaps delete a batch."""

from datetime import timedelta
from functools import cached_property

from django.conf import settings
from django.db import IntegrityError
from django.utils import timezone

from pools.actions import log_writer
from pools.actions.authorization import client_as, reauthorise
from pools.actions.execution import settling
from pools.actions.execution.kubernetes_events import leave_event
from pools.actions.execution.lease import ActionLease
from pools.actions.execution.pool_rollout.next_step import Decision, decide
from pools.actions.log_search import add_words
from pools.actions.models import Action, ActionState, PoolRollout, Step
from pools.actions.planning import writes
from pools.actions.planning.fresh_reads import read_pool
from pools.actions.planning.lowered_targets import cut_short, planned_replicas, setback_in, still_standing
from pools.actions.planning.sending import Result, attempt, send
from pools.actions.planning.situation import PoolSituation
from pools.fleet.connections import profiles
from pools.fleet.errors import RefusedError
from pools.status.state.target import REPLACE_BEFORE, REPLACE_PAUSED
from topology.kube.client import Client
from topology.kube.errors import KubeError
from topology.records import Machine, PoolKey

Status = Step.Status
KEEP_TRYING = timedelta(days=1)


class RolloutPass:
    def __init__(self, lease: ActionLease) -> None:
        self.lease = lease
        self.action = lease.action
        self.rollout = PoolRollout.objects.get(action=lease.action)

    @cached_property
    def client(self) -> Client:
        return client_as(self.action.management, self.action.acts_as)

    def run(self) -> None:
        try:
            for step in self.action.steps.filter(status=Status.SENDING):
                self._settle(step)
            self._unlock()
            if self.action.state == ActionState.ROLLING:
                self._advance()
        except KubeError as error:
            self._wait(Decision("hold", f"Waiting for the management cluster. {error.message}"))
        self._unlock()
        if self.rollout.published != self.action.state and _publish(self.action):
            self._save(published=self.action.state)

    def _advance(self) -> None:
        self.rollout.refresh_from_db(fields=["sponsor_id"])
        try:
            identity = reauthorise(self.rollout.sponsor_id, self.action)
        except RefusedError as refusal:
            self._stop(ActionState.HALTED, refusal.message)
            return
        self.client = client_as(self.action.management, identity)
        # Decide again once locked: another action may write between the first read and the lock.
        if self._next_batch() and self._lock():
            for machine in self._next_batch():
                if not self._delete(machine):
                    break

    def _next_batch(self) -> tuple[Machine, ...]:
        """The machines to delete next. If there are none, logs why."""
        action, rollout = self.action, self.rollout
        key = PoolKey(action.namespace, action.pool_kind, action.pool_name)
        records = read_pool(self.client, key, profiles())
        if records is None or records.pool.uid != rollout.pool_uid:
            self._stop(ActionState.FAILED, "The pool is gone, or can no longer be read.")
            return ()
        decision = decide(records, rollout.outdated, rollout.max_unavailable, timezone.now())
        situation = PoolSituation(records=records, now=timezone.now())
        if not records.unseen and not records.unreadable:
            seen = setback_in(situation, decision.setback)
            log_writer.remember(action, still_standing(action.setbacks, [situation], seen))
            remaining = sum(machine.uid in rollout.outdated for machine in records.machines)
            self._save(replaced=len(rollout.outdated) - remaining)
        if decision.next == "done":
            ended = cut_short(planned_replicas(action.plan), situation, action.setbacks)
            self._stop(ActionState.DIVERGED if ended else ActionState.SUCCEEDED, ended or decision.message)
        elif decision.next != "delete":
            self._wait(decision)
        return decision.batch

    def _wait(self, decision: Decision) -> None:
        deadline = timedelta(seconds=settings.ACTION_DEADLINE)
        with self.lease.saving():
            if self.action.state != ActionState.ROLLING:
                return
            self.rollout.refresh_from_db(fields=["waiting_since"])
            begun = self.action.steps.filter(status=Status.DONE).count() > len(self.action.plan.writes)
            if decision.next == "hold" or not begun:
                self._save(waiting_since=timezone.now())
            elif timezone.now() >= self.rollout.waiting_since + deadline:
                message = f"The deadline passed, so no more machines will be deleted. {decision.message}"
                log_writer.move(self.action, ActionState.HALTED, message)
                return
            log_writer.report(self.action, decision.message)

    def _lock(self) -> bool:
        try:
            with self.lease.saving():
                log_writer.update(self.action, lock=f"{self.action.management}/{self.action.plan.lock}")
        except IntegrityError:
            return False
        return True

    def _unlock(self) -> None:
        with self.lease.saving():
            if self.action.lock and not self.action.steps.filter(status=Status.SENDING).exists():
                log_writer.update(self.action, lock=None)

    def _delete(self, machine: Machine) -> bool:
        write = writes.delete(machine)
        with self.lease.saving():
            # This sees any pause that was acknowledged to its caller, so no deletion starts after a pause.
            if self.action.state != ActionState.ROLLING:
                return False
            step = Step.objects.create(
                action=self.action,
                number=self.action.steps.latest("number").number + 1,
                encoded_write=log_writer.encode(write),
                status=Status.SENDING,
            )
        failure = send(self.client, write)
        if failure and failure.result is Result.REPLY_LOST:
            return self._settle(step)
        self._record(step, landed=failure is None)
        if failure and (failure.result is Result.REFUSED or failure.error.webhook):
            self._stop(ActionState.HALTED, f"Could not delete {machine.name}: {failure.error.message}")
        return failure is None

    def _settle(self, step: Step) -> bool:
        landed = settling.settle(self.client, self.action, step)
        self._record(step, landed=landed)
        return landed

    def _record(self, step: Step, *, landed: bool) -> None:
        with self.lease.saving():
            if not landed:
                step.delete()
                return
            step.status = Status.DONE
            step.save()
            self._save(waiting_since=timezone.now())
            add_words(self.action.pk, [step.write.ref.name])
            log_writer.note(self.action, "wrote", f"{step.write.summary}.")
        leave_event(self.client, self.action, step)

    def _stop(self, state: ActionState, message: str) -> None:
        with self.lease.saving():
            if self.action.state == ActionState.ROLLING:
                log_writer.move(self.action, state, message)

    def _save(self, **fields: object) -> None:
        PoolRollout.objects.filter(pk=self.rollout.pk).update(**fields)


def _publish(action: Action) -> bool:
    """Writes the rollout's state to the pool's annotations, for the mirror. False means try again."""
    if settings.READ_ONLY or not action.written_at:
        return True
    failure = attempt(lambda: _annotate(action))
    if failure is None or failure.result is Result.GONE:
        return True
    if failure.result is Result.REFUSED:
        message = f"The pool's {REPLACE_BEFORE} annotations are out of date, and it may seem to be rolling."
        log_writer.note(action, "not_published", f"{message} {failure.error.message}")
        return True
    return action.finished_at is not None and timezone.now() > action.finished_at + KEEP_TRYING


def _annotate(action: Action) -> None:
    trigger = action.plan.writes[0]
    ours = next(change.after for change in trigger.changes if change.steps[-1] == REPLACE_BEFORE)
    client, ref = client_as(action.management, action.acts_as), trigger.ref
    resource = client.resource(ref.group, ref.kind)
    metadata = client.get(resource, ref.namespace, ref.name)["metadata"]
    # After a cancel, the annotations may already be those of a newer rollout.
    if metadata["uid"] != trigger.uid or metadata.get("annotations", {}).get(REPLACE_BEFORE) != ours:
        return
    annotations = {
        REPLACE_BEFORE: ours if action.is_open else None,
        REPLACE_PAUSED: action.state if action.state in (ActionState.PAUSED, ActionState.HALTED) else None,
    }
    patch = {"metadata": {"resourceVersion": metadata["resourceVersion"], "annotations": annotations}}
    client.patch(resource, ref.namespace, ref.name, patch)

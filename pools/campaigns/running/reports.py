"""How a step that is under way is getting on: by its action, or by the commit that it asked for."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone
from msgspec.structs import replace

from pools.actions.authorization import client_as
from pools.actions.models import Action, ActionState
from pools.actions.planning import outcome_checks, outcomes
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.plan import Plan
from pools.actions.planning.situation import Situation
from pools.campaigns import state_changes
from pools.campaigns.models import CampaignStep
from pools.campaigns.running.fleet_checks import RECREATED, FleetChecks
from pools.campaigns.running.fresh_settings import read_settings
from pools.campaigns.running.next_moves import Objection, StepChange
from pools.campaigns.states import DELETED, NO_CHANGE, StepState
from pools.campaigns.values import has_new_values
from pools.fleet.connections import profiles
from pools.fleet.thread_limits import WORKER_THREADS, thread_for
from topology.kube.client import Client
from topology.kube.errors import KubeError
from topology.records import fields

MOST_ATTEMPTS = 3
COMMIT_CHECK_EVERY = timedelta(seconds=5)
# Fresh reads show that its change has had its effect. The step's `not_before` is then when that was seen.
_VERIFIED = "verified"
ASK_TO_COMMIT = StepChange(
    StepState.AWAITING_COMMIT, "commit", "Commit its change. The step carries on when the change arrives."
)


def report_of(
    step: CampaignStep, fleet: FleetChecks | None, objections: Sequence[Objection], now: datetime
) -> StepChange | None:
    """Needs the campaign's lease. A step that is still `starting` was then left by a worker that died."""
    if step.action and not _is_judged_again(step, step.action):
        return _of_action(step, step.action, fleet)
    if step.state == StepState.STARTING:
        return StepChange(StepState.PENDING)
    if step.state == StepState.RUNNING and step.code == _VERIFIED:
        return _success(step, step.message, step.not_before, fleet)
    return _of_its_plan(step, objections, now)


def _is_judged_again(step: CampaignStep, action: Action) -> bool:
    """Its action made its writes and failed, and someone has resumed since."""
    ended, resumed = action.finished_at, step.campaign.cleared_at
    failed_before = action.state != ActionState.SUCCEEDED and ended and resumed and ended < resumed
    return bool(failed_before) and step.has_written_values


def _success(
    step: CampaignStep, message: str, at: datetime | None, fleet: FleetChecks | None
) -> StepChange | None:
    """Success comes from fresh reads, but harm to the cluster shows in the mirror, which must catch up."""
    if fleet and fleet.is_behind(step, at):
        return None
    return StepChange(StepState.SUCCEEDED, "", message)


def _of_action(step: CampaignStep, action: Action, fleet: FleetChecks | None) -> StepChange | None:
    if action.confirmed_at is None:
        state_changes.withdraw_unconfirmed(step.campaign)
        action.refresh_from_db()
    if action.state == ActionState.SUCCEEDED:
        return _success(step, action.outcome, action.finished_at, fleet)
    if action.is_open and action.state != ActionState.HALTED:
        return StepChange(StepState.RUNNING, "", action.outcome)
    untouched = action.written_at is None and not action.steps.exclude(status="skipped").exists()
    if untouched and step.attempts < MOST_ATTEMPTS:
        return StepChange(StepState.PENDING, "retry", action.outcome)
    return StepChange(StepState.FAILED, action.state, action.outcome)


def _of_its_plan(step: CampaignStep, objections: Sequence[Objection], now: datetime) -> StepChange | None:
    """From fresh reads, for a step that no open action follows."""
    unchanged = None
    gone = next((each for each in objections if each.code in (DELETED, RECREATED.code)), None)
    if gone and step.sets_values and not any(each.calls_for == "doubt" for each in objections):
        return StepChange(StepState.SKIPPED, gone.code, gone.message)
    if step.state == StepState.AWAITING_COMMIT:
        frozen = next((objection for objection in objections if objection.code == Code.FROZEN), None)
        unchanged = (
            StepChange(StepState.AWAITING_COMMIT, frozen.code, frozen.message) if frozen else ASK_TO_COMMIT
        )
        for objection in objections:
            if objection.code == "changed" or (objection.calls_for == "skip" and objection.code != NO_CHANGE):
                state = StepState.HELD if objection.calls_for == "hold" else StepState.SKIPPED
                return StepChange(state, objection.code, objection.message)
    if step.not_before and now < step.not_before:
        return unchanged
    state_changes.update(step, not_before=now + COMMIT_CHECK_EVERY)
    plan = step.plan
    assert plan
    try:
        with thread_for(step.management, WORKER_THREADS):
            client = client_as(step.management, ())
            has_values = step.verb == "change" and has_new_values(step.written, read_settings(step))
            if step.arrived_at is None:
                if not (has_values if step.verb == "change" else _has_arrived(client, plan, now)):
                    return unchanged
                state_changes.update(step, arrived_at=now)
            since = max(filter(None, (step.arrived_at, step.campaign.cleared_at)), default=now)
            overdue = now - since > timedelta(seconds=settings.ACTION_DEADLINE)
            if step.verb == "change":
                plan = _whatever_its_names(plan)
            outcome = outcomes.verify(client, plan, profiles=profiles(), overdue=overdue)
    except KubeError:
        return unchanged
    if step.verb == "change" and not has_values:
        return StepChange(StepState.FAILED, "diverged", "It no longer has the new values.")
    if outcome.state == "verifying":
        return StepChange(StepState.RUNNING, "", outcome.message)
    if outcome.state == "succeeded":
        state_changes.update(step, not_before=timezone.now())
        return StepChange(StepState.RUNNING, _VERIFIED, outcome.message)
    return StepChange(StepState.FAILED, outcome.state, outcome.message)


def _whatever_its_names(plan: Plan) -> Plan:
    """Whoever commits a new template names it. So the values are checked, and not the planned fields."""
    return replace(plan, writes=tuple(replace(each, changes=()) for each in plan.writes))


def _has_arrived(client: Client, plan: Plan, now: datetime) -> bool:
    refs = (write.ref for write in plan.writes)
    raw = {ref: client.get(client.resource(ref.group, ref.kind), ref.namespace, ref.name) for ref in refs}
    # `overwritten` ignores a version's build, so by itself it would take the old build for the new one.
    still_old = any(
        change.before != change.after and fields.value_at(raw[write.ref], change.steps) == change.before
        for write in plan.writes
        for change in write.changes
    )
    return not (still_old or outcome_checks.overwritten(plan, Situation(now=now, raw=raw)))

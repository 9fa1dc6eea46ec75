"""Follows an action that awaits its commit, until the change arrives and can be verified like any other."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from pools.access.principal import Principal
from pools.actions import log_writer, returns
from pools.actions.authorization import client_as, reauthorise, require_role
from pools.actions.commits import waiting_sentence
from pools.actions.execution.confirm import reason_fault
from pools.actions.execution.lease import ActionLease
from pools.actions.execution.recheck import WaitingPlan, plan_while_waiting
from pools.actions.execution.verify import superseded_by
from pools.actions.log_search import add_words
from pools.actions.models import Action, ActionState, Step
from pools.actions.planning.arrival import Arrival, look_for_commit
from pools.actions.planning.plan import Plan
from pools.actions.planning.situation import RecipeLookup
from pools.actions.previews import is_rolling, signature
from pools.fleet.connections import profiles
from pools.fleet.errors import AnswerError, ConflictError, RefusedError
from topology.gitops import read_git_source
from topology.kube.client import Client
from topology.kube.errors import KubeError

NOT_REVERTED = "If it has been committed, it is still applied unless you revert that commit."
_PREVIEW_AGAIN = " If that lasts, cancel this and preview it again."


def await_commit(lease: ActionLease, recipes: RecipeLookup) -> None:
    action = lease.action
    plan, hold, is_outdated = action.plan, "", False
    try:
        client = client_as(action.management, ())
        arrival = look_for_commit(client, plan)
        if arrival.state == "absent":
            fresh, hold, is_outdated = _checked_again(client, action, recipes)
            # Machines that the change itself brought must not pass for ones that were there before it.
            arrival = look_for_commit(client, plan)
            plan = fresh if arrival.state == "absent" else plan
        if arrival.state in ("absent", "partial"):
            plan = _with_fresh_source(client, plan)
    except KubeError as error:
        arrival, is_outdated = Arrival("absent"), False
        hold = f"The management cluster cannot be read. {error.message}"
    with lease.saving():
        if action.state != ActionState.AWAITING_COMMIT:  # Someone has cancelled it meanwhile.
            return
        if action.campaign and is_outdated and arrival.state == "absent":
            # Its step is then planned again, and held if a person has to accept something.
            end_wait(action, hold)
        else:
            _record(action, plan, arrival, hold + _PREVIEW_AGAIN * (is_outdated and not action.campaign))


def cancel_wait(principal: Principal, action: Action, reason: str = "") -> None:
    require_role(principal, action.plan.role, action.management, action.namespace, action.cluster)
    if action.campaign:
        raise ConflictError(
            "It is a step of a campaign. Skip the step, or cancel the campaign.", "wrong_state"
        )
    if (reason := reason.strip()) and (fault := reason_fault(reason)):
        raise AnswerError(fault, "invalid")
    if not end_wait(action, f"Reason: {reason}" if reason else "", by=signature(principal)):
        raise ConflictError("It no longer awaits a commit.", "wrong_state")


def end_wait(action: Action, why: str, by: str = "") -> bool:
    """False if the action was no longer waiting. Either way it is left up to date."""
    with transaction.atomic():
        waiting = Action.objects.filter(pk=action.pk, state=ActionState.AWAITING_COMMIT)
        if ended := waiting.update(state=ActionState.CANCELLED, commit_hold=""):
            add_words(action.pk, [by])
            message = f"Its commit is no longer asked for. {NOT_REVERTED} {why}".strip()
            log_writer.move(action, ActionState.CANCELLED, message, by=by)
    action.refresh_from_db()
    return bool(ended)


def _checked_again(client: Client, action: Action, recipes: RecipeLookup) -> WaitingPlan:
    """The plan with the pool as it is now, and why its commit must not be made, if it must not."""
    waiting = plan_while_waiting(
        client,
        action.plan,
        profiles=profiles(),
        rolling=is_rolling(action.management),
        recipes=recipes,
        returns=returns.waiting_returns(action.plan.request),
    )
    try:
        if not action.campaign:  # A campaign checks its sponsor, who may have changed.
            reauthorise(action.sponsor_id, action)
    except RefusedError as refusal:
        return WaitingPlan(waiting.plan, refusal.message)
    return waiting


def _with_fresh_source(client: Client, plan: Plan) -> Plan:
    assert plan.commit
    known, source = plan.commit.source, read_git_source(client, plan.commit.owner, plan.commit.edited)
    if source.unchecked and not source.repository:  # One failed read must not lose where the manifests are.
        source = replace(
            source, repository=known.repository, path=source.path or known.path, revision=known.revision
        )
    return replace(plan, commit=replace(plan.commit, source=source))


def _record(action: Action, plan: Plan, arrival: Arrival, hold: str) -> None:
    if arrival.state in ("absent", "partial") and not action.is_overdue:
        if (trouble := _trouble(plan)) and trouble != _trouble(action.plan):
            log_writer.note_progress(action, trouble)
        log_writer.store_plan(action, plan)
        if hold != action.commit_hold:
            log_writer.update(action, commit_hold=hold)
            log_writer.note_progress(
                action, f"Not to be committed now. {hold}" if hold else "It can be committed again."
            )
        log_writer.report(action, waiting_sentence(plan, arrival.message))
        return
    log_writer.update(action, commit_hold="")
    if arrival.state in ("arrived", "other") and (later := superseded_by(action)):
        message = f"Superseded by {later.author}'s {later}, which changed the same field. {NOT_REVERTED}"
        log_writer.move(action, ActionState.CANCELLED, message)
    elif arrival.state == "arrived":
        _start_verifying(action, plan, arrival)
    elif arrival.state in ("other", "gone"):
        log_writer.move(action, ActionState.DIVERGED, f"It did not arrive as planned. {arrival.message}")
    elif arrival.state == "partial":
        log_writer.move(action, ActionState.DIVERGED, f"The wait is over. {arrival.message}")
    else:
        message = f"Its change did not arrive in time, and is no longer asked for. {NOT_REVERTED}"
        log_writer.move(action, ActionState.NO_EFFECT, f"{message} {hold or _trouble(plan)}".strip())


def _trouble(plan: Plan) -> str:
    return plan.commit.source.trouble if plan.commit else ""


def _start_verifying(action: Action, plan: Plan, arrival: Arrival) -> None:
    now = timezone.now()
    at = min(now, max(arrival.at or now, action.at))
    # Outcome checks count from the plan's time, as if the writes had followed at once.
    log_writer.store_plan(action, replace(plan, writes=arrival.writes, at=max(plan.at, arrival.at or now)))
    Step.objects.bulk_create(
        Step(
            action=action,
            number=number,
            encoded_write=log_writer.encode(write),
            status=Step.Status.DONE,
            at=at,
        )
        for number, write in enumerate(arrival.writes)
    )
    log_writer.update(action, written_at=at, deadline=now + timedelta(seconds=settings.ACTION_DEADLINE))
    returns.supersede(action)
    log_writer.move(action, ActionState.VERIFYING, f"{arrival.message} Watching for the result.")

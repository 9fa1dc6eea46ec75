"""Checks an action after its writes, until it succeeds, has a different effect, or times out."""

from datetime import timedelta
from functools import partial

from django.conf import settings
from django.db import IntegrityError
from django.db.models import Q
from django.utils import timezone
from msgspec.structs import replace

from pools.actions import log_writer
from pools.actions.authorization import client_as
from pools.actions.execution.lease import ActionLease
from pools.actions.models import Action, ActionState, Newcomer, Step
from pools.actions.planning import outcomes
from pools.actions.planning.arrival import look_for_commit
from pools.actions.planning.plan import ActionOutcome, Plan
from pools.actions.planning.request import action_for
from pools.fleet.connections import profiles
from topology.kube.errors import KubeError

# A rollout that is still moving at its deadline gets this much longer, as often as it needs.
EXTENSION = timedelta(minutes=5)
_WATCHED_AGAIN = "watched-again"


def verify(lease: ActionLease) -> None:
    action = lease.action
    overdue = action.is_overdue
    outcome = _judge(action, overdue)
    try:
        with lease.saving():
            _record(action, outcome, overdue)
    except IntegrityError:
        # Another worker has just counted one of these machines for its action, so check again at once.
        lease.next_pass_in = 0


def watch_again(action: Action, by: str) -> None:
    """Gives an action that made its writes, and did not succeed, another deadline. Needs a transaction."""
    now = timezone.now()
    deadline = now + timedelta(seconds=settings.ACTION_DEADLINE)
    log_writer.update(action, finished_at=None, deadline=deadline, runner="", due=now)
    log_writer.note(action, _WATCHED_AGAIN, "Its campaign was resumed.", by)
    log_writer.move(action, ActionState.VERIFYING, "Watching for the result again. Nothing more is written.")


def _record(action: Action, outcome: ActionOutcome, overdue: bool) -> None:
    if outcome.state == "verifying":
        log_writer.remember(action, outcome.setbacks)
        log_writer.report(action, outcome.message)
        if overdue:
            log_writer.update(action, deadline=timezone.now() + EXTENSION)
        return
    Newcomer.objects.bulk_create(
        Newcomer(action=action, management=action.management, uid=uid) for uid in sorted(outcome.newcomers)
    )
    state, message = ActionState(outcome.state), outcome.message
    # What overtook it has hidden why it waited. `move` quotes a setback, but not every cause is one.
    if state == ActionState.DIVERGED and not action.setbacks and (progress := _last_progress(action)):
        message = f"{message} Before that: {progress}"
    if state != ActionState.SUCCEEDED and (later := superseded_by(action)):
        state, message = ActionState.CANCELLED, f"Superseded by {later.author}'s {later}. {message}"
    log_writer.move(action, state, message)


def _last_progress(action: Action) -> str:
    """The latest report from a check that could run."""
    reports = list(action.timeline.filter(code="progress").values_list("message", flat=True))
    # A full timeline takes no more reports, so the latest may be only on the action.
    reports += [action.outcome] if len(reports) >= log_writer.MAX_PROGRESS_ENTRIES else []
    unchecked = outcomes.unchecked("", overdue=False).message
    return next((each for each in reversed(reports) if not each.startswith(unchecked)), "")


def _judge(action: Action, overdue: bool) -> ActionOutcome:
    try:
        client = client_as(action.management, ())
        check = partial(
            outcomes.verify,
            client,
            profiles=profiles(),
            overdue=overdue,
            others=_on_its_pool(action),
            setbacks=action.setbacks,
        )
        outcome = check(action.plan)
        if outcome.state == "diverged" and (excused := _excusing_our_other_actions(action)) != action.plan:
            return check(excused)
        if outcome.state == "diverged" and action.timeline.filter(code=_WATCHED_AGAIN).exists():
            # A repair may have given the pool another template, with the same new values.
            arrival = look_for_commit(client, action.plan)
            return check(replace(action.plan, writes=arrival.writes)) if arrival.writes else outcome
    except KubeError as error:
        return outcomes.unchecked(error.message, overdue=overdue)
    return outcome


def _on_its_pool(action: Action) -> outcomes.OtherActions:
    if not action.plan.removes:
        return outcomes.OtherActions()
    replacing = sorted(
        (other for other in _others(action) if other.plan.pool == action.plan.pool and _replaces(other.plan)),
        key=lambda other: (other.at, other.pk),
    )
    earlier = [
        other for other in replacing if other.is_open and (other.at, other.pk) < (action.at, action.pk)
    ]
    # Read second, so that an action that finishes meanwhile is seen one way or the other.
    on_pool = Action.objects.all().on_pool(
        action.management, action.namespace, action.pool_kind, action.pool_name
    )
    counted = Newcomer.objects.filter(action__in=on_pool).values_list("uid", flat=True)
    return outcomes.OtherActions(
        earlier=[other.plan for other in earlier],
        counted=frozenset(counted),
        replaced=frozenset(member.uid for other in replacing for member in other.plan.removes),
    )


def _replaces(plan: Plan) -> bool:
    """Whether the action deletes machines without changing replicas."""
    return bool(plan.removes and plan.capacity and plan.capacity.desired_after == plan.capacity.desired)


def _others(action: Action) -> list[Action]:
    """Our actions in the same cluster that have written, or may have, while this one was open."""
    same_cluster = Action.objects.filter(
        management=action.management, namespace=action.namespace, cluster=action.cluster
    )
    wrote = same_cluster.filter(steps__status__in=[Step.Status.SENDING, Step.Status.DONE])
    overlapping = wrote.filter(Q(finished_at=None) | Q(finished_at__gte=action.at))
    return list(overlapping.exclude(pk=action.pk).distinct())


def _excusing_our_other_actions(action: Action) -> Plan:
    """A machine that another action replaced meanwhile does not count as deleted instead of ours."""
    plan = action.plan
    taken = {member.uid for other in _others(action) for member in other.plan.removes}
    members = (replace(each, may_go_anyway=True) if each.uid in taken else each for each in plan.members)
    return replace(plan, members=tuple(members))


def superseded_by(action: Action) -> Action | None:
    """A later action that wrote the same field."""
    if not action_for(action.plan.request).can_be_superseded:
        return None
    later = (other for other in _others(action) if other.at > action.at)
    return next((other for other in later if other.plan.fields & action.plan.fields), None)

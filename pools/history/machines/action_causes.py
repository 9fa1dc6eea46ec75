"""Finds the action, if any, that caused a machine's deletion."""

from datetime import timedelta
from typing import NamedTuple

from django.db.models import Q

from pools.actions.models import Action, ActionState, Step
from pools.history.machines.lives import FollowedMachine
from pools.history.models import GoneBecause
from topology.records import keys

# The clocks of the web server, the worker and the API server may differ by this much.
CLOCKS = timedelta(seconds=5)


class ActionCause(NamedTuple):
    action_id: str
    gone_because: str
    by: str


def action_behind(life: FollowedMachine) -> ActionCause | None:
    began = life.noticed_at if life.witnessed else life.leaving_at
    earliest, latest = began or life.gone_after, began or life.gone_at
    if not (earliest and latest):
        return None
    under_way = (
        Action.objects.all()
        .carried_out()
        .on_pool(life.location.management, *life.location.pool)
        .filter(
            Q(finished_at=None) | Q(finished_at__gte=earliest - CLOCKS), confirmed_at__lte=latest + CLOCKS
        )
    )
    for action in under_way.order_by("confirmed_at"):
        if reason := _reason(action, life):
            return ActionCause(str(action.pk), reason, action.by)
    return None


def _reason(action: Action, life: FollowedMachine) -> str:
    plan = action.plan
    aimed = action.kind == "machine" and life.name in action.names
    deletions = action.steps.filter(status=Step.Status.DONE, encoded_write__contains=life.uid)
    if life.uid and any(step.write.verb == "delete" and step.write.uid == life.uid for step in deletions):
        return GoneBecause.ACTION if aimed else GoneBecause.ROLLOUT
    # Otherwise the action only asked a controller, so it counts only if no evidence shows another cause.
    certain = any(each.uid == life.uid and not each.may_go_anyway for each in plan.removes)
    succeeded = certain and action.state == ActionState.SUCCEEDED
    named = any(each.uid == life.uid for each in (*plan.removes, *plan.may_remove))
    if life.gone_because == GoneBecause.UNKNOWN and succeeded:
        return GoneBecause.ACTION if aimed else GoneBecause.SCALE_DOWN
    if life.gone_because == GoneBecause.SCALE_DOWN and named:
        return GoneBecause.ACTION if aimed else GoneBecause.SCALE_DOWN
    return (
        GoneBecause.ACTION
        if life.gone_because == GoneBecause.REMEDIATION and aimed and _asked_for_remediation(action)
        else ""
    )


def _asked_for_remediation(action: Action) -> bool:
    writes = (step.write for step in action.steps.filter(status=Step.Status.DONE))
    return any(keys.REMEDIATE in change.steps for write in writes for change in write.changes)

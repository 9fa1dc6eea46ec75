"""Actions for scripts: plan, confirm, follow, and read the log."""

from typing import Any
from uuid import UUID

import msgspec
from django.http import HttpRequest
from ninja import Query, Router, Status
from ninja.errors import HttpError

from pools.access.principal import Principal, principal_of
from pools.actions import schemas
from pools.actions.execution.confirm import confirm
from pools.actions.execution.pool_rollout.controls import Verb, control_rollout
from pools.actions.log_queries import LogFilter, find_action, plan_for
from pools.actions.models import Action, ActionState, PoolRollout
from pools.actions.planning.plan import BadRequest, Write
from pools.actions.planning.request import parse_request
from pools.actions.previews import check_scope, propose
from pools.api.schemas import Items

router = Router(tags=["Actions"])


@router.post("/actions", response=schemas.ActionDetail)
def plan_action(request: HttpRequest, body: schemas.PlanRequest) -> dict[str, Any]:
    """Changes nothing. A blocked plan is still a 200, with `allowed` false."""
    principal, target = principal_of(request), body.target
    check_scope(principal, target.management, target.namespace)
    if (target.name is None) == (target.names is None):
        raise HttpError(422, "target: give either name or names.")
    names = [target.name] if target.name is not None else target.names or []
    try:
        asked = parse_request(
            body.action, target.management, target.namespace, target.kind, names, body.params
        )
        return _detail(principal, propose(principal, asked))
    except BadRequest as error:
        raise HttpError(422, str(error)) from None


@router.get("/actions", response=Items[schemas.ActionEntry])
def list_actions(request: HttpRequest, query: Query[schemas.LogQuery]) -> dict[str, Any]:
    """Newest first. Previews that nobody tried to confirm are left out unless `state` asks for them."""
    chosen = LogFilter(query.model_dump())
    if chosen.fault:
        raise HttpError(422, chosen.fault)
    actions = chosen.actions(principal_of(request))
    return {"items": [_entry(action) for action in actions[query.slice]], "count": actions.count()}


@router.get("/actions/{uuid:action_id}", response=schemas.ActionDetail)
def get_action(request: HttpRequest, action_id: UUID) -> dict[str, Any]:
    principal = principal_of(request)
    return _detail(principal, find_action(principal, action_id))


@router.post(
    "/actions/{uuid:action_id}/confirm", response={200: schemas.ActionDetail, 202: schemas.ActionDetail}
)
def confirm_action(
    request: HttpRequest, action_id: UUID, body: schemas.Confirmation
) -> Status[dict[str, Any]]:
    """200 once the writes are made; 202 if the worker has to finish or undo them; 409 if things changed."""
    principal = principal_of(request)
    action = find_action(principal, action_id)
    confirm(principal, action, body.reason, body.confirm, body.acknowledge)
    return Status(202 if action.state == ActionState.EXECUTING else 200, _detail(principal, action))


@router.post("/actions/{uuid:action_id}/{control}", response=schemas.ActionDetail)
def control_pool_rollout(
    request: HttpRequest, action_id: UUID, control: Verb, body: schemas.Control | None = None
) -> dict[str, Any]:
    """Pause, resume or cancel the worker's rollout of a MachinePool."""
    principal = principal_of(request)
    action = find_action(principal, action_id)
    control_rollout(principal, action, control, body.reason if body else "")
    return _detail(principal, action)


def _entry(action: Action) -> dict[str, Any]:
    copied = schemas.ActionEntry.model_fields.keys() - {"target", "url"}
    return {
        **{name: getattr(action, name) for name in copied},
        "target": {
            "management": action.management,
            "namespace": action.namespace,
            "kind": action.kind,
            "name": action.names[0] if len(action.names) == 1 else None,
            "names": action.names,
        },
        "url": action.get_absolute_url(),
    }


def _detail(principal: Principal, action: Action) -> dict[str, Any]:
    plan = plan_for(principal, action)
    rollout = PoolRollout.objects.filter(action=action).first()
    statuses = dict(action.steps.values_list("number", "status"))
    return {
        **_entry(action),
        **msgspec.to_builtins({"guards": plan.guards, "capacity": plan.capacity, "drain": plan.drain}),
        "allowed": plan.allowed,
        "notes": plan.notes,
        "writes": [_write(write, statuses.get(number)) for number, write in enumerate(plan.writes)],
        "removes": [member.name for member in plan.removes],
        "may_remove": [member.name for member in plan.may_remove],
        "confirm": plan.target_name,
        "destructive": plan.destructive,
        "expires_at": action.expires_at,
        "rollout": rollout
        and {
            "replaced": rollout.replaced,
            "total": len(rollout.outdated),
            "max_unavailable": rollout.max_unavailable,
        },
        "timeline": list(action.timeline.values("at", "code", "message", "by")),
    }


def _write(write: Write, status: str | None) -> dict[str, Any]:
    return {
        "verb": write.verb,
        "api_version": write.api_version,
        "kind": write.ref.kind,
        "namespace": write.ref.namespace,
        "name": write.ref.name,
        "uid": write.uid,
        "summary": write.summary,
        "changes": [
            {"path": each.path, "before": each.before, "after": each.after} for each in write.changes
        ],
        "body": write.body,
        "command": write.command,
        "status": status,
    }

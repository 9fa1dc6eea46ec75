"""Checks a request for an action, before anything is read."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from pools.access.roles import NAMESPACE_NAME, Role
from pools.actions.planning.action import ActionType
from pools.actions.planning.actions import ACTIONS, actions_on, target_of
from pools.actions.planning.plan import BadRequest, Param, Request
from topology.records.redact import redact_text

MAX_MACHINES = 50
MAX_COUNT = 10_000

_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_KIND = re.compile(r"[a-z][a-z0-9]{0,62}")
_NUMBER = r"(0|[1-9][0-9]{0,3})"
_VERSION = re.compile(rf"v?{_NUMBER}\.{_NUMBER}\.{_NUMBER}([-+][0-9A-Za-z.+-]{{1,40}})?")
_TEXT = re.compile(r"[A-Za-z0-9/][A-Za-z0-9._:/@+=-]{0,499}")


def parse_request(
    action: str, management: str, namespace: str, kind: str, names: Iterable[str], params: Mapping[str, Any]
) -> Request:
    """Parameters may come from JSON or, as text, from a form."""
    kind, names = kind.lower(), tuple(sorted(set(names)))
    if not _KIND.fullmatch(kind):
        raise BadRequest("The target's kind must be a Kubernetes kind, such as machinepool or machine.")
    found = _find(action, kind)
    if not NAMESPACE_NAME.fullmatch(namespace):
        raise BadRequest("The target's namespace is not a possible name of a namespace.")
    most = MAX_MACHINES if found.several else 1
    if not 1 <= len(names) <= most:
        raise BadRequest(f"{action} takes {f'from 1 to {most} machines' if found.several else 'one target'}.")
    if not all(map(_NAME.fullmatch, names)):
        raise BadRequest("The target's name is not a possible name of a Kubernetes object.")
    return Request(action, management, namespace, kind, names, _parse_params(found, params))


def action_for(request: Request) -> ActionType[Any]:
    return _find(request.action, request.kind)


def least_role(request: Request) -> Role:
    """The role needed to request a plan. The plan says which role is needed to confirm it."""
    return action_for(request).role


def _find(name: str, kind: str) -> ActionType[Any]:
    target = target_of(kind)
    available = actions_on(target)
    if name in available:
        return available[name]
    known = any(action.name == name for action in ACTIONS)
    problem = f"{name} is not an action on a {target}." if known else "There is no such action."
    raise BadRequest(f"{problem} On a {target}, choose from: {', '.join(available)}.")


def _parse_params(action: ActionType[Any], given: Mapping[str, Any]) -> dict[str, Any]:
    params = {param.name: param for param in action.params}
    if unknown := [name for name in given if name not in params]:
        takes = f"takes only: {', '.join(params)}" if params else "takes no parameters"
        raise BadRequest(f"{unknown[0][:40]!r} is not a parameter: {action.name} {takes}.")
    parsed = {}
    for name, param in params.items():
        value = given.get(name)
        value = value.strip() if isinstance(value, str) else value
        if value is not None and value != "":
            parsed[name] = _parse(param, value)
        elif param.required:
            raise BadRequest(f"{name} is required. {param.help}")
    return parsed


def _parse(param: Param, value: Any) -> int | str:
    if param.type == "count":
        if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}", value):
            value = int(value)
        if type(value) is not int or not param.least <= value <= MAX_COUNT:
            raise BadRequest(f"{param.name} must be a whole number from {param.least} to {MAX_COUNT:,}.")
        return value
    if param.type == "version":
        if not (isinstance(value, str) and _VERSION.fullmatch(value)):
            raise BadRequest(f"{param.name} must be a full Kubernetes version, such as v1.34.1.")
        return "v" + value.removeprefix("v")
    # The value goes into the log, which must hold no credential.
    if not (isinstance(value, str) and _TEXT.fullmatch(value) and redact_text(value) == value):
        raise BadRequest(
            f"{param.name} must be a name or an ID of up to 500 characters, with no credentials."
        )
    return value

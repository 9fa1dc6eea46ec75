"""Checks a request for an action, before anything is read."""

import dataclasses
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from pools.access.roles import NAMESPACE_NAME, Role
from pools.actions.planning.action import ActionType
from pools.actions.planning.actions import ACTIONS, actions_on, target_of
from pools.actions.planning.plan import BadRequest, Param, Request
from pools.actions.planning.writes import timestamp
from topology.records.redact import redact_text
from topology.records.variables import MAX_VALUE, as_text, listed, may_show
from topology.text import as_pasted

MAX_MACHINES = 50
MAX_COUNT = 10_000
_MAX_NOTE = 200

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
    """The lowest role that can use the action in some form. The plan says which role this use needs."""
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
    given = _with_variables_gathered(given)
    if unknown := [name for name in given if name not in params]:
        takes = f"takes only: {', '.join(params)}" if params else "takes no parameters"
        raise BadRequest(f"{unknown[0][:40]!r} is not a parameter: {action.name} {takes}.")
    parsed = {}
    for name, param in params.items():
        value = given.get(name)
        value = value.strip() if isinstance(value, str) else value
        if value in (None, "", {}):
            if param.required:
                raise BadRequest(f"{name} is required. {param.help}")
        elif param.type == "values":
            others = tuple(each for each in action.params if each is not param)
            parsed[name] = _parse_params(dataclasses.replace(action, params=others), _as_object(param, value))
        else:
            parsed[name] = _parse(param, value)
    if action.needs_a_param and not any(params[name].type != "values" for name in parsed):
        raise BadRequest("Give at least one new value.")
    return parsed


def _with_variables_gathered(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """A form has a field `variables.NAME` for each variable, and leaves blank those that stay."""
    fields = {key: value for key, value in given.items() if key.startswith("variables.")}
    filled = {
        key.partition(".")[2]: as_pasted(as_text(value))
        for key, value in fields.items()
        if str(value).strip()
    }
    rest = {key: value for key, value in given.items() if key not in fields}
    return rest | {"variables": filled} if filled else rest


def as_form(params: Mapping[str, Any]) -> dict[str, Any]:
    """Parsed parameters, as the fields of a form that gives the same again."""
    variables = params.get("variables", {})
    if None not in variables.values() and "" not in variables.values():
        params = {key: value for key, value in params.items() if key != "variables"}
        params |= {f"variables.{name}": value for name, value in variables.items()}
    return {key: as_text(value) for key, value in params.items()}


def _parse_value(param: Param, value: Any) -> str:
    text = as_pasted(str(value)).rstrip(",") if type(value) in (str, int) else ""
    if not (0 < len(text) <= 500 and text.isprintable() and redact_text(text) == text):
        raise BadRequest(
            f"{param.name} must be a name or an ID of up to 500 characters, with no credentials."
        )
    return text


def _as_object(param: Param, value: Any) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        value = json.loads(value) if isinstance(value, str) else value
    if not isinstance(value, dict):
        raise BadRequest(f"{param.name} must be an object. {param.help}")
    return value


def _parse_variables(param: Param, value: Any) -> dict[str, Any]:
    """The values go into the log, so one that may be a secret is refused before anything is stored."""
    variables = _as_object(param, value)
    for name, each in variables.items():
        if name not in listed():
            known = f"Those that may are: {', '.join(listed())}." if listed() else "None may."
            setting = "The setting CAPI_DASHBOARD_CLUSTER_VARIABLES lists them."
            raise BadRequest(f"{name[:60]!r} is not a variable that may be changed. {known} {setting}")
        if each is not None and not may_show(each):
            raise BadRequest(
                f"The value of {name} must have up to {MAX_VALUE:,} characters, and no credentials."
            )
    return {name: each.strip() if isinstance(each, str) else each for name, each in sorted(variables.items())}


def _parse_note(param: Param, value: Any) -> str:
    note = " ".join(value.split()) if isinstance(value, str) else ""
    if not (0 < len(note) <= _MAX_NOTE and note.isprintable() and redact_text(note) == note):
        raise BadRequest(f"{param.name} must be text of up to {_MAX_NOTE} characters, with no credentials.")
    return note


def _parse_date(param: Param, value: Any) -> str:
    """A day stands for its end in UTC."""
    try:
        if "T" in str(value).upper() or " " in str(value):
            end = datetime.fromisoformat(value)
        else:
            end = datetime.combine(date.fromisoformat(value) + timedelta(days=1), time(), UTC)
        if end.tzinfo and 1970 <= end.year < 9000:
            return timestamp(end.astimezone(UTC))
    except (TypeError, ValueError, OverflowError):
        pass
    examples = "such as 2027-01-31, or a time with its zone, such as 2027-01-31T18:00Z"
    raise BadRequest(f"{param.name} must be a day, {examples}.")


def _parse_time(param: Param, value: Any) -> str:
    try:
        moment = datetime.fromisoformat(value.upper().replace(" UTC", "Z"))
        if moment.tzinfo and 1970 <= moment.year < 9000:
            return timestamp(moment.astimezone(UTC))
    except (AttributeError, ValueError):
        pass
    raise BadRequest(f"{param.name} must be a time with its zone, such as 2027-01-31T18:00Z.")


def _parse_amount(param: Param, value: Any) -> int | str:
    found = re.fullmatch(r"([0-9]{1,5})\s*(%?)", str(value)) if type(value) in (int, str) else None
    if not found or int(found[1]) > (100 if found[2] else MAX_COUNT):
        raise BadRequest(
            f"{param.name} must be a whole number up to {MAX_COUNT:,}, or a percentage up to 100%."
        )
    return f"{int(found[1])}%" if found[2] else int(found[1])


def _parse_choice(param: Param, value: Any) -> str:
    if choice := next((each for each in param.choices if each.lower() == str(value).lower()), None):
        return choice
    raise BadRequest(f"{param.name} must be one of: {', '.join(param.choices)}.")


_PARSERS: dict[str, Callable[[Param, Any], Any]] = {
    "value": _parse_value,
    "variables": _parse_variables,
    "note": _parse_note,
    "date": _parse_date,
    "time": _parse_time,
    "amount": _parse_amount,
    "choice": _parse_choice,
}


def _parse(param: Param, value: Any) -> Any:
    if parser := _PARSERS.get(param.type):
        return parser(param, value)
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

"""Builds the exact patch or deletion for a change, and the kubectl command that does the same."""

import copy
import json
import re
import shlex
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from pools.actions.planning.plan import Change, Write
from topology.kube.client import FIELD_MANAGER
from topology.records import BaseRecord, fields, keys
from topology.records.fields import Path
from topology.records.raw import Raw, get
from topology.records.redact import redact_text

Patch = dict[str, Any] | list[dict[str, Any]]

_COMMAND = re.compile(r"^kubectl(?= --namespace )", re.MULTILINE)
# Flux drops what was written under kubectl's own names. Nor must a pasted command pass for a write of ours.
BY_HAND = f"--field-manager={FIELD_MANAGER}-kubectl"
_UID = ("metadata", "uid")
ACTION_ID = fields.annotation(keys.ACTION)


def timestamp(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def patch(
    record: BaseRecord,
    raw: Raw,
    values: Mapping[Path, Any],
    *,
    action_id: str,
    summary: str,
    reversible: bool = False,
) -> Write:
    """A value of None removes the field."""
    identity: dict[Path, Any] = {_UID: record.uid}
    ours = {("metadata", "resourceVersion"): record.meta.resource_version, ACTION_ID: action_id}
    # A merge patch would replace a whole list, and with it the other entries of a topology.
    in_list = any(fields.in_schema(path) != path for path in values)
    build = _json_patch if in_list else _merge_patch
    # The resource version would be outdated by the time a command is pasted, so it carries only the UID.
    by_hand = json.dumps(build(raw, {**identity, **values}), separators=(",", ":"))
    return Write(
        verb="patch",
        ref=record.ref,
        api_version=record.meta.api_version,
        uid=record.uid,
        resource_version=record.meta.resource_version,
        summary=summary,
        changes=changes_to(raw, values),
        body=build(raw, {**identity, **ours, **values}),
        command=kubectl(
            "patch", record, BY_HAND, f"--type={'json' if in_list else 'merge'}", "--patch", by_hand
        ),
        reversible=reversible,
    )


def changes_to(raw: Raw, values: Mapping[Path, Any]) -> tuple[Change, ...]:
    return tuple(Change(path, _safe(fields.value_at(raw, path)), value) for path, value in values.items())


def delete(machine: BaseRecord) -> Write:
    return Write(
        verb="delete",
        ref=machine.ref,
        api_version=machine.meta.api_version,
        uid=machine.uid,
        resource_version=machine.meta.resource_version,
        summary=f"Delete {machine.kind} {machine.name}",
        command=kubectl("delete", machine, "--wait=false"),
    )


def at_any_version(write: Write) -> Write:
    """The same write, bound to its object by UID alone."""
    body = copy.deepcopy(write.body)
    if isinstance(body, dict):
        body["metadata"].pop("resourceVersion", None)
    elif body:
        body = [operation for operation in body if operation["path"] != "/metadata/resourceVersion"]
    return replace(write, body=body, resource_version="")


def kubectl(verb: str, record: BaseRecord, *arguments: str) -> str:
    group, _, version = record.meta.api_version.partition("/")
    resource = f"{record.kind.lower()}.{version}.{group}"
    return shlex.join(["kubectl", "--namespace", record.namespace, verb, resource, record.name, *arguments])


def in_context(commands: str, context: str) -> str:
    """Adds the context to each `kubectl` command, which would otherwise run against the current context."""
    return _COMMAND.sub(lambda _: shlex.join(["kubectl", f"--context={context}"]), commands)


def _safe(value: Any) -> Any:
    return redact_text(value[:500]) if isinstance(value, str) else value


def _merge_patch(_: Raw, values: Mapping[Path, Any]) -> Patch:
    body: dict[str, Any] = {}
    for (*parents, last), value in values.items():
        section = body
        for step in parents:
            section = section.setdefault(step, {})
        section[last] = value
    return body


def _json_patch(raw: Raw, values: Mapping[Path, Any]) -> Patch:
    return edited(raw, values)[1]


def edited(raw: Raw, values: Mapping[Path, Any]) -> tuple[Raw, list[dict[str, Any]]]:
    """A copy of the object with these values, and the JSON Patch that does the same."""
    operations: list[dict[str, Any]] = []
    patched = copy.deepcopy(raw)
    for path, value in values.items():
        if value is None:
            if fields.value_at(patched, path) is None:
                continue
            path = _with_emptied_parents(patched, path)
        section, key, pointer = _walk(patched, path, operations)
        if value is None:
            del section[key]
            operations.append({"op": "remove", "path": pointer})
            continue
        section[key] = copy.deepcopy(value)
        operation = "test" if path == _UID else "replace" if isinstance(key, int) else "add"
        operations.append({"op": operation, "path": pointer, "value": value})
    return patched, operations


def _with_emptied_parents(raw: Raw, path: Path) -> Path:
    """Newer schemas refuse an empty list or section, so one that would be left empty goes too."""
    while len(path) > 2 and len(fields.value_at(raw, path[:-1])) == 1:
        path = path[:-1]
    return path


def _walk(raw: Raw, path: Path, operations: list[dict[str, Any]]) -> tuple[Any, str | int, str]:
    """Returns what holds the last step, its key there and its pointer. Adds what is missing on the way."""
    section: Any = raw
    pointer = ""
    for step, following in zip(path, [*path[1:], None], strict=True):
        key: str | int = step
        if (name := fields.item_name(step)) is not None:
            key = _item(section, name, pointer, operations)
        pointer += _escaped(str(key))
        if following is None:
            break
        if isinstance(key, str) and section.get(key) is None:
            empty = list if fields.item_name(following) is not None else dict
            section[key] = empty()
            operations.append({"op": "add", "path": pointer, "value": empty()})
        section = section[key]
    return section, key, pointer


def _item(listed: list[Any], name: str, pointer: str, operations: list[dict[str, Any]]) -> int:
    index = fields.position(listed, name)
    if index is None:
        listed.append({"name": name})
        operations.append({"op": "add", "path": f"{pointer}/-", "value": {"name": name}})
        index = len(listed) - 1
    test = {"op": "test", "path": f"{pointer}/{index}/name", "value": name}
    if get(listed[index], "name") == name and test not in operations:
        operations.append(test)
    return index


def _escaped(step: str) -> str:
    return "/" + step.replace("~", "~0").replace("/", "~1")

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
from topology.records import BaseRecord, fields, keys
from topology.records.fields import Path
from topology.records.raw import Raw
from topology.records.redact import redact_text

Patch = dict[str, Any] | list[dict[str, Any]]

_COMMAND = re.compile(r"^kubectl(?= --namespace )", re.MULTILINE)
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
    identity: dict[Path, Any] = {("metadata", "uid"): record.uid}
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
        changes=tuple(
            Change(path, _safe(fields.value_at(raw, path)), value) for path, value in values.items()
        ),
        body=build(raw, {**identity, **ours, **values}),
        command=kubectl("patch", record, f"--type={'json' if in_list else 'merge'}", "--patch", by_hand),
        reversible=reversible,
    )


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
        del body["metadata"]["resourceVersion"]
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
    operations: list[dict[str, Any]] = []
    patched = copy.deepcopy(raw)
    for (*parents, last), value in values.items():
        section: Any = patched
        pointer = ""
        for step in parents:
            if (name := fields.item_name(step)) is not None:
                index = fields.position(section, name)
                section, pointer = section[index], f"{pointer}/{index}"
                test = {"op": "test", "path": f"{pointer}/name", "value": name}
                operations += [] if test in operations else [test]
                continue
            pointer += _escaped(step)
            if section.get(step) is None:
                section[step] = {}
                operations.append({"op": "add", "path": pointer, "value": {}})
            section = section[step]
        operation = "test" if (*parents, last) == ("metadata", "uid") else "add"
        operations.append({"op": operation, "path": pointer + _escaped(last), "value": value})
    return operations


def _escaped(step: str) -> str:
    return "/" + step.replace("~", "~0").replace("/", "~1")

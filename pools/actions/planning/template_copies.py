"""Machine templates are immutable, so a change makes a copy.

A template can hold secrets. So the write says only what to copy and what to change, and the copy is made
from a fresh read as the write is sent.
"""

import hashlib
import json
import shlex
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from pools.actions.planning import writes
from pools.actions.planning.plan import Original, Write
from topology.records import Cluster, InfraTemplate, Pool, Ref, keys
from topology.records.fields import Path
from topology.records.managers import belongs_to_a_tool
from topology.records.raw import Raw, get, text_map

COPY_OF = keys.OUR_PREFIX + "copy-of"


def ref_of_copy(pool: Pool, template: InfraTemplate, values: Mapping[Path, Any]) -> Ref:
    """The same change always gives the same name, so a second attempt finds the first one's copy."""
    change = [pool.kind, pool.name, template.uid, template.meta.generation, sorted(values.items())]
    digest = hashlib.sha256(msgspec.json.encode(change)).hexdigest()[:8]
    return replace(template.ref, name=f"{pool.name[:54].rstrip('.-')}-{digest}")


def is_copy(found: Raw, original: Raw, values: Mapping[Path, Any]) -> bool:
    """A webhook may have added defaults to ours, so one that nobody has edited since counts too."""
    ours = text_map(found, "metadata.annotations").get(COPY_OF) == get(original, "metadata.name")
    unedited = ours and get(found, "metadata.generation") == 1
    return bool(unedited or found.get("spec") == writes.edited(original, values)[0]["spec"])


def create_copy(
    template: InfraTemplate,
    raw: Raw,
    ref: Ref,
    values: Mapping[Path, Any],
    *,
    owner: Cluster | None,
    action_id: str,
) -> Write:
    metadata: dict[str, Any] = {"name": ref.name, "namespace": ref.namespace}
    if owner:
        # Cluster API adds this only to a template that is in use. It lets an unused copy go with its Cluster.
        reference = {"apiVersion": owner.meta.api_version, "kind": owner.kind, "name": owner.name}
        metadata["ownerReferences"] = [reference | {"uid": owner.uid}]
    return Write(
        verb="create",
        ref=ref,
        api_version=template.meta.api_version,
        uid="",
        resource_version="",
        summary=f"Create {ref.kind} {ref.name}, as a copy of {template.name}",
        changes=writes.changes_to(raw, values),
        body={"metadata": metadata | {"annotations": {keys.ACTION: action_id, COPY_OF: template.name}}},
        command=_command(template, raw, metadata, values),
        original=Original(template.name, template.uid, template.meta.generation),
    )


def manifest_of(write: Write, original: Raw) -> Raw:
    assert isinstance(write.body, dict)
    metadata = dict(write.body["metadata"])
    for section in ("labels", "annotations"):
        given = text_map(original, f"metadata.{section}")
        kept = {key: value for key, value in given.items() if not _stays_behind(key, original)}
        metadata[section] = kept | metadata.get(section, {})
    spec = writes.edited(original, {change.steps: change.after for change in write.changes})[0]["spec"]
    return {
        "apiVersion": original["apiVersion"],
        "kind": original["kind"],
        "metadata": metadata,
        "spec": spec,
    }


def _stays_behind(key: str, original: Raw) -> bool:
    """A tool that took the copy for one of its own objects would prune it."""
    return key.startswith(keys.OUR_PREFIX) or belongs_to_a_tool(key, original)


def _command(template: InfraTemplate, raw: Raw, metadata: Raw, values: Mapping[Path, Any]) -> str:
    edits: dict[Path, Any] = {("metadata", "resourceVersion"): None, ("metadata", "ownerReferences"): None}
    edits |= {("metadata", key): value for key, value in metadata.items() if key != "namespace"}
    for section in ("labels", "annotations"):
        dropped = (key for key in text_map(raw, f"metadata.{section}") if _stays_behind(key, raw))
        edits |= {("metadata", section, key): None for key in dropped}
    patch = json.dumps(writes.edited(raw, {**edits, **values})[1], separators=(",", ":"))
    kubectl = ["kubectl", "--namespace", template.namespace]
    change = [*kubectl, "patch", "--local", "--filename=-", "--output=json", "--type=json", "--patch", patch]
    create = [*kubectl, "create", writes.BY_HAND, "--filename=-"]
    return " |\n".join([writes.kubectl("get", template, "--output=json"), *map(shlex.join, (change, create))])

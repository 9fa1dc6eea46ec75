"""Turns a plan's writes into edits of manifests, and shows those as YAML."""

from collections.abc import Iterable
from typing import Any

import yaml

from pools.actions.planning.plan import Change, ManifestEdit, Write
from pools.actions.planning.situation import Situation
from topology.records import fields, keys


def changes_for_git(write: Write) -> tuple[Change, ...]:
    """Marks and our own notes have no place in Git."""
    if write.ref.kind == "Machine":
        return ()
    return tuple(each for each in write.changes if not each.steps[-1].startswith(keys.OUR_PREFIX))


def manifest_edits(writes: Iterable[Write], situation: Situation) -> tuple[ManifestEdit, ...]:
    edits = []
    for write in writes:
        if changes := changes_for_git(write):
            edits.append(
                ManifestEdit(
                    api_version=write.api_version,
                    kind=write.ref.kind,
                    namespace=write.ref.namespace,
                    name=write.ref.name,
                    changes=changes,
                    copy_of=write.original.name if write.original else "",
                )
            )
    return tuple(edits)


def as_fragments(edits: Iterable[ManifestEdit]) -> str:
    """For someone who edits the manifests by hand."""
    documents = []
    for edit in edits:
        document: dict[str, Any] = {
            "apiVersion": edit.api_version,
            "kind": edit.kind,
            "metadata": {"name": edit.name, "namespace": edit.namespace},
        }
        for change in edit.changes:
            _place(document, change.steps, change.after)
        copy = f"# Copy {edit.copy_of} under this name, and set:\n" if edit.copy_of else ""
        documents.append(copy + yaml.safe_dump(document, sort_keys=False))
    return "---\n".join(documents)


def _place(section: dict[str, Any], steps: fields.Path, value: Any) -> None:
    step, *rest = steps
    if not rest:
        section[step] = value
    elif (name := fields.item_name(rest[0])) is None:
        _place(section.setdefault(step, {}), tuple(rest), value)
    elif rest[1:]:
        _place(_item(section.setdefault(step, []), name), tuple(rest[1:]), value)
    elif value is None:
        _item(section.setdefault(step, []), name)["$patch"] = "delete"
    else:
        section[step] = [value]


def _item(listed: list[dict[str, Any]], name: str) -> dict[str, Any]:
    """A name that is a number stands for a place in a list of one."""
    named = {} if name.isdecimal() else {"name": name}
    if not any(named.items() <= each.items() for each in listed):
        listed.append(named)
    return next(each for each in listed if named.items() <= each.items())

"""Turns a plan's writes into edits of manifests, and shows those as YAML."""

from collections.abc import Iterable, Iterator
from typing import Any

import yaml
from msgspec.structs import replace

from pools.actions.planning.plan import Change, ManifestEdit, Write
from pools.actions.planning.situation import Situation
from topology.records import fields, keys
from topology.records.api_versions import paths_of
from topology.records.manifests import Manifest, manifest_behind

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class Untranslatable(Exception):
    """The API version that Git holds has no known place for a value."""


def changes_for_git(write: Write) -> tuple[Change, ...]:
    """Marks and our own notes have no place in Git."""
    if write.ref.kind == "Machine":
        return ()
    return tuple(
        each for each in write.changes if not each.path.startswith(f"metadata.annotations.{keys.OUR_PREFIX}")
    )


def manifest_edits(writes: Iterable[Write], situation: Situation) -> tuple[ManifestEdit, ...]:
    """Each is in the API version that Git holds. Raises Untranslatable."""
    return tuple(_edit(write, situation) for write in writes if changes_for_git(write))


def _edit(write: Write, situation: Situation) -> ManifestEdit:
    # A new template is a copy of the original's manifest.
    raw = situation.raw.get(replace(write.ref, name=write.original.name) if write.original else write.ref, {})
    manifest = manifest_behind(raw)
    # A field that is taken out of a manifest stays while any other manager has it.
    changes = [
        replace(each, after=False) if (each.steps, each.after) == (fields.PAUSED, None) else each
        for each in changes_for_git(write)
    ]
    if manifest:
        changes = [*_strategy_type(changes, manifest, raw), *(_as_held(each, manifest) for each in changes)]
    if manifest and manifest.api_version != write.api_version:
        changes = [_moved(leaf, write, manifest, situation) for each in changes for leaf in _leaves(each)]
    return ManifestEdit(
        api_version=manifest.api_version if manifest else write.api_version,
        kind=write.ref.kind,
        namespace=write.ref.namespace,
        name=write.ref.name,
        changes=tuple(changes),
        copy_of=write.original.name if write.original else "",
    )


def _as_held(change: Change, manifest: Manifest) -> Change:
    """The object's value may be only a default. Replicas that an edit took from the tool are still in Git."""
    is_absent = manifest.has(change.steps) is False and change.steps[-1] != "replicas"
    return replace(change, before=None) if is_absent else change


def _strategy_type(changes: list[Change], manifest: Manifest, raw: Any) -> Iterator[Change]:
    """Schemas require it beside a surge, and the object may have it only from a webhook's default."""
    paths = [each.steps for each in changes]
    for path in dict.fromkeys((*each[:-2], "type") for each in paths if each[-2:-1] == ("rollingUpdate",)):
        if path not in paths and manifest.has(path) is False and (value := fields.value_at(raw, path)):
            yield Change(path, None, value)


def _is_same_everywhere(change: Change) -> bool:
    return change.steps[0] == "metadata" or {"topology", "variables"} <= set(change.steps)


def _leaves(change: Change) -> Iterator[Change]:
    """The fields of one section can lie far apart in another version."""
    if _is_same_everywhere(change) or not (change.after and isinstance(change.after, dict)):
        yield change
        return
    before = change.before if isinstance(change.before, dict) else {}
    for key in change.after | before:
        yield from _leaves(Change((*change.steps, key), before.get(key), change.after.get(key)))


def _moved(change: Change, write: Write, manifest: Manifest, situation: Situation) -> Change:
    if _is_same_everywhere(change):
        return change
    value = change.before if change.after is None else change.after
    # The schema is not asked about what is inside a list's items.
    if not (isinstance(value, list) and any(isinstance(each, dict | list) for each in value)):
        # A version can have a deprecated field beside the new one, so the one in use comes first.
        for path in sorted(paths_of(change.steps), key=lambda each: not manifest.has_exactly(each)):
            if situation.field_type(write.ref, manifest.api_version, path) in (
                "",
                _TYPES.get(type(value), ""),
            ):
                return replace(change, steps=path)
    name = write.original.name if write.original else write.ref.name
    raise Untranslatable(
        f"Git holds {write.ref.kind} {name} as {manifest.api_version}, "
        f"in which the dashboard knows of no field for {change.path}."
    )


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
            _place(document, change)
        notes = dict.fromkeys(note for change in edit.changes for note in _notes_on_places(change.steps))
        copy = f"# Copy {edit.copy_of} under this name, and set:\n" if edit.copy_of else ""
        documents.append(copy + "".join(notes) + yaml.safe_dump(document, sort_keys=False))
    return "---\n".join(documents)


def _place_in_list(steps: fields.Path, index: int) -> int | None:
    """Every list in a topology has names, and a name may be a number."""
    name = fields.item_name(steps[index]) or ""
    return int(name) if name.isdecimal() and steps[:2] != ("spec", "topology") else None


def _notes_on_places(steps: fields.Path) -> Iterator[str]:
    for index in range(len(steps)):
        if (place := _place_in_list(steps, index)) is not None:
            yield f"# This changes item {place + 1} of {steps[index - 1]}. Keep its other items.\n"


def _place(document: dict[str, Any], change: Change) -> None:
    section: Any = document
    steps = change.steps
    for index, step in enumerate(steps):
        key = step if fields.item_name(step) is None else _item(section, steps, index)
        if steps[index + 1 :]:
            if isinstance(key, str):
                section.setdefault(key, {} if fields.item_name(steps[index + 1]) is None else [])
            section = section[key]
        elif isinstance(key, int) and change.after is None:
            section[key]["$patch"] = "delete"
        else:
            section[key] = change.after


def _item(listed: list[Any], steps: fields.Path, index: int) -> int:
    """Adds the item if it is missing. Empty items stand for those that come before one without a name."""
    if (place := _place_in_list(steps, index)) is not None:
        listed.extend({} for _ in range(place + 1 - len(listed)))
        return place
    name = fields.item_name(steps[index])
    if name not in (names := [each.get("name") for each in listed]):
        listed.append({"name": name})
    return [*names, name].index(name)

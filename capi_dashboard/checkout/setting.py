"""Gives an object's field a new value, at the place that decides it."""

import json
from pathlib import Path
from typing import Any

from capi_dashboard.checkout.changes import FieldChange, ObjectEdit
from capi_dashboard.checkout.editing import ABSENT, data_at, differences, with_value
from capi_dashboard.checkout.finding import VARIABLE, require, require_certain
from capi_dashboard.checkout.refusals import Cause, Refusal
from capi_dashboard.checkout.resources import Resource
from capi_dashboard.checkout.syntax import Steps, same
from capi_dashboard.checkout.values import MISSING, Place
from capi_dashboard.checkout.workspace import Workspace
from topology.records import fields

# A removal uncovers the value of the layer below, which is then removed too.
_MOST_LAYERS = 10


def wanted_data(workspace: Workspace, resource: Resource, edit: ObjectEdit) -> Any:
    """The whole object as it should be built. Refuses unless each field has its value before or after."""
    data = resource.value.data
    for change in edit.changes:
        require_certain(resource, change.steps)
        written = fields.value_at(data, change.steps)
        names = _final_names(workspace, resource, change.steps)
        value = names.get(written, written) if isinstance(written, str) else written
        if change.steps[:2] == ("metadata", "annotations") and type(value) is int:
            value = str(value)  # Kustomize quotes it.
        if value is None:
            _require_place(resource, edit, change)
        if same(value, change.after):
            continue
        _require_before(resource, change, value)
        after = next((first for first, final in names.items() if final == change.after), change.after)
        data = _without(data, change.steps) if after is None else _with(data, change.steps, after)
    return data


def make_equal(workspace: Workspace, edit: ObjectEdit, wanted: Any) -> None:
    """Edits until the object is built as `wanted`, and proves that no other object changed."""
    resource = require(workspace.build(edit.kind), workspace.root, edit, edit.name)
    kind = "" if resource.has_wide_patch else edit.kind
    before = _others(workspace, kind, resource)
    edited = []
    for _ in range(_MOST_LAYERS * (1 + len(list(_differences(resource, wanted))))):
        if not (difference := next(iter(_differences(resource, wanted)), None)):
            break
        edited.append(_edit_place(workspace, resource, *difference))
        resource = require(workspace.build(edit.kind), workspace.root, edit, edit.name)
        if difference[1] is not ABSENT and difference in _differences(resource, wanted):
            break
    if _differences(resource, wanted):
        message = f"An edit does not give {edit.kind} {edit.name} just this change, because of a patch."
        raise Refusal(Cause.UNSUPPORTED, message, *edited)
    after = _others(workspace, kind, resource)
    for old, new in zip(before, after, strict=False):
        if len(before) != len(after) or not (old.value is new.value or same(old.value.data, new.value.data)):
            message = f"The edit would change {old.kind} {old.name} too. Give {edit.name} a patch of its own."
            raise Refusal(Cause.SHARED, message, *edited)


def _others(workspace: Workspace, kind: str, resource: Resource) -> list[Resource]:
    identity = resource.manifest, resource.folders
    return [each for each in workspace.build(kind).resources if (each.manifest, each.folders) != identity]


def _differences(resource: Resource, wanted: Any) -> list[tuple[Steps, Any]]:
    return list(_item_differences(resource.value.data, wanted, ()))


def _item_differences(old: Any, new: Any, steps: Steps) -> list[tuple[Steps, Any]]:
    """An item that goes from the middle of a list is one edit, and takes only its own comments."""
    if isinstance(old, list) and isinstance(new, list) and len(old) > len(new) > 0:
        index = next((at for at, each in enumerate(new) if _name(old[at]) != _name(each)), len(new))
        return [((*steps, index), ABSENT)]
    found = []
    if old and new and type(old) is type(new) and isinstance(old, dict | list):
        for key in new | old if isinstance(old, dict) else range(len(new)):
            found += _item_differences(data_at(old, (key,)), data_at(new, (key,)), (*steps, key))
        return found
    if isinstance(old, dict) and old and new == {}:
        return [((*steps, key), ABSENT) for key in old]
    return list(differences(old, new, steps))


def _name(item: Any) -> Any:
    return item.get("name", item) if isinstance(item, dict) else item


def _edit_place(workspace: Workspace, resource: Resource, steps: Steps, value: Any) -> Path:
    present = resource.value.at(*steps)
    if present is MISSING:
        places = [each.below(steps[-1]) for each in resource.value.at(*steps[:-1]).places]
        if isinstance(steps[-1], int):
            places = [_after_last_item(workspace, each) for each in places]
        # A patch can add a field as well as the manifest can.
        places.sort(key=lambda each: bool(workspace.other_users(each.file, resource)))
    else:
        places = list(reversed(present.places))
    if not places:
        message = f"A kustomization sets {'.'.join(map(str, steps))} on all of its objects."
        raise Refusal(Cause.SHARED, message, resource.manifest.file)
    place = places[0]
    workspace.require_own(place.file, resource)
    if value is ABSENT and len(place.steps) == 2 and place.steps[1] == "value":
        place = place._replace(steps=place.steps[:1])  # The whole operation of a JSON patch goes.
        if len(workspace.data_at(place._replace(steps=()))) == 1:
            raise Refusal(Cause.UNSUPPORTED, "A patch sets only this field. Remove the patch.", place.file)
    workspace.put(place, value)
    return place.file


def _after_last_item(workspace: Workspace, place: Place) -> Place:
    """A patch may have added items to the list, or removed some."""
    listed = place._replace(steps=place.steps[:-1])
    return listed.below(len(workspace.data_at(listed)))


def _final_names(workspace: Workspace, resource: Resource, steps: fields.Path) -> dict[str, str]:
    """If Kustomize renames this field along with what it names: what each such name becomes."""
    references = workspace.build(resource.kind).references if steps[-1] == "name" else []
    kinds = {each.referent for each in references if each.kind in ("", resource.kind) and each.steps == steps}
    referents = [
        each
        for kind in sorted(kinds)
        for each in workspace.build(kind).resources
        if each.namespace == resource.namespace and each.earlier
        if all(
            one[:2] == other[:2]
            for one, other in zip(each.affixes[::-1], resource.affixes[::-1], strict=False)
        )
    ]
    return {name: each.name for each in referents for _, name in each.earlier}


def _require_place(resource: Resource, edit: ObjectEdit, change: FieldChange) -> None:
    """For a field that the manifest leaves out."""
    steps, file = change.steps, resource.manifest.file
    is_variable = "variables" in steps
    held_as = resource.value.text("apiVersion")
    same_in_all = is_variable or "annotations" in steps or steps[-1] in ("replicas", "paused")
    if held_as != edit.api_version and not same_in_all:
        message = f"The manifest is {held_as} and has no {_dotted(steps)}, which is of {edit.api_version}."
        raise Refusal(Cause.API_VERSION, message, file)
    # A variable is the only item that is whole with just its name and this field.
    items = [at + 1 for at, step in enumerate(steps[: -2 if is_variable else -1]) if step.startswith("[")]
    has_siblings = None not in (change.before, change.after) and not same_in_all
    for size in [*items, *[len(steps) - 1] * has_siblings]:
        if fields.value_at(resource.value.data, steps[:size]) is None:
            message = f"The manifest of {resource.kind} {resource.name} has no {_dotted(steps[:size])}."
            raise Refusal(Cause.OTHER_VALUE, message, file)


def _require_before(resource: Resource, change: FieldChange, value: Any) -> None:
    if value is not None and _is_part_of(value, change.before):
        return
    steps, path = _indexed(resource.value.data, change.steps), _dotted(change.steps)
    for size in range(len(steps), 0, -1):
        written = resource.value.at(*steps[:size])
        if written is not MISSING:
            break
    file = written.places[-1].file if written.places else resource.manifest.file
    if (value is not None or isinstance(written.content, str)) and VARIABLE.search(_strings(written.data)):
        raise Refusal(Cause.SUBSTITUTION, f"{path} is set by substitution. Change the variable.", file)
    if value is None and size < len(steps):
        expected = list if isinstance(steps[size], int) else dict
        if not isinstance(written.content, expected | None):
            message = (
                f"{_dotted(change.steps[:size])} is {_shown(written.data)} here, which cannot hold {path}."
            )
            raise Refusal(Cause.OTHER_VALUE, message, file)
    # The cluster does not show which fields of a list's item are defaults, so `before` may be one.
    is_in_item = change.steps[-1] != "replicas" and any(isinstance(each, int) for each in steps)
    if value is not None or not (change.before is None or is_in_item):
        found, before, after = (_shown(each) for each in (value, change.before, change.after))
        message = f"{path} is {found} here, and the change is from {before} to {after}."
        raise Refusal(Cause.OTHER_VALUE, message, file)


def _is_part_of(written: Any, live: Any) -> bool:
    """The API server fills in defaults."""
    if isinstance(written, dict) and isinstance(live, dict):
        return all(_is_part_of(each, live.get(key)) for key, each in written.items())
    if isinstance(written, list) and isinstance(live, list):
        return len(written) == len(live) and all(map(_is_part_of, written, live))
    return same(written, live)


def _indexed(data: Any, path: fields.Path) -> Steps:
    """With an index for each item's name. A missing item comes after the last."""
    steps: list[str | int] = []
    for step in path:
        if (name := fields.item_name(step)) is None:
            steps.append(step)
        else:
            listed = data_at(data, tuple(steps))
            index = fields.position(listed, name)
            steps.append((len(listed) if isinstance(listed, list) else 0) if index is None else index)
    return tuple(steps)


def _with(data: Any, path: fields.Path, value: Any) -> Any:
    while len(path) > 1 and not isinstance(fields.value_at(data, path[:-1]), dict | list):
        value = [value] if fields.item_name(path[-1]) is not None else {path[-1]: value}
        path = path[:-1]
        if (name := fields.item_name(path[-1])) is not None:
            value = {"name": name} | value
    return with_value(data, _indexed(data, path), value)


def _without(data: Any, path: fields.Path) -> Any:
    """Newer schemas refuse an empty list or section, so one that would be left empty goes too."""
    while len(path) > 2 and len(fields.value_at(data, path[:-1])) == 1:
        path = path[:-1]
    return with_value(data, _indexed(data, path), ABSENT)


def _strings(data: Any) -> str:
    parts = data.values() if isinstance(data, dict) else data if isinstance(data, list) else None
    return str(data) if parts is None else "\n".join(map(_strings, parts))


def _dotted(steps: fields.Path) -> str:
    return ".".join(steps).replace(".[", "[")


def _shown(value: Any) -> str:
    return "absent" if value is None else json.dumps(value, ensure_ascii=False)[:200]

"""Adds a new template: its original's manifest under another name."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from capi_dashboard.checkout.changes import FieldChange, ObjectEdit
from capi_dashboard.checkout.documents import kustomization_file, read_kustomization
from capi_dashboard.checkout.editing import ABSENT, EditError, data_at, newline_of, with_value
from capi_dashboard.checkout.editing import edit as edit_text
from capi_dashboard.checkout.finding import find, require
from capi_dashboard.checkout.refusals import Cause, Refusal
from capi_dashboard.checkout.resources import Affix, Resource
from capi_dashboard.checkout.setting import make_equal, wanted_data
from capi_dashboard.checkout.spelling import Indents, block
from capi_dashboard.checkout.syntax import parse, same
from capi_dashboard.checkout.workspace import Workspace

_NAME, _NAMESPACE = ("metadata", "name"), ("metadata", "namespace")
# An exported manifest has these, and the API server refuses them in a new object.
_OF_THE_ORIGINAL = (("metadata", "uid"), ("metadata", "resourceVersion"))


def with_possible_names(workspace: Workspace, edits: tuple[ObjectEdit, ...]) -> list[ObjectEdit]:
    """Kustomize gives a copy its original's prefix and suffix. The dashboard accepts any name for it."""
    names = {}
    for edit in edits:
        if edit.copy_of and (
            original := find(workspace.build(edit.kind), workspace.root, edit, edit.copy_of)
        ):
            name = _bare_name(edit.name, original.affixes)
            for prefix, suffix, _ in original.affixes:
                name = prefix + name + suffix
            names[edit.name] = name
    return [
        replace(edit, name=names.get(edit.name, edit.name))
        if edit.copy_of
        else replace(edit, changes=tuple(_pointing_at(names, each) for each in edit.changes))
        for edit in edits
    ]


def _pointing_at(names: dict[str, str], change: FieldChange) -> FieldChange:
    after = change.after
    return replace(change, after=names.get(after, after)) if isinstance(after, str) else change


def _bare_name(name: str, affixes: tuple[Affix, ...]) -> str:
    for prefix, suffix, _ in reversed(affixes):
        name = name.removeprefix(prefix).removesuffix(suffix)
    return name


def add_copy(workspace: Workspace, edit: ObjectEdit, original_name: str) -> Resource:
    found = workspace.build(edit.kind)
    if existing := find(found, workspace.root, edit, edit.name):
        if not same(wanted_data(workspace, existing, edit), existing.value.data):
            message = f"{edit.kind} {edit.name} is here already, with other values."
            raise Refusal(Cause.OTHER_VALUE, message, existing.manifest.file)
        return existing
    original = require(found, workspace.root, edit, original_name)
    wanted = with_value(wanted_data(workspace, original, edit), _NAME, edit.name)
    for steps in _OF_THE_ORIGINAL:
        wanted = with_value(wanted, steps, ABSENT)
    file = original.manifest.file
    is_own = file.is_relative_to(workspace.checkout.folder) and not workspace.other_users(file, original)
    if is_own and file.suffix != ".json":
        _add_after(
            workspace, original, _manifest(workspace, original, edit, original.affixes, is_moved=False)
        )
    else:
        _add_file(workspace, original, edit)
    if not (copy := find(workspace.build(edit.kind), workspace.root, edit, edit.name)):
        message = f"A patch gives {edit.kind} {original_name} its name or namespace, so a copy would differ."
        raise Refusal(Cause.UNSUPPORTED, message, file)
    for doubt in original.doubts:
        if all(each.steps != doubt.steps for each in copy.doubts):
            message = f"{doubt.refusal} That would not reach a copy of {original_name}."
            raise Refusal(doubt.refusal.cause, message, *doubt.refusal.files)
    # This also writes into the copy whatever patches give to the original by its name.
    make_equal(workspace, edit, wanted)
    return original


def _manifest(
    workspace: Workspace, original: Resource, edit: ObjectEdit, affixes: tuple[Affix, ...], *, is_moved: bool
) -> str:
    """Without the comments around the original, which are not about the copy."""
    place, name = original.manifest, _bare_name(edit.name, affixes)
    document = workspace.documents(place.file)[place.document]
    node, newline = parse(document), newline_of(document)
    values: dict[Any, Any] = {_NAME: name} | dict.fromkeys(_OF_THE_ORIGINAL, ABSENT)
    if original.namespace and (is_moved or original.value.at(*_NAMESPACE).places):
        values[_NAMESPACE] = original.namespace
    if place.steps or node.style == "flow":
        text = newline.join(block(data_at(node.data, place.steps), Indents())) + newline
    else:
        end = document.find("\n", node.end) + 1
        text = document[document.rfind("\n", 0, node.start) + 1 : end or None]
    try:
        for steps, value in values.items():
            text = edit_text(text, steps, value)
    except EditError:
        raise Refusal(Cause.SHARED, "A YAML anchor shares the template's name.", place.file) from None
    return text


def _add_after(workspace: Workspace, original: Resource, manifest: str) -> None:
    file, index = original.manifest.file, original.manifest.document
    documents = workspace.documents(file)
    old = documents[index]
    newline = newline_of(old)
    if old.endswith("\n"):
        documents.insert(index + 1, f"---{newline}{manifest}")
    elif same(parse(old + newline).data, parse(old).data):
        documents.append(f"{newline}---{newline}{manifest.removesuffix(newline)}")
    else:
        raise Refusal(Cause.UNSUPPORTED, "The file ends in a block of text with no final newline.", file)
    workspace.checkout.stage(file, "".join(documents))


def _add_file(workspace: Workspace, original: Resource, edit: ObjectEdit) -> None:
    """In the innermost folder that is this cluster's alone."""
    checkout = workspace.checkout
    # Where the path is not known, the last folder is only where the search began.
    folders = original.folders if workspace.root.members is None else original.folders[:-1]
    folder = next((each for each in folders if _is_own(workspace, each, original)), None)
    if not folder:
        workspace.require_own(original.manifest.file, original)
        raise Refusal(Cause.OUTSIDE, "The copy has no place inside the given folder.", original.manifest.file)
    outer = original.folders[original.folders.index(folder) :]
    affixes = tuple(each for each in original.affixes if each.folder in outer)
    file = folder / f"{edit.name}.yaml"
    # If it is there, an earlier run was stopped before it had listed the file.
    if checkout.read(file) is None:
        checkout.stage(file, _manifest(workspace, original, edit, affixes, is_moved=True))
    if listing := kustomization_file(checkout, folder):
        kustomization = read_kustomization(checkout, listing)
        resources = kustomization.at("resources")
        place = kustomization.places[0].below("resources")
        workspace.put(place, [*(resources.data or []), file.name])


def _is_own(workspace: Workspace, folder: Path, original: Resource) -> bool:
    return folder.is_relative_to(workspace.checkout.folder) and not workspace.other_users(folder, original)

"""Finds an object in a build, or says why that cannot be done."""

import re
from collections.abc import Iterator

from capi_dashboard.checkout.builds import Build, Root
from capi_dashboard.checkout.changes import ObjectEdit
from capi_dashboard.checkout.documents import Broken
from capi_dashboard.checkout.refusals import Cause, Refusal
from capi_dashboard.checkout.resources import Resource

VARIABLE = re.compile(r"\$\{[^}]*\}|\$\([^)]*\)|\{\{.*?\}\}")
_NAMES = re.compile(r"""\bname["']?:[ \t]*["']?([^\s"',}]+)""")
_NAMING = (("metadata", "name"), ("metadata", "namespace"))


def find(found: Build, root: Root, edit: ObjectEdit, name: str) -> Resource | None:
    matches = [
        each
        for each in _of_kind(found, edit)
        if each.name == name and (each.namespace or root.default_namespace) in ("", edit.namespace)
    ]
    if len(matches) > 1:
        files = (each.manifest.file for each in matches)
        raise Refusal(Cause.SEVERAL, f"{len(matches)} manifests may be {edit.kind} {name}.", *files)
    return matches[0] if matches else None


def require(found: Build, root: Root, edit: ObjectEdit, name: str) -> Resource:
    resource = find(found, root, edit, name)
    for each in found.broken:
        if _may_be(each, name, is_found=bool(resource)):
            raise each.refusal
    if not resource:
        raise next(_reasons(found, root, edit, name))
    for steps in _NAMING:
        require_certain(resource, steps)
    return resource


def require_certain(resource: Resource, steps: tuple[str, ...]) -> None:
    for doubt in resource.doubts:
        if doubt.covers(steps):
            raise doubt.refusal


def _of_kind(found: Build, edit: ObjectEdit) -> list[Resource]:
    group = edit.api_version.rpartition("/")[0]
    return [each for each in found.resources if each.kind == edit.kind and each.group == group]


def _may_be(broken: Broken, name: str, *, is_found: bool) -> bool:
    """A prefix may be added later. Once the object is found, a name that is a variable is another's."""
    names = _NAMES.findall(broken.text)
    if is_found:
        return any(name == each or name.endswith(f"-{each}") or name.startswith(f"{each}-") for each in names)
    return any(each in name or "$" in each or "{{" in each for each in names)


def _reasons(found: Build, root: Root, edit: ObjectEdit, name: str) -> Iterator[Refusal]:
    """The likeliest first."""
    resources, title = _of_kind(found, edit), f"{edit.kind} {edit.namespace}/{name}"
    variable = [
        each.manifest.file
        for each in resources
        if _could_become(each.name, name) and _could_become(each.namespace or edit.namespace, edit.namespace)
        if VARIABLE.search(each.name + each.namespace)
    ]
    if variable:
        yield Refusal(Cause.SUBSTITUTION, f"{title} gets its name or namespace by substitution.", *variable)
    for each in resources:
        yield from (doubt.refusal for doubt in each.doubts if any(map(doubt.covers, _NAMING)))
    for each in resources:
        if each.name == name:
            message = (
                f"{title} is not here. One of that name is in {each.namespace or root.default_namespace}."
            )
            yield Refusal(Cause.NOT_FOUND, message, each.manifest.file)
    for refusal in (*found.unseen, *(each.refusal for each in found.broken if not each.text)):
        yield Refusal(refusal.cause, f"{title} was not found. {refusal}", *refusal.files)
    yield Refusal(Cause.NOT_FOUND, f"No manifest here is {title}.", root.folder)


def _could_become(written: str, name: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, VARIABLE.split(written)[:5])), name))

"""Which objects a patch or a replacement is for."""

import re

from capi_dashboard.checkout.resources import Resource
from capi_dashboard.checkout.values import Value
from pools.fleet.selector import SelectorError, parse_selector


def targeted(target: Value, resources: list[Resource]) -> list[int]:
    """Their positions. A plain name is tried first, since a kustomization may patch each of many pools."""
    name = target.text("name")
    is_plain = re.fullmatch(r"[\w-]+", name)
    likely = (index for index, each in enumerate(resources) if not is_plain or name in each.names)
    return [index for index in likely if _is_target(target, resources[index])]


def named_by(patch: Value, resources: list[Resource]) -> list[int]:
    """For a patch with no target. It may use any name that the object has had."""
    kind, name = patch.text("kind"), patch.text("metadata", "name")
    identity = patch.text("metadata", "namespace") or "default", name
    return [
        index
        for index, each in enumerate(resources)
        if name in each.names and each.kind == kind and identity in each.identities
    ]


def _is_target(target: Value, resource: Resource) -> bool:
    """Each field is a regular expression. A name may be the first that the object had, or its present one."""
    namespaces, names = zip(resource.identities[0], resource.identities[-1], strict=True)
    return (
        _fits(target.text("kind"), resource.kind)
        and _fits(target.text("name"), *names)
        and _fits(target.text("namespace"), *namespaces)
        and _fits(target.text("group"), resource.group)
        and _fits(target.text("version"), resource.version)
        and _selects(target.text("labelSelector"), resource.value.at("metadata", "labels"))
        and _selects(target.text("annotationSelector"), resource.value.at("metadata", "annotations"))
    )


def may_be_selected(selector: Value, resource: Resource) -> bool:
    """For a replacement's source or target. Labels are left out, which can only widen it."""
    return selector.text("kind") in ("", resource.kind) and _fits(selector.text("name"), *resource.names)


def _fits(pattern: str, *texts: str) -> bool:
    try:
        return not pattern or any(re.fullmatch(pattern, each) for each in texts)
    except re.error:
        return False


def _selects(selector: str, labels: Value) -> bool:
    try:
        return not selector or parse_selector(selector).matches(
            {key: labels.text(key) for key in labels.fields}
        )
    except SelectorError:
        return False

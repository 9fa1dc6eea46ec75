"""Which objects a patch or a replacement is for."""

import re

from capi_dashboard.checkout.resources import Resource
from capi_dashboard.checkout.values import Value
from pools.fleet.selector import SelectorError, parse_selector


def is_target(target: Value, resource: Resource) -> bool:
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


def is_named_by(patch: Value, resource: Resource) -> bool:
    """For a patch with no target. It may use any name that the object has had."""
    identity = patch.text("metadata", "namespace") or "default", patch.text("metadata", "name")
    return patch.text("kind") == resource.kind and identity in resource.identities


def may_be_selected(selector: Value, resource: Resource) -> bool:
    """For a replacement's source or target. Labels are left out, which can only widen it."""
    names = (name for _, name in resource.identities)
    return selector.text("kind") in ("", resource.kind) and _fits(selector.text("name"), *names)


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

"""Strategic merge patches and JSON 6902 patches, as Kustomize applies them to a custom resource."""

from dataclasses import replace

from capi_dashboard.checkout.syntax import same
from capi_dashboard.checkout.values import MISSING, Value


class PatchError(Exception):
    """Kustomize would fail."""


def merged(value: Value, patch: Value) -> Value:
    """MISSING if the patch deletes it. Lists are replaced, since Kustomize knows no merge keys for them."""
    if patch.content is None or patch.text("$patch") == "delete":
        return MISSING
    if not isinstance(patch.content, dict):
        return patch
    if patch.text("$patch") == "replace" or not isinstance(value.content, dict):
        value = MISSING
    changed = {key: merged(value.at(key), each) for key, each in patch.fields.items() if key != "$patch"}
    fields = {key: each for key, each in (value.fields | changed).items() if each is not MISSING}
    return Value(fields, (*value.places, *patch.places))


def operated(value: Value, operations: Value) -> Value:
    for operation in operations.items:
        verb, path = operation.text("op"), _steps(operation.text("path"))
        new = operation.at("value")
        if verb in ("copy", "move"):
            source = _steps(operation.text("from"))
            new = _at(value, source)
            value = _changed(value, source, "remove", MISSING) if verb == "move" else value
            verb = "add"
        if verb in ("add", "replace", "remove"):
            value = _changed(value, path, verb, new)
        elif verb != "test" or not same(_at(value, path).data, new.data):
            raise PatchError(f"its {verb} of {operation.text('path')} fails")
    return value


def _steps(pointer: str) -> list[str]:
    return [each.replace("~1", "/").replace("~0", "~") for each in pointer.split("/")[1:]]


def _index(value: Value, step: str, verb: str) -> int:
    size = len(value.items) + (verb == "add")
    try:
        return range(size)[-1 if step == "-" else int(step)]
    except (ValueError, IndexError):
        raise PatchError(f"there is no item {step}") from None


def _at(value: Value, steps: list[str]) -> Value:
    for step in steps:
        value = value.at(_index(value, step, "") if isinstance(value.content, list) else step)
    return value


def _changed(value: Value, steps: list[str], verb: str, new: Value) -> Value:
    if not steps:
        return new
    step, *rest = steps
    if rest:
        verb, new = "replace", _changed(_at(value, [step]), rest, verb, new)
    if isinstance(value.content, list):
        index, items = _index(value, step, verb), list(value.items)
        items[index : index + (verb != "add")] = [] if verb == "remove" else [new]
        return replace(value, content=items)
    if not isinstance(value.content, dict) or (verb == "remove" and step not in value.fields):
        raise PatchError(f"there is no place for {step}")
    if verb == "remove":
        return replace(value, content={key: each for key, each in value.fields.items() if key != step})
    return value.with_field((step,), new)

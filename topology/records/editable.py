"""The fields that set the image and the instance type of a machine template or an infrastructure pool."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from topology.providers.profile import Editing, Fields
from topology.records.base import Value
from topology.records.profile_paths import find
from topology.records.raw import Raw, get, item_names

Fact = Literal["image", "instance_type"]

_SEVERAL = Editing(refused="It has several values, and the dashboard changes only a single one.")
_UNKNOWN = Editing(refused="The dashboard does not know what else must change with it.")


class EditableField(Value, frozen=True):
    fact: Fact
    path: str  # as the profile has it
    steps: tuple[str, ...]  # from the object's root, as in `fields.Path`
    editing: Editing
    pins: bool = False  # it names one image, whatever the Kubernetes version
    is_set: bool = True
    is_number: bool = False

    def takes(self, value: str) -> bool:
        adds = self.editing.adds
        if isinstance(adds, str) and not (self.is_set or re.fullmatch(adds, value)):
            return False
        return re.fullmatch(self.editing.takes, value) is not None


def read_editable(
    raw: Raw,
    fields: Fields,
    editing: Mapping[str, Editing],
    *,
    otherwise: Editing = _UNKNOWN,
    prefix: tuple[str, ...] = (),
) -> tuple[EditableField, ...]:
    """The field that each fact is read from, after any unset one that may be added and would overrule it."""

    def of(fact: Fact, paths: tuple[str, ...]) -> Iterator[EditableField]:
        for path in paths:
            rule, values = editing.get(path, otherwise), find(raw, (path,))[1]
            pins = path in fields.pinned_image
            if values and path.startswith("spec."):
                steps = (*prefix, *_steps(raw, path, values[0]))
                rule = rule if rule.refused or len(values) == 1 else _SEVERAL
                yield EditableField(fact, path, steps, rule, pins, is_number=isinstance(values[0], int))
                return
            if _may_add(raw, rule):
                yield EditableField(fact, path, (*prefix, *path.split(".")), rule, pins, is_set=False)

    return *of("image", (*fields.pinned_image, *fields.image)), *of("instance_type", fields.instance_type)


def _may_add(raw: Raw, rule: Editing) -> bool:
    has_what_it_needs = rule.needs is None or get(raw, rule.needs) is not None
    return bool(rule.adds) and has_what_it_needs and get(raw, *rule.unless) is None


def _steps(section: Any, path: str, value: object) -> list[str]:
    """With each `[]` replaced by the item that holds the value."""
    head, fans_out, rest = path.partition("[]")
    if not fans_out:
        return head.split(".")
    listed, rest = get(section, head), rest.removeprefix(".")
    name, item = next(
        (name, item)
        for name, item in zip(item_names(listed), listed, strict=True)
        if (value in find(item, (rest,))[1] if rest else item == value)
    )
    return [*head.split("."), f"[{name}]", *(_steps(item, rest, value) if rest else ())]

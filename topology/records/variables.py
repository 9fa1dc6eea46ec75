"""Which variables of a topology may be shown and changed. They can hold secrets, so by default none."""

import json
from collections.abc import Iterable
from typing import Any

from topology.records.base import Value
from topology.records.raw import Raw, get, items, mapping, text
from topology.records.redact import redact_text

MAX_VALUE = 1000  # characters of JSON
_MAX_CHOICES = 50


class _Listed:
    names: tuple[str, ...] = ()


class VariableSchema(Value, frozen=True):
    """What a ClusterClass says of a listed variable."""

    type: str = ""  # as in OpenAPI
    choices: tuple[str, ...] = ()


def use_listed(names: Iterable[str]) -> None:
    _Listed.names = tuple(dict.fromkeys(names))


def listed() -> tuple[str, ...]:
    return _Listed.names


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def may_show(value: Any) -> bool:
    """Even a listed variable is hidden while its value is very long, or has a credential in it."""
    shown = as_text(value)
    return value is not None and len(shown) <= MAX_VALUE and redact_text(shown) == shown and _fits(value)


def _fits(value: Any) -> bool:
    """MessagePack has no room for a number of over 64 bits."""
    if isinstance(value, dict | list):
        return all(map(_fits, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, int) or abs(value) < 2**63


def read_values(variables: list[Raw]) -> dict[str, Any]:
    named = ((text(each, "name"), each.get("value")) for each in variables)
    return {name: value for name, value in named if name in listed() and may_show(value)}


def read_schemas(cluster_class: Raw) -> dict[str, VariableSchema]:
    """Only its status has the variables that a runtime extension defines."""
    definitions = [
        (text(each, "name"), definition)
        for each in items(cluster_class, "status.variables")
        for definition in items(each, "definitions")[:1]
    ]
    definitions += [(text(each, "name"), each) for each in items(cluster_class, "spec.variables")]
    return {
        name: _schema(mapping(each, "schema.openAPIV3Schema"))
        for name, each in definitions
        if name in listed()
    }


def _schema(schema: Raw) -> VariableSchema:
    allowed = get(schema, "enum")
    choices = filter(may_show, allowed[:_MAX_CHOICES]) if isinstance(allowed, list) else ()
    return VariableSchema(text(schema, "type"), tuple(map(as_text, choices)))

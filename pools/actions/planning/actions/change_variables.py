"""New values for a topology's variables: the Cluster's own, or an entry's overrides."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pools.actions.planning.guards.codes import Code, block
from pools.actions.planning.plan import Guard, Param
from topology.records import ClusterClass, fields
from topology.records.variables import as_text, listed, may_show

VARIABLES = Param("variables", "Variables", "variables", "The new value of each, by name.")
_JSON_TYPES: dict[str, tuple[type, ...]] = {
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "object": (dict,),
    "array": (list,),
}


class Variables(NamedTuple):
    """As they are for a Cluster or for one entry."""

    path: fields.Path  # of the list that a change writes to
    own: frozenset[str]  # the names in that list
    names: frozenset[str]  # of all that have a value, inherited or not
    values: Mapping[str, Any]  # of those that may be shown
    cluster_class: ClusterClass | None

    @property
    def changeable(self) -> list[str]:
        defined = self.cluster_class.schemas if self.cluster_class else self.names
        return [name for name in listed() if name in defined and not self.is_hidden(name)]

    def is_hidden(self, name: str) -> bool:
        return name in self.names and name not in self.values

    def type_of(self, name: str) -> str:
        schema = self.cluster_class.schemas.get(name) if self.cluster_class else None
        kinds = (kind for kind, types in _JSON_TYPES.items() if type(self.values.get(name)) in types)
        return (schema.type if schema else "") or next(kinds, "string")

    def typed(self, name: str, value: Any) -> Any:
        """A form gives text for every type. What does not fit is left as it is, for `check` to refuse."""
        if self.type_of(name) == "string":
            return as_text(value) if type(value) in (int, float, bool) else value
        try:
            text = value.lower() if self.type_of(name) == "boolean" else value
            parsed = json.loads(text, parse_constant=str)
        except (AttributeError, TypeError, ValueError, RecursionError):
            return value
        return parsed if may_show(parsed) else value

    def differing(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """None takes a variable out of the list."""
        wanted = {name: self.typed(name, value) for name, value in given.items()}
        return {
            name: value
            for name, value in wanted.items()
            if (name in self.own if value is None else value != self.values.get(name))
        }

    def edits(self, wanted: Mapping[str, Any]) -> dict[fields.Path, Any]:
        return {
            (*self.path, f"[{name}]", *(() if value is None else ("value",))): value
            for name, value in wanted.items()
        }

    def check(self, wanted: Mapping[str, Any]) -> Iterator[Guard]:
        for name, value in wanted.items():
            if self.is_hidden(name):
                message = f"The value of {name} is too long to show, or has a credential in it."
                yield block(Code.UNSUPPORTED, message, "Change it where the Cluster is defined.")
            elif value is None:
                continue
            elif name not in self.changeable:
                message = f"The Cluster's class defines no variable {name}, or cannot be read."
                yield block(Code.UNSUPPORTED, message, "Check the name.")
            elif type(value) not in _JSON_TYPES.get(kind := self.type_of(name), (str,)):
                yield block(Code.UNSUPPORTED, f"{name} is of type {kind}.", "Give a value of that type.")
            elif (choices := self.choices(name)) and as_text(value) not in choices:
                message = f"The class does not allow {as_text(value)} for {name}."
                yield block(Code.UNSUPPORTED, message, f"Choose from: {', '.join(choices)}.")

    def choices(self, name: str) -> tuple[str, ...]:
        schema = self.cluster_class.schemas.get(name) if self.cluster_class else None
        return schema.choices if schema else ()

    def form(self) -> Iterator[Param]:
        for name in self.changeable:
            now = f"It is now {as_text(self.values[name])}." if name in self.values else "It is not set."
            yield Param(
                f"{VARIABLES.name}.{name}",
                f"Variable {name}",
                "value",
                now,
                choices=self.choices(name),
                asked=True,
                suggests="variable",
            )

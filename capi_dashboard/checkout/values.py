"""Values that know where they are written, so that this is still known after patches."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from capi_dashboard.checkout.syntax import Steps


class Place(NamedTuple):
    file: Path
    document: int
    steps: Steps = ()
    holder: "Place | None" = None  # the text that holds the document, if that is an inline patch

    def below(self, *steps: str | int) -> "Place":
        return Place(self.file, self.document, (*self.steps, *steps), self.holder)


@dataclass(frozen=True, eq=False)
class Value:
    """A mapping that patches were merged into has several places, the manifest's first."""

    content: Any  # a scalar, or a dict or list of values
    places: tuple[Place, ...] = ()

    @classmethod
    def of(cls, data: Any, place: Place | None = None) -> "Value":
        if isinstance(data, dict):
            data = {key: cls.of(each, place and place.below(key)) for key, each in data.items()}
        elif isinstance(data, list):
            data = [cls.of(each, place and place.below(index)) for index, each in enumerate(data)]
        return cls(data, (place,) if place else ())

    @cached_property
    def data(self) -> Any:
        if isinstance(self.content, dict):
            return {key: each.data for key, each in self.content.items()}
        return [each.data for each in self.content] if isinstance(self.content, list) else self.content

    def at(self, *steps: str | int) -> "Value":
        """Null, and written nowhere, if it is missing."""
        value = self
        for step in steps:
            if isinstance(step, int):
                value = value.items[step] if step < len(value.items) else MISSING
            else:
                value = value.fields.get(step, MISSING)
        return value

    def text(self, *steps: str) -> str:
        content = self.at(*steps).content
        return "" if content is None or isinstance(content, dict | list) else str(content)

    @property
    def fields(self) -> dict[str, "Value"]:
        return self.content if isinstance(self.content, dict) else {}

    @property
    def items(self) -> list["Value"]:
        return self.content if isinstance(self.content, list) else []

    def with_field(self, steps: tuple[str, ...], value: "Value") -> "Value":
        """MISSING removes it."""
        if not steps:
            return value
        fields = self.fields | {steps[0]: self.at(steps[0]).with_field(steps[1:], value)}
        return replace(self, content={key: each for key, each in fields.items() if each is not MISSING})


MISSING = Value(None)

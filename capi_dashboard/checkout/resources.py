"""An object as Kustomize has made it so far."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from capi_dashboard.checkout.refusals import Refusal
from capi_dashboard.checkout.values import Place, Value


class Doubt(NamedTuple):
    """Something that is not followed here may set the field at `steps`, or copy it. `*` is any list item."""

    steps: tuple[str, ...]
    refusal: Refusal

    def covers(self, steps: tuple[str, ...]) -> bool:
        return all(
            mine == theirs or (theirs.startswith("[") and mine == "*")
            for mine, theirs in zip(self.steps, steps, strict=False)
        )


class Affix(NamedTuple):
    prefix: str
    suffix: str
    folder: Path


@dataclass(frozen=True, eq=False)
class Resource:
    value: Value
    manifest: Place
    folders: tuple[Path, ...] = ()  # those that it came through, the innermost first
    earlier: tuple[tuple[str, str], ...] = ()  # the namespaces and names that it had, the first first
    affixes: tuple[Affix, ...] = ()  # the innermost first
    doubts: tuple[Doubt, ...] = ()
    # Whether a patch of it could be one of other kinds too.
    has_wide_patch: bool = False

    @cached_property
    def kind(self) -> str:
        return self.value.text("kind")

    @cached_property
    def name(self) -> str:
        return self.value.text("metadata", "name")

    @cached_property
    def namespace(self) -> str:
        return self.value.text("metadata", "namespace")

    @property
    def group(self) -> str:
        return self.value.text("apiVersion").rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.value.text("apiVersion").rpartition("/")[2]

    @property
    def identities(self) -> tuple[tuple[str, str], ...]:
        return *self.earlier, (self.namespace or "default", self.name)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(name for _, name in self.identities)

    def changed_to(self, value: Value) -> "Resource":
        changed = replace(self, value=value)
        if (changed.namespace, changed.name) == (self.namespace, self.name):
            return changed
        return replace(changed, earlier=self.identities)

    def doubting(self, steps: tuple[str, ...], refusal: Refusal) -> "Resource":
        return replace(self, doubts=(*self.doubts, Doubt(steps, refusal)))

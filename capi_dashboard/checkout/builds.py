"""Works out the objects that Kustomize makes of a folder, as far as their names and a pool's fields go."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from capi_dashboard.checkout.documents import Broken, kustomization_file, read_documents, read_kustomization
from capi_dashboard.checkout.files import Checkout
from capi_dashboard.checkout.refusals import Cause, Refusal
from capi_dashboard.checkout.resources import Resource
from capi_dashboard.checkout.transformers import NameReference, Transformers
from capi_dashboard.checkout.values import MISSING, Value

_REMOTE = re.compile(r"\w+://|git@|git::|github\.com/")
_DEEPEST = 50
_LOCAL = "metadata", "annotations", "config.kubernetes.io/local-config"


class Root(NamedTuple):
    """Where a build starts."""

    folder: Path
    overrides: Value = MISSING  # what Flux or Argo CD adds to the folder's kustomization
    default_namespace: str = ""
    recurses: bool = True
    # If the path is not known: the files and kustomizations that nothing else includes.
    members: tuple[Path, ...] | None = None


@dataclass
class Build:
    resources: list[Resource] = field(default_factory=list)
    broken: list[Broken] = field(default_factory=list)
    unseen: list[Refusal] = field(default_factory=list)  # sources of objects that cannot be read here
    references: list[NameReference] = field(default_factory=list)

    def add(self, other: "Build") -> None:
        self.resources += other.resources
        self.broken += other.broken
        self.unseen += other.unseen
        self.references += other.references


def build(checkout: Checkout, root: Root, kind: str) -> Build:
    """Only the objects of `kind`, or all if that is empty."""
    return checkout.remembered(("root", root, kind), lambda: _Builder(checkout, kind).root(root))


class _Builder:
    def __init__(self, checkout: Checkout, kind: str) -> None:
        self._checkout, self._kind = checkout, kind
        self._open: list[Path] = []

    def root(self, root: Root) -> Build:
        found, kustomization = Build(), MISSING
        if root.members is None and (file := kustomization_file(self._checkout, root.folder)):
            kustomization = read_kustomization(self._checkout, file)
        else:
            for member in self._members(root) if root.members is None else root.members:
                found.add(self._resource(member))
        for key, value in root.overrides.fields.items():
            both = Value([*kustomization.at(key).items, *value.items])
            kustomization = kustomization.with_field((key,), both if value.items else value)
        found = self._kustomize(root.folder, kustomization, found)
        found.resources = [
            each for each in found.resources if each.value.text(*_LOCAL).lower() in ("", "false")
        ]
        return found

    def _members(self, root: Root) -> list[Path]:
        """With no kustomization, Flux takes every manifest below, and any folder that has one as a whole."""

        def find() -> list[Path]:
            members: dict[Path | None, None] = {}
            size = len(root.folder.parts)
            for file in self._checkout.manifests():
                if file.parts[:size] == root.folder.parts and (root.recurses or file.parent == root.folder):
                    folders = reversed(file.parents[: len(file.parts) - size - 1])
                    whole = next((each for each in folders if kustomization_file(self._checkout, each)), None)
                    members[whole or self._checkout.resolve(file)] = None
            return [each for each in members if each]

        return self._checkout.remembered(("members", root.folder, root.recurses), find)

    def _resource(self, path: Path) -> Build:
        def read() -> Build:
            return self._folder(path, Build()) if os.path.isdir(path) else self._file(path)

        return self._checkout.remembered(("build", path, self._kind), read)

    def _file(self, file: Path) -> Build:
        documents = read_documents(self._checkout, file, self._kind)
        objects = (each for document in documents.values for each in _objects(document))
        resources = (Resource(each, each.places[0]) for each in objects)
        return Build([each for each in resources if self._kind in ("", each.kind)], list(documents.broken))

    def _folder(self, folder: Path, found: Build) -> Build:
        """A component is given what has been found so far."""
        try:
            if not (file := kustomization_file(self._checkout, folder)):
                raise Refusal(Cause.UNREADABLE, "A folder that is included has no kustomization.", folder)
            if folder in self._open or len(self._open) > _DEEPEST:
                raise Refusal(Cause.UNREADABLE, "A kustomization includes itself.", file)
            return self._kustomize(folder, read_kustomization(self._checkout, file), found)
        except Refusal as refusal:
            return replace(
                found,
                resources=[each.doubting((), refusal) for each in found.resources],
                unseen=[*found.unseen, refusal],
            )

    def _kustomize(self, folder: Path, kustomization: Value, found: Build) -> Build:
        self._open.append(folder)
        try:
            for entry in (*kustomization.at("resources").items, *kustomization.at("bases").items):
                path = self._follow(folder, entry)
                found.add(self._resource(path) if isinstance(path, Path) else Build(unseen=[path]))
            for entry in kustomization.at("components").items:
                if isinstance(path := self._follow(folder, entry), Path):
                    found = self._folder(path, found)
                else:
                    found.resources = [each.doubting((), path) for each in found.resources]
        finally:
            self._open.pop()
        for key in ("helmCharts", "helmChartInflationGenerator"):
            if charts := kustomization.at(key).items:
                message = "The kustomization renders a Helm chart. Change its values."
                found.unseen.append(Refusal(Cause.HELM, message, charts[0].places[0].file))
        transformers = Transformers(self._checkout, folder, kustomization)
        resources = transformers.apply(found.resources)
        found.resources = [replace(each, folders=(*each.folders, folder)) for each in resources]
        found.references += transformers.name_references()
        return found

    def _follow(self, folder: Path, entry: Value) -> Path | Refusal:
        file = entry.places[0].file
        if _REMOTE.match(entry.text()):
            return Refusal(Cause.OUTSIDE, "The kustomization includes a remote address.", file)
        path = self._checkout.resolve(folder / entry.text())
        return path or Refusal(Cause.OUTSIDE, f"{entry.text()} leads out of the checkout.", file)


def _objects(document: Value) -> Iterator[Value]:
    if document.text("kind").endswith("List") and "items" in document.fields:
        for item in document.at("items").items:
            yield from _objects(item)
    elif document.text("kind"):
        yield document

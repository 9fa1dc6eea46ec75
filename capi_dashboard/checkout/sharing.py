"""Finds who else uses a file, since an edit to it would change their clusters too."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from capi_dashboard.checkout.appliers import Applier, find_appliers
from capi_dashboard.checkout.documents import embedded_documents, kustomization_file, read_documents
from capi_dashboard.checkout.files import KUSTOMIZATIONS, Checkout
from capi_dashboard.checkout.repository import address_of
from capi_dashboard.checkout.transformers import is_path
from capi_dashboard.checkout.values import Value

_LISTS = (
    "resources",
    "bases",
    "components",
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "transformers",
)
_REMOTE_FOLDER = re.compile(r"(.*?[^:/])//([^?]*)")
_RENAMING = ("namespace", "namePrefix", "nameSuffix", "patches", "components", "replacements")


class Sharing:
    def __init__(self, checkout: Checkout, addresses: tuple[str, ...]) -> None:
        self._checkout, self._addresses = checkout, addresses
        # For each file or folder, the folders that include it, each with the file that says so.
        self._includers: dict[Path, dict[Path, Path]] = defaultdict(dict)
        self._appliers: dict[Path, list[Applier]] = defaultdict(list)
        self._only_lists: set[Path] = set()
        for listed in checkout.manifests():
            if not (file := checkout.resolve(listed)):
                continue
            if listed.name in KUSTOMIZATIONS:
                self._read_kustomization(listed.parent, file)
            elif file != listed:
                self._includers[file][listed.parent] = listed
        for applier in self.appliers():
            self._appliers[applier.folder].append(applier)
            for path in self._paths(applier.folder, applier.root().overrides):
                self._includers[path][applier.folder] = applier.file

    def appliers(self) -> list[Applier]:
        checkout = self._checkout
        return checkout.remembered(
            "appliers", lambda: find_appliers(checkout, self._addresses, self._overlays)
        )

    def _overlays(self, file: Path) -> list[Path]:
        """The outermost folders that include the file."""
        reached = [file]
        for each in reached:
            reached += [folder for folder in self._includers.get(each, {}) if folder not in reached]
        return [each for each in reached[1:] if not self._includers.get(each)]

    def _read_kustomization(self, folder: Path, file: Path) -> None:
        self._includers[file][folder] = file
        documents = read_documents(self._checkout, file)
        for kustomization in documents.values:
            for path in self._paths(folder, kustomization):
                self._includers[path][folder] = file
            if not any(key in kustomization.fields for key in _RENAMING):
                self._only_lists.add(folder)
        # Whatever a broken one mentions, it may include.
        for word in (word for each in documents.broken for word in each.text.split()):
            if "." in word and (named := self._checkout.resolve(folder / word.strip("'\"[],"))):
                self._includers[named][folder] = file

    def _paths(self, folder: Path, kustomization: Value) -> Iterator[Path]:
        entries = [each for key in _LISTS for each in kustomization.at(key).items]
        for entry in (*entries, *self._plugins(folder, kustomization)):
            named = entry.at("path") if entry.fields else entry
            remote = _REMOTE_FOLDER.match(named.text())
            is_here = remote and address_of(remote[1]) in self._addresses
            given = self._checkout.top / remote[2] if remote and is_here else folder / named.text()
            if is_path(named) and (path := self._checkout.resolve(given)):
                yield path

    def _plugins(self, folder: Path, kustomization: Value) -> Iterator[Value]:
        """A transformer may name a patch's file."""
        for entry in kustomization.at("transformers").items:
            if not is_path(entry):
                yield from embedded_documents(entry).values
            elif file := self._checkout.resolve(folder / entry.text()):
                yield from read_documents(self._checkout, file).values

    def outermost(self) -> tuple[Path, ...]:
        """The kustomizations that nothing includes, and the manifests that are in none."""
        found = []
        for file in self._checkout.manifests():
            if not file.is_relative_to(self._checkout.folder) or self._checkout.resolve(file) != file:
                continue
            if file.name in KUSTOMIZATIONS:
                found.append(file.parent)
            elif not kustomization_file(self._checkout, file.parent):
                found.append(file)
        return tuple(each for each in dict.fromkeys(found) if not self._includers.get(each))

    def others(self, path: Path, folders: tuple[Path, ...], ours: list[Applier]) -> list[Path]:
        """The files by which the path is used other than through `folders`, whose last is the root."""
        is_applier = any(path == each.manifest.places[0].file for each in ours)
        if is_applier and folders[-1] not in self._includers.get(path, {}):
            return self._several_users(path)
        root, found, reached = folders[-1], [], [path]
        for each in reached:
            for folder, file in self._includers.get(each, {}).items():
                # A folder above the root that only gathers others makes the same objects again.
                gathers = each not in (path, *folders[:-1]) or each == root
                gathers = gathers and folder in self._only_lists and root.is_relative_to(folder)
                if not (folder in folders or gathers):
                    found.append(file)
                elif folder not in reached:
                    reached.append(folder)
        holders = (each for each in path.parents if not kustomization_file(self._checkout, each))
        gathering = [each for each in holders if not root.is_relative_to(each) and each in self._appliers]
        own = [each.identity for each in ours]
        for folder in dict.fromkeys([*reached, root, *gathering]):
            others = (each for each in self._appliers.get(folder, ()) if each.identity not in own)
            found += [
                each.file for each in others if folder in reached or each.root().recurses or folder == root
            ]
        return found

    def _several_users(self, path: Path) -> list[Path]:
        reached = [path]
        for each in reached:
            includers = self._includers.get(each, {})
            if len(includers) > 1:
                return list(includers.values())
            reached += [folder for folder in includers if folder not in reached]
        return []

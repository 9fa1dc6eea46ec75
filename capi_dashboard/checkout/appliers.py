"""The checkout's own Flux Kustomizations and Argo CD Applications, and what each adds to a build."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from capi_dashboard.checkout.builds import Root, build
from capi_dashboard.checkout.changes import AppliedBy
from capi_dashboard.checkout.documents import kustomization_file, read_documents
from capi_dashboard.checkout.files import Checkout
from capi_dashboard.checkout.refusals import Refusal
from capi_dashboard.checkout.repository import address_of
from capi_dashboard.checkout.values import Value

_AS_IN_KUSTOMIZE = (
    "namePrefix",
    "nameSuffix",
    "namespace",
    "components",
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "commonLabels",
    "commonAnnotations",
)


class Applier(NamedTuple):
    manifest: Value
    source: Value  # the section that has the path
    folder: Path
    file: Path  # its manifest's, or the kustomization that makes it of a base

    @property
    def name(self) -> str:
        return self.manifest.text("metadata", "name")

    @property
    def identity(self) -> tuple[Path, str, str]:
        """Without its position in the file, which a new template may shift."""
        return self.file, self.manifest.text("metadata", "namespace"), self.name

    def is_named(self, applied_by: AppliedBy) -> bool:
        namespace, _, name = applied_by.name.replace("_", "/").rpartition("/")
        return (
            self.manifest.text("kind") == applied_by.kind
            and self.name == name
            and (not namespace or self.manifest.text("metadata", "namespace") in ("", namespace))
        )

    def root(self) -> Root:
        spec, is_argo = self.manifest.at("spec"), self.manifest.text("kind") != "Kustomization"
        given = self.source.at("kustomize").fields if is_argo else spec.fields
        overrides = {key: given[key] for key in _AS_IN_KUSTOMIZE if key in given} | {
            "commonLabels": given.get("commonLabels", spec.at("commonMetadata", "labels")),
            "commonAnnotations": given.get("commonAnnotations", spec.at("commonMetadata", "annotations")),
            "namespace": given.get("namespace", spec.at("targetNamespace")),
        }
        return Root(
            self.folder,
            Value({key: each for key, each in overrides.items() if each.content}),
            spec.text("destination", "namespace"),
            not is_argo or self.source.at("directory", "recurse").content is True,
        )


def objects_of(checkout: Checkout, group: str, kind: str) -> Iterator[Value]:
    for file in checkout.mentioning(group):
        for each in read_documents(checkout, file, kind).values:
            if each.text("kind") == kind and each.text("apiVersion").startswith(f"{group}/"):
                yield each


def _as_built(checkout: Checkout, manifest: Value, overlays: list[Path]) -> Iterator[tuple[Value, Path]]:
    """Once for each overlay, which may be another management cluster's. With the file that makes it."""
    place = manifest.places[0]
    if not overlays:
        yield manifest, place.file
    for folder in overlays:
        file = kustomization_file(checkout, folder) or folder
        try:
            found = build(checkout, Root(folder), manifest.text("kind"))
        except Refusal:
            yield manifest, file
            continue
        built = [each.value for each in found.resources if each.manifest == place]
        for each in built or [manifest] * bool(found.unseen):
            yield each, file if len(overlays) > 1 else place.file


def find_appliers(
    checkout: Checkout, addresses: tuple[str, ...], overlays_of: Callable[[Path], list[Path]]
) -> list[Applier]:
    """Without those that are known to read another repository."""

    def built(group: str, kind: str) -> Iterator[tuple[Value, Path]]:
        for each in objects_of(checkout, group, kind):
            yield from _as_built(checkout, each, overlays_of(each.places[0].file))

    def may_be_ours(*urls: str) -> bool:
        return not (urls and addresses) or any("$" in each or address_of(each) in addresses for each in urls)

    urls: dict[str, list[str]] = {}
    for each, _ in built("source.toolkit.fluxcd.io", "GitRepository"):
        urls.setdefault(each.text("metadata", "name"), []).append(each.text("spec", "url"))
    sources = [
        (each, each.at("spec"), file)
        for each, file in built("kustomize.toolkit.fluxcd.io", "Kustomization")
        if each.text("spec", "sourceRef", "kind") in ("", "GitRepository")
        and may_be_ours(*urls.get(each.text("spec", "sourceRef", "name"), ()))
    ]
    # An ApplicationSet that gives the same path to all of its Applications shares that path.
    sets = ((each.at("spec", "template"), file) for each, file in built("argoproj.io", "ApplicationSet"))
    sources += [
        (each, source, file)
        for each, file in (*built("argoproj.io", "Application"), *sets)
        for source in each.at("spec", "sources").items or [each.at("spec", "source")]
        if source.text("path") and may_be_ours(source.text("repoURL"))
    ]
    return [
        Applier(manifest, source, folder, file)
        for manifest, source, file in sources
        if (folder := folder_at(checkout, source.text("path")))
    ]


def folder_at(checkout: Checkout, path: str) -> Path | None:
    """The folder at a path from the repository's root. With no .git, the checkout may be a part of that."""
    parts, top = Path(path.lstrip("/")).parts, checkout.top
    overlaps = [0] if (top / ".git").exists() else range(len(parts) + 1)
    for size in overlaps:
        if not size or top.parts[-size:] == parts[:size]:
            folder = checkout.resolve(top.joinpath(*parts[size:]))
            if folder and os.path.isdir(folder):
                return folder
    return None

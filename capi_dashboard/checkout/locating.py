"""Decides whether a change belongs in this checkout, and from which folder its objects are built."""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

from capi_dashboard.checkout.appliers import Applier, folder_at, objects_of
from capi_dashboard.checkout.builds import Root
from capi_dashboard.checkout.changes import WaitingChange
from capi_dashboard.checkout.documents import read_documents
from capi_dashboard.checkout.files import Checkout
from capi_dashboard.checkout.refusals import Cause, Elsewhere, Refusal
from capi_dashboard.checkout.repository import Repository, address_of
from capi_dashboard.checkout.sharing import Sharing


class Origin(NamedTuple):
    root: Root
    appliers: list[Applier]  # those that may be the change's own


class Locator:
    def __init__(self, checkout: Checkout, repository: Repository, managements: list[str]) -> None:
        self._checkout, self._repository, self._managements = checkout, repository, managements
        # No edit changes what includes what, except to list a new template.
        self.sharing = Sharing(checkout, repository.addresses)

    def require_right_checkout(self, change: WaitingChange) -> None:
        source, here = change.source, self._repository
        if self._managements and change.management not in self._managements:
            raise Elsewhere(f"It is for the management cluster {change.management}.")
        if source.repository and here.addresses and not self.is_same_repository(change):
            raise Elsewhere(
                f"It belongs in {address_of(source.repository)}, and this is {here.addresses[0]}. "
                "If they are the same, give --repository."
            )
        if not (source.repository or source.revision):
            return
        wanted = source.revision.removeprefix("refs/heads/") or "HEAD"
        name, option = (
            "the default branch" if wanted == "HEAD" else wanted,
            f"--revision {shlex.quote(wanted)}",
        )
        if here.is_detached:
            message = f"The checkout is on no branch. If it is of {name}, give {option}."
            raise Refusal(Cause.UNKNOWN_CHECKOUT, message)
        if here.revisions and not here.is_for(wanted):
            raise Elsewhere(
                f"It belongs on {name}, and this is {here.revisions[0]}. If this leads there, give {option}."
            )

    def is_same_repository(self, change: WaitingChange) -> bool:
        url = change.source.repository
        return bool(url) and address_of(url) in self._repository.addresses

    def require_ours(self, change: WaitingChange, files: list[Path]) -> None:
        """An object of the same name is no proof: two management clusters often have the same."""
        if self._managements or self.is_same_repository(change):
            return
        unknown = (
            "This folder has no Git remote" if change.source.repository else "Its repository is not known"
        )
        advice = f"If this checkout is for {change.management}, give --management {change.management}."
        raise Refusal(Cause.UNKNOWN_CHECKOUT, f"{unknown}, so these may be namesakes. {advice}", *files)

    def origin(self, change: WaitingChange) -> Origin:
        key = "origin", change.applied_by, change.source
        return self._checkout.remembered(key, lambda: self._origin(change))

    def _origin(self, change: WaitingChange) -> Origin:
        if change.applied_by.tool == "Helm" or change.applied_by.kind == "HelmRelease":
            raise self._helm(change)
        appliers, path = self.sharing.appliers(), change.source.path
        named = [each for each in appliers if each.is_named(change.applied_by)]
        if not (path or change.source.repository):
            if len({each.folder for each in named}) != 1:
                root = Root(self._checkout.folder, members=self.sharing.outermost())
                return Origin(root, [*named, *(each for each in appliers if each.folder == root.folder)])
            folder = named[0].folder
        elif found := folder_at(self._checkout, path):
            folder = found
        else:
            raise Refusal(Cause.NOT_FOUND, f"Its path, {path}, is not a folder in this checkout.")
        applier = next((each for each in named if each.folder == folder), None)
        if os.path.exists(folder / "Chart.yaml"):
            raise Refusal(
                Cause.HELM, "Its path is a Helm chart. Change the chart's values.", folder / "Chart.yaml"
            )
        if applier and "plugin" in applier.source.fields:
            raise Refusal(Cause.UNSUPPORTED, "A plugin of Argo CD makes its manifests.", applier.file)
        return Origin(applier.root(), [applier]) if applier else Origin(Root(folder), [])

    def _helm(self, change: WaitingChange) -> Refusal:
        checkout, name = self._checkout, change.applied_by.name.rpartition("/")[2]
        files = [
            each.places[0].file
            for each in objects_of(checkout, "helm.toolkit.fluxcd.io", "HelmRelease")
            if name in (each.text("metadata", "name"), each.text("spec", "releaseName"))
        ] or [
            each
            for each in checkout.manifests()
            if "templates" in each.parts and checkout.resolve(each) == each
            if any(any(read_documents(checkout, each, edit.kind)) for edit in change.edits)
        ]
        message = f"Helm makes its manifests, for the release {name}."
        if not (files or self.is_same_repository(change)):
            return Refusal(Cause.NOT_FOUND, f"{message} That was not found here.")
        return Refusal(Cause.HELM, f"{message} Change the release's values.", *files)

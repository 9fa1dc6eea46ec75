"""One build of the checkout, and edits to the places that it is made of."""

import json
from pathlib import Path
from typing import Any

from capi_dashboard.checkout.builds import Build, Root, build
from capi_dashboard.checkout.changes import WaitingChange
from capi_dashboard.checkout.documents import is_encrypted
from capi_dashboard.checkout.editing import AliasError, EditError, data_at, edit, edit_embedded
from capi_dashboard.checkout.files import Checkout
from capi_dashboard.checkout.locating import Locator
from capi_dashboard.checkout.refusals import Cause, Refusal
from capi_dashboard.checkout.resources import Resource
from capi_dashboard.checkout.syntax import parse, split_documents
from capi_dashboard.checkout.values import Place


class Workspace:
    def __init__(self, checkout: Checkout, locator: Locator, change: WaitingChange) -> None:
        self.checkout, self._locator, self._change = checkout, locator, change

    @property
    def root(self) -> Root:
        """Found again each time, since an edit may be to a patch in the applier itself."""
        return self._locator.origin(self._change).root

    def build(self, kind: str) -> Build:
        return build(self.checkout, self.root, kind)

    def other_users(self, path: Path, resource: Resource) -> list[Path]:
        return self._locator.sharing.others(
            path, resource.folders, self._locator.origin(self._change).appliers
        )

    def require_own(self, path: Path, resource: Resource) -> None:
        if others := self.other_users(path, resource):
            message = f"{resource.kind} {resource.name} gets this from a file that other clusters share."
            raise Refusal(Cause.SHARED, f"{message} Set it in a patch of its own.", path, *others)

    def documents(self, file: Path) -> list[str]:
        if is_encrypted(text := self.checkout.read(file)):
            raise Refusal(
                Cause.ENCRYPTED, "The file is encrypted with SOPS, which an edit would break.", file
            )
        return split_documents(text or "")

    def data_at(self, place: Place) -> Any:
        text = self.data_at(place.holder) if place.holder else self.checkout.read(place.file)
        return data_at(parse(split_documents(text or "")[place.document]).data, place.steps)

    def put(self, place: Place, value: Any) -> None:
        documents, outer = self.documents(place.file), place.holder or place
        text = documents[outer.document]
        try:
            if place.holder:
                edited = edit_embedded(text, outer.steps, place.document, place.steps, value)
            else:
                edited = edit(text, place.steps, value)
            if place.file.suffix == ".json" and _is_json(text) and not _is_json(edited):
                raise EditError
        except AliasError:
            message = "A YAML anchor shares the value with another field or object."
            raise Refusal(Cause.SHARED, message, place.file) from None
        except EditError:
            message = "The value is written in a way that cannot be edited without changing others."
            raise Refusal(Cause.UNSUPPORTED, message, place.file) from None
        documents[outer.document] = edited
        self.checkout.stage(place.file, "".join(documents))


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True

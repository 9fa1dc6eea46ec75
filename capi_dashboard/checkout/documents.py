"""Reads the documents of a file, or of an inline patch. Only those that may matter are parsed."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from capi_dashboard.checkout.files import KUSTOMIZATIONS, Checkout
from capi_dashboard.checkout.refusals import Cause, Refusal
from capi_dashboard.checkout.syntax import YamlError, parse, split_documents
from capi_dashboard.checkout.values import MISSING, Place, Value

_KIND = re.compile(r"""^kind: *["']?(\w+)""", re.MULTILINE)
_SOPS = re.compile(r"\bENC\[AES256_GCM,")


class Broken(NamedTuple):
    text: str
    refusal: Refusal


class Documents(NamedTuple):
    values: list[Value]
    broken: list[Broken]

    def whole(self) -> list[Value]:
        if self.broken:
            raise self.broken[0].refusal
        return self.values


def read_documents(checkout: Checkout, file: Path, kind: str = "") -> Documents:
    """With `kind`, only the documents that may hold an object of that kind."""

    def read() -> Documents:
        if (text := checkout.read(file)) is None:
            refusal = Refusal(Cause.UNREADABLE, "A file is missing, or cannot be read.", file)
            return Documents([], [Broken("", refusal)])
        return _documents(text, file, None, kind)

    return checkout.remembered(("documents", file, kind), read)


def embedded_documents(text: Value) -> Documents:
    return _documents(text.text(), text.places[0].file, text.places[0], "")


def kustomization_file(checkout: Checkout, folder: Path) -> Path | None:
    def find() -> Path | None:
        files = (checkout.resolve(folder / name) for name in KUSTOMIZATIONS)
        return next((each for each in files if each and os.path.isfile(each)), None)

    return checkout.remembered(("kustomization", folder), find)


def read_kustomization(checkout: Checkout, file: Path) -> Value:
    return next(iter(read_documents(checkout, file).whole()), MISSING)


def is_encrypted(text: str | None) -> bool:
    return bool(_SOPS.search(text or ""))


def _may_hold(document: str, kind: str) -> bool:
    if kind not in document:
        return False
    stated = _KIND.findall(document)
    return not stated or any(each == kind or each.endswith("List") for each in stated)


def _documents(text: str, file: Path, holder: Place | None, kind: str) -> Documents:
    found, line = Documents([], []), 1
    for index, document in enumerate(split_documents(text)):
        try:
            if (not kind or _may_hold(document, kind)) and (data := parse(document).data) is not None:
                found.values.append(Value.of(data, Place(file, index, (), holder)))
        except YamlError as error:
            where = "An inline patch" if holder else f"Line {line + error.line}"
            refusal = Refusal(Cause.UNREADABLE, f"{where} is not valid YAML: {error}.", file)
            if "{{" in document:
                refusal = Refusal(Cause.HELM, "The manifest is a template. Change its values.", file)
            elif "${" in document:
                refusal = Refusal(Cause.SUBSTITUTION, "The manifest is YAML only after substitution.", file)
            found.broken.append(Broken(document, refusal))
        line += document.count("\n")
    return found

"""What an object in the cluster shows of the manifest from which a tool applies it."""

import re

from msgspec import Struct

from topology.records import fields
from topology.records.api_versions import paths_of
from topology.records.base import GitOps
from topology.records.managers import last_applied, read_gitops
from topology.records.raw import Raw, items, mapping, text

_VERSION = re.compile(r"v\d{1,3}((alpha|beta)\d{1,3})?")


class Manifest(Struct, frozen=True):
    """Known from the tool's entries in `managedFields`, or else from client-side apply's saved copy."""

    owner: GitOps
    api_version: str
    entries: tuple[Raw, ...] = ()
    copy: Raw = {}

    @property
    def is_applied_by_server(self) -> bool:
        return any(text(each, "operation") == "Apply" for each in self.entries)

    def has_exactly(self, path: fields.Path) -> bool:
        if self.copy:
            return fields.value_at(self.copy, path) is not None
        return any(_owns(mapping(each, "fieldsV1"), path) for each in self.entries)

    def has(self, path: fields.Path) -> bool | None:
        """Under the field's name in any version. None if nothing shows what the manifest has."""
        return any(map(self.has_exactly, paths_of(path))) if self.entries or self.copy else None


def manifest_behind(raw: Raw) -> Manifest | None:
    if not (owner := read_gitops(raw)):
        return None
    entries = [
        each
        for each in items(raw, "metadata.managedFields")
        if owner.is_manager(text(each, "manager")) and not text(each, "subresource")
    ]
    entries.sort(key=lambda each: text(each, "time"), reverse=True)
    if entries and text(entries[0], "operation") == "Apply":
        return Manifest(owner, _api_version(entries[0], raw), (entries[0],))
    # Of the tools, only Argo CD keeps the saved copy up to date.
    if (copy := last_applied(raw)) and (owner.kind == "Application" or not entries):
        return Manifest(owner, _api_version(copy, raw), copy=copy)
    return Manifest(owner, _api_version(entries[0] if entries else raw, raw), tuple(entries))


def managers_at(raw: Raw, path: fields.Path) -> list[Raw]:
    """The entries of `managedFields` that own this field, in whichever version each was written."""
    entries, paths = items(raw, "metadata.managedFields"), paths_of(path)
    return [each for each in entries if any(_owns(mapping(each, "fieldsV1"), one) for one in paths)]


def _owns(section: Raw, path: fields.Path) -> bool:
    for index, step in enumerate(fields.as_managed(path)):
        if not isinstance(within := section.get(step), dict):
            # A reference, and a list that is not merged by name, is owned as a whole.
            rest = path[index:]
            return index > 1 and not section and (rest == ("name",) or fields.in_schema(rest) != rest)
        section = within
    return True


def _api_version(evidence: Raw, raw: Raw) -> str:
    """Anyone who may edit the object can write the evidence, and the version goes into a URL."""
    group, _, version = text(evidence, "apiVersion").partition("/")
    is_possible = text(raw, "apiVersion").startswith(f"{group}/") and _VERSION.fullmatch(version)
    return text(evidence if is_possible else raw, "apiVersion")

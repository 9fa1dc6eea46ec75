"""A change that awaits a commit, as the API gives it."""

from typing import Annotated, Any

from msgspec import Meta, Struct


class FieldChange(Struct, frozen=True):
    """None means that the field or the item is absent."""

    steps: Annotated[tuple[str, ...], Meta(min_length=1)]
    before: Any = None
    after: Any = None


class ObjectEdit(Struct, frozen=True):
    api_version: str
    kind: Annotated[str, Meta(min_length=1)]
    namespace: str
    name: Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9.-]*\Z")]  # it may become a file's name
    changes: tuple[FieldChange, ...]
    copy_of: str | None = None


class AppliedBy(Struct, frozen=True):
    tool: str = ""
    kind: str = ""
    name: str = ""


class Source(Struct, frozen=True):
    """Each is empty where the dashboard cannot read it."""

    repository: str = ""
    path: str = ""
    revision: str = ""
    trouble: str = ""


class WaitingChange(Struct, frozen=True):
    title: str
    management: str
    due: bool
    edits: tuple[ObjectEdit, ...]
    applied_by: AppliedBy = AppliedBy()
    source: Source = Source()
    namespace: str = ""
    url: str = ""
    reason: str = ""
    author: str = ""
    hold: str = ""

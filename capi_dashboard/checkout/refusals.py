"""Why a change is not made."""

from enum import StrEnum
from pathlib import Path


class Cause(StrEnum):
    HELM = "helm"
    SUBSTITUTION = "substitution"
    SEVERAL = "several-matches"
    SHARED = "shared"
    ENCRYPTED = "encrypted"
    OTHER_VALUE = "other-value"
    API_VERSION = "api-version"
    NOT_FOUND = "not-found"
    UNREADABLE = "unreadable"
    OUTSIDE = "outside"
    UNKNOWN_CHECKOUT = "unknown-checkout"
    UNSUPPORTED = "unsupported"
    UNWRITABLE = "unwritable"


class Refusal(Exception):
    """The change may belong in this checkout, and a person must make it."""

    def __init__(self, cause: Cause, message: str, *files: Path) -> None:
        super().__init__(message)
        self.cause, self.files = cause, tuple(dict.fromkeys(files))


class Elsewhere(Exception):
    """The change belongs in another checkout."""

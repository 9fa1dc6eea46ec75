"""Compares Kubernetes versions, whatever suffix a vendor adds."""

import re
from functools import lru_cache
from typing import NamedTuple

_VERSION = re.compile(r"v?(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?(?:[-+].*)?")
_BUILD = re.compile(r"[+-]([a-z0-9.]{0,30}[a-z.])(\d{1,6})$")


class Version(NamedTuple):
    major: int
    minor: int
    patch: int | None  # EKS and AKS accept a version without one

    def __str__(self) -> str:
        return f"v{self.major}.{self.minor}" + ("" if self.patch is None else f".{self.patch}")

    @property
    def order(self) -> tuple[int, int, int]:
        return self.major, self.minor, self.patch or 0


@lru_cache(maxsize=1024)
def parse_version(text: str) -> Version | None:
    match = _VERSION.fullmatch(text.strip())
    if not match:
        return None
    major, minor, patch = match.groups()
    return Version(int(major), int(minor), None if patch is None else int(patch))


def plain_version(text: str) -> str:
    """v1.33.5-eks-113cf36 -> v1.33.5. What is not a version stays as it is."""
    return str(parse_version(text) or text)


def without_patch(text: str) -> str:
    """1.33.5 -> v1.33. What is not a version stays as it is."""
    version = parse_version(text)
    return str(version._replace(patch=None)) if version else text


def same_minor(first: str, second: str) -> bool:
    return without_patch(first) == without_patch(second)


def same_version(first: str, second: str) -> bool:
    """Ignores suffixes, and the patch number if either has none."""
    one, other = parse_version(first), parse_version(second)
    if one is None or other is None:
        return first == second
    return one[:2] == other[:2] and (one.patch is None or other.patch is None or one.patch == other.patch)


def leaves_patch_open(reported: str, wanted: str) -> bool:
    """Whether `reported` names only the minor version of `wanted`, and so may be an earlier patch."""
    have, want = parse_version(reported), parse_version(wanted)
    return bool(have and want and have[:2] == want[:2] and have.patch is None and want.patch)


def builds_ahead(first: str, second: str) -> int:
    """By how much +k3s2 is ahead of +k3s1. Zero unless both have a build number of the same vendor."""
    one, other = _BUILD.search(first), _BUILD.search(second)
    return int(one[2]) - int(other[2]) if one and other and one[1] == other[1] else 0


def same_release(first: str, second: str) -> bool:
    """As `same_version`, but two builds of one version differ."""
    return same_version(first, second) and not builds_ahead(first, second)

"""Versions as people type them into a filter."""

from topology.records.versions import Version, parse_version


def typed_version(text: str) -> Version | None:
    """Also takes V1.33.4, and 1.33.x for 1.33."""
    return parse_version(text.strip()[:100].lower().removesuffix(".x").removesuffix(".*"))


def matches_version(typed: str, version: str) -> bool:
    """1.33 means each of its patches. A vendor's suffix is ignored."""
    wanted, found = typed_version(typed), parse_version(version)
    if wanted is None or found is None:
        return typed.strip().lower() == version.lower()
    return wanted[:2] == found[:2] and wanted.patch in (None, found.patch)

"""Reads the paths and tests that a profile declares."""

from typing import Any

from topology.providers.profile import Test
from topology.records.raw import Raw, as_number, collect


def find(raw: Raw, paths: tuple[str, ...]) -> tuple[str, list[str | int]]:
    """The first path that holds plain values. Whole sections are never taken: they could hold anything."""
    for path in paths:
        if values := [value for value in collect(raw, path) if _is_plain(value)]:
            return path, values
    return "", []


def _is_plain(value: Any) -> bool:
    return 0 < len(value) <= 500 if isinstance(value, str) else as_number(value) is not None


def first(raw: Raw, paths: tuple[str, ...]) -> str | int | None:
    return next(iter(find(raw, paths)[1]), None)


def words(raw: Raw, paths: tuple[str, ...]) -> str:
    return ", ".join(map(str, find(raw, paths)[1]))


def holds(raw: Raw, tests: tuple[Test, ...]) -> bool:
    return any(_passes(test, collect(raw, test.path)) for test in tests)


def _passes(test: Test, values: list[Any]) -> bool:
    if test.equals:
        return any(value in test.equals for value in values)
    if test.unless:
        return not any(value in test.unless for value in values)
    if test.below is not None:
        return any(as_number(value) is not None and value < test.below for value in values)
    return bool(values)

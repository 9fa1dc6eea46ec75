"""Filters that turn a value into plain text."""

import json
from datetime import UTC, datetime

from django.template import defaultfilters


def thousands(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def truncatechars(text: str, most: int) -> str:
    """Django's own, which walks through every character even of a text that fits."""
    fits = isinstance(text, str) and text.isascii() and len(text) <= most
    return text if fits else defaultfilters.truncatechars(text, most)


def utc(when: datetime | None, pattern: str) -> str:
    """The time in UTC, by a `strftime` pattern."""
    return when.astimezone(UTC).strftime(pattern) if when else ""

"""Forgiving access to raw objects: a missing, null or mistyped value reads as unset."""

import hashlib
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

from topology.records.redact import redact_text

Raw = dict[str, Any]

MAX_TEXT = 2000
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)(h|ms|m|s)")
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


@lru_cache(maxsize=1024)
def _steps(path: str) -> list[str]:
    return path.split(".")


def get(raw: Any, *paths: str) -> Any:
    """The value at the first of the dotted paths that has one."""
    for path in paths:
        value = raw
        for step in _steps(path):
            value = value.get(step) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def collect(raw: Any, path: str) -> list[Any]:
    """Every value at a path in which `name[]` visits each item of a list."""
    head, fans_out, rest = path.partition("[]")
    value = get(raw, head)
    if not fans_out:
        return [] if value is None else [value]
    found = value if isinstance(value, list) else []
    return [each for item in found for each in collect(item, rest[1:])] if rest else found


def item_names(listed: list[Any]) -> list[Any]:
    """What a path calls each item of a list: its name, or its place if none has a name."""
    names = [get(item, "name") for item in listed]
    return names if any(names) else list(map(str, range(len(listed))))


def text(raw: Any, *paths: str) -> str:
    value = get(raw, *paths)
    return value[:MAX_TEXT] if isinstance(value, str) else ""


def message(raw: Any, *paths: str) -> str:
    """Free text from a controller, which may quote anything."""
    value = get(raw, *paths)
    if not isinstance(value, str) or not value:
        return ""
    safe = redact_text(value[: 2 * MAX_TEXT])
    return safe if len(safe) <= MAX_TEXT else safe[: MAX_TEXT - 1] + "…"


def number(raw: Any, *paths: str) -> int | None:
    return as_number(get(raw, *paths))


def as_number(value: Any) -> int | None:
    return value if type(value) is int and abs(value) < 2**63 else None


def parse_number(value: str | None) -> int | None:
    return int(value) if value and re.fullmatch(r"[+-]?[0-9]{1,18}", value) else None


def size(raw: Any, *paths: str) -> int | str | None:
    """A count, or a percentage as text."""
    return text(raw, *paths) or number(raw, *paths)


def flag(raw: Any, *paths: str) -> bool:
    return get(raw, *paths) is True


def mapping(raw: Any, *paths: str) -> Raw:
    value = get(raw, *paths)
    return value if isinstance(value, dict) else {}


def text_map(raw: Any, path: str) -> dict[str, str]:
    return {key: value for key, value in mapping(raw, path).items() if isinstance(value, str)}


def items(raw: Any, *paths: str) -> list[Raw]:
    value = get(raw, *paths)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def texts(raw: Any, *paths: str) -> tuple[str, ...]:
    value = get(raw, *paths)
    return tuple(item for item in value if item and isinstance(item, str)) if isinstance(value, list) else ()


def time(raw: Any, *paths: str) -> datetime | None:
    value = get(raw, *paths)
    return parse_time(value) if isinstance(value, str) else None


@lru_cache(maxsize=4096)
def parse_time(value: str) -> datetime | None:
    try:
        parsed = datetime.fromisoformat(value)
    except ValueError:
        return None
    # Go's zero time means unset, and far years overflow date arithmetic.
    return parsed.astimezone(UTC) if parsed.tzinfo and 1970 <= parsed.year < 9000 else None


def seconds(raw: Any, *paths: str) -> int | None:
    """Whole seconds, from a number or from a Go duration such as 1h30m0s."""
    value = get(raw, *paths)
    if not isinstance(value, str):
        return as_number(value)
    parts = _DURATION_PART.findall(value[:100])
    return int(sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in parts)) if parts else None


def fingerprint(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:12]

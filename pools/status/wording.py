"""Small pieces of English that pages, findings and previews share."""

import functools
import re
from collections.abc import Sequence
from datetime import datetime

_UNITS = (("day", 86400, 2), ("hour", 3600, 2), ("minute", 60, 1))
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z0-9]+|[A-Z]")


def counted(count: int, noun: str, plural: str = "") -> str:
    """1 machine, 1,200 machines."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    """45 seconds, 90 minutes, 30 hours, 14 days. static/js/times.js words it the same."""
    for unit, length, least in _UNITS:
        if seconds >= length * least:
            return counted(int(seconds // length), unit)
    return counted(max(0, int(seconds)), "second")


def moment(time: datetime) -> str:
    """2026-06-01 at 12:00 UTC, for stored text, which cannot follow the reader's clock."""
    return f"{time:%Y-%m-%d at %H:%M} UTC"


def listed(names: Sequence[str], most: int = 3) -> str:
    """a, b and c; or a, b, c and 9 more."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def are(names: Sequence[str]) -> str:
    """a is; a and b are."""
    return f"{listed(names)} {'is' if len(names) == 1 else 'are'}"


@functools.lru_cache(maxsize=512)
def words(identifier: str) -> str:
    """WaitingForNodeRef -> Waiting for node ref; no_effect -> No effect."""
    text = " ".join(
        word if word.isupper() and len(word) > 1 else word.lower() for word in _WORD.findall(identifier)
    )
    return text[:1].upper() + text[1:]

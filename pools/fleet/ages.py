"""Reads an age filter as people type it, such as `45`, `12h`, `2 weeks`, `under-1d` or `7-30d`."""

import math
import re
from datetime import datetime
from typing import NamedTuple

from pools.fleet.errors import InputError
from pools.status.wording import counted

_DAY = 86400
# Any start of a unit's name stands for it.
_UNITS = {
    "minutes": 60,
    "hours": 3600,
    "days": _DAY,
    "weeks": 7 * _DAY,
    "months": 30 * _DAY,
    "years": 365 * _DAY,
}
_ABBREVIATIONS = {"": "days", "mins": "minutes", "hr": "hours", "hrs": "hours", "wk": "weeks", "wks": "weeks"}
_ABBREVIATIONS |= {"mos": "months", "yr": "years", "yrs": "years"}
_PART = re.compile(r"(\d{1,7}(?:\.\d{0,6})?) ?([a-z]*) ?")
_OVER = re.compile(r"(?:(?:over|older(?: than)?|more than|>=?)[ -]?)?(.+?)(?: ?\+| old)?")
_UNDER = re.compile(r"(?:under|(?:younger|newer)(?: than)?|less than|<=?)[ -]?(.+?)(?: old)?")
_BETWEEN = re.compile(r"(\d.*?) ?(?:-|\u2013| to ) ?(\d.*?)(?: old)?")
_LONGEST = 40


class AgeRange(NamedTuple):
    """In seconds."""

    least: float = 0
    most: float = math.inf

    def creation_times(self, now: datetime) -> range:
        """In seconds since 1970. It never holds 0, which stands for an age that is not known."""
        seconds = now.timestamp()
        # Another clock may be ahead of ours.
        end = math.ceil(seconds - self.least) if self.least else 2**62
        return range(math.ceil(max(seconds - self.most, 1)), end)

    @property
    def text(self) -> str:
        if self.most == math.inf:
            return f"older than {_in_words(self.least)}"
        if not self.least:
            return f"younger than {_in_words(self.most)}"
        return f"between {_in_words(self.least)} and {_in_words(self.most)} old"


def parse_age(typed: str) -> AgeRange:
    """One amount means "older than", and a number with no unit is in days. Raises InputError."""
    text = " ".join(typed.lower().split())
    if len(text) > _LONGEST:
        raise _not_an_age(typed)
    if found := _UNDER.fullmatch(text):
        return AgeRange(0, _seconds(found[1], typed))
    if found := _BETWEEN.fullmatch(text):
        # In "7-30d", the unit is that of both.
        unit = found[2].lstrip("0123456789. ") if found[1][-1].isdigit() else ""
        return AgeRange(*sorted((_seconds(found[1] + unit, typed), _seconds(found[2], typed))))
    found = _OVER.fullmatch(text)
    return AgeRange(_seconds(found[1] if found else "", typed))


def _seconds(amount: str, typed: str) -> float:
    """It may have several parts, each with its unit, as kubectl's "2d12h" has."""
    parts = _PART.findall(amount)
    if not parts or _PART.sub("", amount) or (len(parts) > 1 and not all(unit for _, unit in parts)):
        raise _not_an_age(typed)
    return sum(float(number) * _unit(unit, typed) for number, unit in parts)


def _unit(word: str, typed: str) -> int:
    names = [name for name in _UNITS if name.startswith(_ABBREVIATIONS.get(word, word))]
    if len(names) > 1:
        raise InputError(f"age: {typed!r} could mean minutes or months. Write min or months.")
    if not names:
        raise _not_an_age(typed)
    return _UNITS[names[0]]


def _not_an_age(typed: str) -> InputError:
    return InputError(
        f"age: {typed[:_LONGEST]!r} is not an age. For machines older than that, write such as 45d, 12h, "
        "2 weeks or over-90d. under-1d and 7-30d work too."
    )


def _in_words(seconds: float) -> str:
    unit = next((each for each in ("days", "hours") if not round(seconds) % _UNITS[each]), "minutes")
    return counted(round(seconds / _UNITS[unit]), unit.removesuffix("s"))

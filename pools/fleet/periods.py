"""Reads the times and periods that people put in a URL."""

import re
from datetime import UTC, datetime
from typing import Any

from django import forms

from pools.status.wording import counted

MOST_HOURS = 24 * 365 * 10
_OFFERED_HOURS = (8, 12, 24, 168)
# In a URL, the plus of "03:00+01:00" arrives as a space.
_LOST_PLUS = re.compile(r"(\d:\d\d(?:\.\d+)?) (\d\d:?\d\d)$")


class MomentField(forms.DateTimeField):
    """A time in ISO 8601, given back in UTC."""

    def to_python(self, value: Any) -> datetime | None:
        if isinstance(value, str):
            value = _LOST_PLUS.sub(r"\1+\2", value.strip())
        moment = super().to_python(value)
        try:
            return moment and moment.astimezone(UTC)
        except OverflowError:
            raise forms.ValidationError("In UTC, that time is outside the years 1 to 9999.") from None


def period_choices(chosen: int | None) -> list[tuple[int, str, bool]]:
    """The hours, wording and selection of each option of a period menu. The chosen one is always listed."""
    return [
        (hours, _period_name(hours), hours == chosen)
        for hours in sorted({*_OFFERED_HOURS, *filter(None, [chosen])})
    ]


def _period_name(hours: int) -> str:
    if hours > 72 and hours % 24 == 0:
        return f"Last {counted(hours // 24, 'day')}"
    return "Last hour" if hours == 1 else f"Last {counted(hours, 'hour')}"

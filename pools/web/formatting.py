"""How times, names and a machine's state are shown, by templates and by views that build their own HTML."""

from datetime import UTC, datetime

from django.utils.html import format_html
from django.utils.safestring import SafeString

from pools.status import wording
from pools.status.machine_rows import MachineRow
from topology.names import shorten


def _time(when: datetime, show: str, text: str) -> SafeString:
    """Nothing here needs escaping: it is all made from the time."""
    return SafeString(f'<time datetime="{when.isoformat("T", "seconds")}" data-show="{show}">{text}</time>')


def _since(when: datetime) -> str:
    return wording.duration((datetime.now(UTC) - when).total_seconds())


def age(when: datetime | None) -> str:
    """Such as "14 minutes"."""
    return _time(when, "age", _since(when)) if when else ""


def ago(when: datetime | None) -> str:
    """Such as "14 minutes ago"."""
    return _time(when, "ago", f"{_since(when)} ago") if when else ""


def moment(when: datetime | None) -> str:
    """The day and time, in the reader's zone."""
    return _time(when, "moment", f"{when.astimezone(UTC):%d %b %H:%M} UTC") if when else ""


def clock(when: datetime | None) -> str:
    """The time of day, in the reader's zone."""
    return _time(when, "clock", f"{when.astimezone(UTC):%H:%M} UTC") if when else ""


def short(name: str, most: int = 44) -> str:
    """A name that loses its middle if it is long, with the whole of it as a tooltip."""
    return name if len(name) <= most else format_html('<span title="{}">{}</span>', name, shorten(name, most))


def image_label(image: str, most: int) -> str:
    """A long path or address loses its start, since its end names the image."""
    return f"…{image[1 - most :]}" if len(image) > most and "/" in image else shorten(image, most)


def short_image(image: str, most: int = 44) -> str:
    """As `short`."""
    label = image_label(image, most)
    return image if label == image else format_html('<span title="{}">{}</span>', image, label)


def tone_of(member: MachineRow) -> str:
    """The status colour. A stuck drain, or a Node under pressure, must not look healthy."""
    state = member.state
    return "warn" if state.problem and state.state not in ("failed", "unknown") else state.state

"""A tile for each machine of a large pool."""

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from pools.status.machine_rows import MachineRow
from pools.web.formatting import tone_of

MOST_TILES = 2000
MOST_NAMED = 100


def tiles(members: list[MachineRow]) -> SafeString:
    """Built without a template, and in few bytes, since a pool can have a thousand."""
    return mark_safe(
        "".join(_tile(each, named=at < MOST_NAMED) for at, each in enumerate(members[:MOST_TILES]))
    )


def _tile(member: MachineRow, *, named: bool) -> str:
    if member.quiet:
        return "<u></u>" if member.status.up_to_date is False else "<i></i>"
    if not named:
        return f'<b class="tone {tone_of(member)}"></b>'
    return format_html(
        '<b class="tone {}" title="{}: {}"></b>', tone_of(member), member.name, member.state.label
    )

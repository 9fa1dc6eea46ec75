"""Fits the API's replies to a model: short, and plain about what is old or left out."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import urljoin

from capi_dashboard.terminal.client import DashboardClient, Json
from capi_dashboard.terminal.exits import TerminalError
from capi_dashboard.terminal.gaps import GAP_FIELDS, gap_warnings, outage_warning
from topology.text import safe_text

_PAGE_CHARACTERS = 30_000
_LONGEST_TEXT = 2000
_LONGEST_LIST = 50


def warnings_for(client: DashboardClient, reply: Json) -> list[str]:
    """Why a reply may be out of date or incomplete."""
    unchecked = []
    if "partial" not in reply:
        # Only some routes say how current the fleet's data is.
        try:
            fleet = client.get("pools", limit=1)
            reply = {name: fleet[name] for name in ("not_live", "partial")} | reply
        except TerminalError as error:
            unchecked = [f"whether the data is current could not be checked. {error}"]
    return [*gap_warnings(reply), *filter(None, [outage_warning(reply)]), *unchecked]


def one(client: DashboardClient, reply: Json, warnings: Sequence[str] = ()) -> Json:
    """The warnings come first, where a model reads them before the data."""
    said = {"warnings": [each[0].upper() + each[1:] for each in warnings]} if warnings else {}
    return _shown(client, said | {name: value for name, value in reply.items() if name not in GAP_FIELDS})


def page(
    client: DashboardClient, reply: Json, offset: int, left_out: Sequence[str], warnings: Sequence[str]
) -> Json:
    """As many of the items as fit, each without the fields in `left_out`."""
    items: list[Json] = []
    room = _PAGE_CHARACTERS
    for item in reply["items"]:
        brief = {name: value for name, value in item.items() if name not in left_out and value != ""}
        room -= len(json.dumps(shown := _shown(client, brief), ensure_ascii=False))
        if items and room < 0:
            break
        items.append(shown)
    count, end = reply["count"], offset + len(items)
    # Paging is by offset alone, since a timeline's `next` would skip the items that did not fit.
    rest = {name: value for name, value in reply.items() if name not in ("items", "next") and value != []}
    if warnings and not count:
        del rest["count"]
        return one(client, rest, [*warnings, "So finding nothing here does not show that there is nothing."])
    if len(items) < count:
        total = f"{count}{'' if reply.get('count_is_exact', True) else ' or more'}"
        more = f" Narrow the list, or ask again with offset {end}." if end < count else ""
        rest = {"cut": f"This is {len(items)} of {total}, from offset {offset}.{more}"} | rest
    return one(client, rest, warnings) | {"items": items}


def _shown(client: DashboardClient, record: Json) -> Json:
    shown: Json = _shortened(record)
    if shown.get("url"):
        shown["url"] = urljoin(client.address, shown["url"])
    return shown


def _shortened(value: Any) -> Any:
    """Characters that a person would not see are spelt out, so that no text is for the model alone."""
    if isinstance(value, dict):
        return {safe_text(name): _shortened(each) for name, each in value.items()}
    if isinstance(value, list):
        return [*map(_shortened, value[:_LONGEST_LIST]), *_cut(len(value) - _LONGEST_LIST, "more")]
    if isinstance(value, str):
        text = safe_text(value, lines=True)
        return " ".join([text[:_LONGEST_TEXT], *_cut(len(text) - _LONGEST_TEXT, "more characters")])
    return value


def _cut(excess: int, what: str) -> list[str]:
    return [f"[cut: {excess} {what}]"] if excess > 0 else []

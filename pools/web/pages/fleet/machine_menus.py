"""The Machines page's filters, with the number of machines that each choice would give."""

from collections import Counter
from html import escape
from typing import NamedTuple

from django.utils.safestring import SafeString, mark_safe

from pools.fleet.listing import version_order
from pools.fleet.machines import AGES, NOT_REPORTED, MachineListing, accepts
from pools.fleet.versions import typed_version
from pools.status.machine_rows import STATE_ORDER
from pools.status.wording import words
from pools.web.formatting import image_label
from pools.web.pages.fleet.machine_table import TITLES

MOST_CHOICES = 300
_FIRST = ("cluster", "pool", "zone", "age", "version", "os_image")
_MORE = ("image", "instance_type", "kernel", "runtime", "spot", "marked", "namespace", "management")
_TEXTS = {
    "age": AGES,
    "spot": {"true": "Spot", "false": "Not spot"},
    "marked": {"true": "Marked for deletion", "false": "Not marked"},
}


class CountedMenu(NamedTuple):
    name: str
    title: str
    chosen: str
    options: SafeString


class StateChip(NamedTuple):
    id: str
    text: str
    change: dict[str, str]
    current: bool
    faults: int = 0  # the reader is told when this grows


def counted_menus(listing: MachineListing) -> tuple[list[CountedMenu], list[CountedMenu]]:
    """Those that are always shown, and those that are folded away. One that is in use is never folded."""
    menus = [_menu(listing, name) for name in (*_FIRST, *_MORE)]
    shown = [each for each in menus if each.name in _FIRST or each.chosen]
    return shown, [each for each in menus if each not in shown]


def state_chips(listing: MachineListing) -> list[StateChip]:
    machines = listing.but_for("state", "attention")
    states, attention = listing.tally("state", machines), listing.tally("attention", machines)
    state, wanted = listing.filters.get("state"), listing.filters.get("attention")
    neither = {"state": "", "attention": ""}
    chips = [StateChip("all", f"All {len(machines):,}", neither, not (state or wanted))]
    for value, text in (("true", "Needs attention"), ("false", "Needs no attention")):
        if value == wanted or (value == "true" and attention[value]):
            change, faults = neither | {"attention": value}, attention[value] if value == "true" else 0
            chips.append(StateChip(value, f"{text} {attention[value]:,}", change, value == wanted, faults))
    return chips + [
        StateChip(each, f"{words(each)} {states[each]:,}", neither | {"state": each}, each == state)
        for each in STATE_ORDER
        if states[each] or each == state
    ]


def _menu(listing: MachineListing, name: str) -> CountedMenu:
    found, typed = listing.choices(name), listing.filters.get(name, "")
    counts = _versions(found) if name == "version" else dict(sorted(found.most_common(MOST_CHOICES)))
    if name in _TEXTS:
        counts = {value: counts[value] for value in (*_TEXTS[name], NOT_REPORTED) if counts.get(value)}
    spelt = str(typed_version(typed) or typed) if name == "version" else typed
    chosen = typed and next((value for value in counts if value.lower() == spelt), spelt)
    # An age is typed, and its choices are only suggestions.
    if chosen and name != "age":
        counts[chosen] = sum(count for value, count in found.items() if accepts(name, typed, value))
    texts = _TEXTS.get(name, {}) | {NOT_REPORTED: "Not reported"}
    if name == "image":
        texts = {value: image_label(value, 64) for value in counts} | texts
    # Built here, since a template takes 20 times as long over a few hundred options.
    options = [
        f'<option value="{escape(value)}"{" selected" * (value == chosen)}>'
        f"{escape(texts.get(value, value))} ({count:,})</option>"
        for value, count in counts.items()
    ]
    if len(found) > MOST_CHOICES:
        options.append(f"<option disabled>{len(found) - MOST_CHOICES:,} more: filter by name</option>")
    return CountedMenu(name, TITLES[name], chosen, mark_safe("".join(options)))


def _versions(found: Counter[str]) -> dict[str, int]:
    """Newest first, without vendors' suffixes, and each minor version before its patches."""
    counts: Counter[str] = Counter()
    for value in sorted(found, key=version_order, reverse=True):
        version = typed_version(value)
        for choice in dict.fromkeys(
            (str(version._replace(patch=None)), str(version)) if version else [value]
        ):
            counts[choice] += found[value]
    return dict(counts)

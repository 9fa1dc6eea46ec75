"""The form's rows of old and new values, and the values that it suggests for them."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from django import forms

from pools.campaigns.new_values import MAX_PAIRS, NewValues
from pools.campaigns.values import VARIABLE, in_words, nested, values_in
from pools.fleet.contents import Fleet
from pools.status.wording import counted
from topology.records.variables import as_text, listed
from topology.text import as_pasted

_MOST_SUGGESTED = 100


class ValueRow(NamedTuple):
    what: str = "image"  # a key of `pools.campaigns.values`
    old: str = ""
    new: str = ""


class _RowsInput(forms.Widget):
    """The page sends three lists. A draft keeps them as a list of rows."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[ValueRow]:
        if not hasattr(data, "getlist"):
            return [ValueRow(*each) for each in data.get(name) or ()]
        columns = (data.getlist(column) for column in ValueRow._fields)
        # One row too many is enough for the limit's message.
        return [ValueRow(*each) for each in zip_longest(*columns, fillvalue="")][: MAX_PAIRS + 1]


class ValueRowsField(forms.Field):
    widget = _RowsInput

    def prepare_value(self, value: Any) -> list[ValueRow]:
        return [ValueRow(*each) for each in value or ()] or [ValueRow()]


def as_values(rows: Iterable[ValueRow]) -> dict[str, Any]:
    """The `set` of a change. A row with neither value is left out."""
    pairs: dict[str, dict[str, str]] = {}
    for number, row in enumerate(rows, 1):
        old, new = as_pasted(row.old), as_pasted(row.new)
        if not (old or new):
            continue
        if row.what not in choices():
            raise forms.ValidationError(f"Choose what row {number} changes.")
        if not (old and new):
            raise forms.ValidationError(f"Row {number} needs both an old and a new value.")
        if pairs.setdefault(row.what, {}).setdefault(old, new) != new:
            raise forms.ValidationError(f"{old[:80]} is given two replacements.")
    if not pairs:
        raise forms.ValidationError("Give an old value and a new one.")
    return nested(pairs)


def rows_of(values: NewValues | None) -> list[ValueRow]:
    pairs = values.pairs if values else {}
    return [ValueRow(key, old, as_text(new)) for key, its in pairs.items() for old, new in its.items()]


def linked_rows(query: Mapping[str, str]) -> list[ValueRow]:
    """From a link such as ?image=OLD&new.image=NEW."""
    return [ValueRow(key, query[key], query.get(f"new.{key}", "")) for key in choices() if query.get(key)]


def with_another(rows: list[ValueRow]) -> list[ValueRow]:
    return [*rows, ValueRow(rows[-1].what) if rows else ValueRow()][:MAX_PAIRS]


def as_the_fleet_spells(rows: Iterable[ValueRow], fleet: Fleet) -> list[ValueRow]:
    """A list's filter ignores case, and a campaign does not."""
    known = values_in(fleet)
    return [
        row._replace(old=old)
        for row in rows
        for old in [each for each in known[row.what] if each.lower() == row.old.strip().lower()] or [row.old]
    ]


def choices() -> dict[str, str]:
    keys = ("image", "instance_type", "class", *(VARIABLE + name for name in listed()))
    return {key: in_words(key)[0].upper() + in_words(key)[1:] for key in keys}


def suggestions(fleet: Fleet) -> dict[str, list[tuple[str, str]]]:
    """By key, the values that the fleet runs, commonest first, each with how many run it."""
    known = values_in(fleet)
    return {
        key: [
            (value, counted(count, "cluster" if key == "class" else "pool"))
            for value, count in known[key].most_common(_MOST_SUGGESTED)
        ]
        for key in choices()
    }

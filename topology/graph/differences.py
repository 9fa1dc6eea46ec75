"""Finds what differs between two versions of a collection whose unchanged items are the same objects.

A pool can hold thousands of records, so these run no Python code for an item that is unchanged.
"""

from collections.abc import Collection, Mapping
from itertools import compress
from operator import is_not
from typing import TypeVar

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


def changed_items(before: Collection[_Item], after: Collection[_Item]) -> tuple[list[_Item], list[_Item]]:
    """Those that are only in `before`, and those that are only in `after`."""
    if before is after:
        return [], []
    if len(before) == len(after):
        moved = list(map(is_not, before, after))
        before, after = list(compress(before, moved)), list(compress(after, moved))
    old, new = (dict(zip(map(id, each), each, strict=True)) for each in (before, after))
    return [old[each] for each in old.keys() - new.keys()], [new[each] for each in new.keys() - old.keys()]


def changed_keys(before: Mapping[_Key, object], after: Mapping[_Key, object]) -> set[_Key]:
    """Those that were added, removed or given another value."""
    if before is after:
        return set()
    changed = set(compress(after, map(is_not, after.values(), map(before.get, after))))
    added = sum(key not in before for key in changed)
    return changed if len(before) + added == len(after) else changed | (before.keys() - after.keys())

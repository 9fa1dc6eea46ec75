"""Finds labels and annotations that look like the mark for deletion, and that Cluster API does not read."""

import re
from difflib import SequenceMatcher
from functools import lru_cache

from topology.records import keys
from topology.records.raw import Raw, mapping

_MEANT_AS_A_MARK = re.compile(r"(delete|remove)(machine|node|me|first)s?|(machine|node)delete")
_MOST = 3


def read_false_marks(raw: Raw) -> tuple[str, ...]:
    """Such as "annotation example.com/delete-me". Keys only: a value can hold anything."""
    annotations = mapping(raw, "metadata.annotations")
    if keys.MARK in annotations:
        return ()
    places = (("annotation", annotations), ("label", mapping(raw, "metadata.labels")))
    return tuple(f"{place} {key}" for place, found in places for key in found if _is_alike(key))[:_MOST]


@lru_cache(maxsize=1024)
def _is_alike(key: str) -> bool:
    name = re.sub("[^a-z]", "", key.rpartition("/")[2].lower())
    return bool(_MEANT_AS_A_MARK.fullmatch(name)) or SequenceMatcher(a=name, b="deletemachine").ratio() > 0.87

"""Writes new values as YAML, in the manner of the document that gets them."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from capi_dashboard.checkout.syntax import resolve

_PLAIN = re.compile(r"[\w/](?:[\w./:@+=-]*[\w/=])?", re.ASCII)


class Indents(NamedTuple):
    mapping: int = 2
    dash: int = 2


def inline(value: Any, quote: str = "") -> str:
    """On one line. `quote` is the mark that text should have, even where it needs none."""
    if isinstance(value, dict):
        pairs = (f"{inline(key, quote)}: {inline(each, quote)}" for key, each in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(inline(each, quote) for each in value) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if quote == "'" and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    if not quote and _needs_no_quotes(value):
        return value
    escaped = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in escaped)


def is_nested(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value)


def block(value: Any, indents: Indents) -> Iterator[str]:
    """The lines of a mapping or a list that is not empty."""
    if isinstance(value, list):
        for item in value:
            first, *rest = block(item, indents) if is_nested(item) else [inline(item)]
            yield from (f"- {first}", *(f"  {line}" for line in rest))
        return
    for key, each in value.items():
        if is_nested(each):
            yield f"{inline(key)}:"
            yield from below_key(each, indents)
        else:
            yield f"{inline(key)}: {inline(each)}"


def below_key(value: Any, indents: Indents) -> Iterator[str]:
    margin = " " * (indents.dash if isinstance(value, list) else indents.mapping)
    return (margin + line for line in block(value, indents))


def _needs_no_quotes(text: str) -> bool:
    """kubectl reads YAML 1.1, in which `no`, `y` and `1:30` are not text. Kustomize reads YAML 1.2."""
    if (
        not _PLAIN.fullmatch(text)
        or text.lower() in ("y", "n")
        or resolve(text.replace("_", "")) != text.replace("_", "")
    ):
        return False
    try:
        return bool(yaml.safe_load(text) == text)
    except ValueError:  # It looks like a date, and is none.
        return False

"""Reads one YAML document, with the position of every value in its text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

Steps = tuple[str | int, ...]

_MARKER = re.compile(r"^(?=---(?:\s|\Z))", re.MULTILINE)
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
_TABS = re.compile(r"(?<=\S)[ \t]++|(?<![ \t])[ \t]++(?=#|\r?$)", re.MULTILINE)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(?:0x[\da-fA-F_]+|0o?[0-7_]+|0b[01_]+|[1-9][\d_]{0,99}|0)", re.ASCII)
_FLOAT = re.compile(r"[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:[eE][-+]?\d+)?", re.ASCII)
# A few lines of aliases can stand for billions of values.
_MOST_ALIASED = 100_000
_DEEPEST = 100


class YamlError(Exception):
    def __init__(self, problem: str, line: int = 0) -> None:
        super().__init__(problem)
        self.line = line


@dataclass(slots=True)
class Syntax:
    """A value. `start` is after its anchor and tag, and `end` is before any comment that follows it."""

    data: Any
    start: int
    end: int
    style: str = ""  # a scalar's quote or block indicator, or "flow", or "alias"
    size: int = 1
    children: dict[Any, "Syntax"] = field(default_factory=dict)  # by key or index, without merged keys
    keys: dict[Any, "Syntax"] = field(default_factory=dict)


def split_documents(text: str) -> list[str]:
    """Each begins with its own `---`, so joining them gives the text again."""
    return _MARKER.split(text)


@cache
def parse(document: str) -> Syntax:
    """The result is shared, so never change it."""
    if re.search(r"\r(?!\n)", document):
        raise YamlError("a line ends in a carriage return alone")
    try:
        stream = list(YAML(typ="safe", pure=True).parse(document))
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        # YAML allows a tab between tokens, and ruamel.yaml does not. A space keeps every position.
        if (spaced := _TABS.sub(lambda tabs: " " * len(tabs[0]), document)) != document:
            return parse(spaced)
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it has a character that YAML does not allow"
        raise YamlError(problem, mark.line if mark else 0) from None
    if sum(isinstance(each, events.DocumentStartEvent) for each in stream) > 1:
        raise YamlError("a document does not begin with --- on a line of its own")
    if len(stream) == 2:
        return Syntax(None, 0, 0)
    return _Composer(document, iter(stream[3:])).compose(stream[2], 0)


def resolve(plain: str) -> Any:
    """An unquoted scalar's value, as Kustomize reads it."""
    if plain.lower() in _WORDS and plain in (plain.lower(), plain.title(), plain.upper()):
        return _WORDS[plain.lower()]
    if _INTEGER.fullmatch(plain):
        try:
            return int(re.sub(r"^([-+]?)0(?=\d)", r"\g<1>0o", plain.replace("_", "")), 0)
        except ValueError:
            return plain
    return float(plain) if _FLOAT.fullmatch(plain) else plain


def same(one: Any, other: Any) -> bool:
    """Equality in which true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(each, other[key]) for key, each in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


class _Composer:
    """ruamel.yaml's own composer forgets where an alias stands."""

    def __init__(self, text: str, stream: Iterator[Any]) -> None:
        self._text, self._stream = text, stream
        self._anchors: dict[str, Syntax] = {}
        self._aliased = 0

    def compose(self, event: Any, depth: int) -> Syntax:
        if depth > _DEEPEST:
            raise YamlError("it is nested too deeply", event.start_mark.line)
        if isinstance(event, events.AliasEvent):
            return self._alias(event)
        node = self._scalar(event) if isinstance(event, events.ScalarEvent) else self._nested(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, event: Any) -> Syntax:
        if not (target := self._anchors.get(event.anchor)):
            raise YamlError(f"the alias *{event.anchor} has no anchor", event.start_mark.line)
        self._aliased += target.size
        if self._aliased > _MOST_ALIASED:
            raise YamlError("its aliases stand for too many values", event.start_mark.line)
        return Syntax(target.data, event.start_mark.index, event.end_mark.index, "alias", target.size)

    def _scalar(self, event: Any) -> Syntax:
        start, end = event.start_mark.index, event.end_mark.index
        if (event.anchor or event.tag) and (properties := _PROPERTIES.match(self._text, start, end)):
            start = properties.end() if event.value or event.style else end
        written = self._text[start:end]
        if event.style in ("|", ">"):
            keeps_blank_lines = "+" in written.split()[0]
            end = start + len(re.sub(r"\r?\n\Z", "", written) if keeps_blank_lines else written.rstrip())
        is_text = event.style or str(event.tag).endswith(":str")
        return Syntax(event.value if is_text else resolve(event.value), start, end, event.style or "")

    def _nested(self, opening: Any, depth: int) -> Syntax:
        parts = []
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            parts.append(self.compose(event, depth + 1))
        node = Syntax(None, opening.end_mark.index, 0, size=1 + sum(each.size for each in parts))
        if isinstance(opening, events.SequenceStartEvent):
            node.data, node.children = [each.data for each in parts], dict(enumerate(parts))
        else:
            self._fill(node, parts, opening.start_mark.line)
        if opening.flow_style:
            node.start, node.end, node.style = node.start - 1, event.end_mark.index, "flow"
            return node
        # A list that is not indented is reported after its first dash.
        node.start -= isinstance(node.data, list) and not self._text.startswith("-", node.start)
        node.end = parts[-1].end
        return node

    def _fill(self, node: Syntax, parts: list[Syntax], line: int) -> None:
        node.data = {}
        for key, value in zip(parts[::2], parts[1::2], strict=True):
            if isinstance(key.data, dict | list):
                raise YamlError("a key is not text", line)
            if (name := str(key.data)) in node.keys:
                raise YamlError(f"the key {name} is given twice", line)
            if value.start == value.end and (colon := re.compile(r"[ \t]*:").match(self._text, key.end)):
                # An empty value is reported where the next thing starts.
                properties = re.compile(r"(?:[ \t]+[&!]\S*)*").match(self._text, colon.end())
                value.start = value.end = (properties or colon).end()
            node.keys[name], node.children[name] = key, value
            if name != "<<" or key.style:
                node.data[name] = value.data
                continue
            for merged in value.data if isinstance(value.data, list) else [value.data]:
                node.data = (merged if isinstance(merged, dict) else {}) | node.data

"""Reads the YAML and JSON files that users write, within limits on size, nesting and aliases."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from msgspec import inspect

MAX_DEPTH = 100
# What aliases may add to a file once they are written out, in characters.
MAX_ALIASED = 1_000_000
_TOO_DEEP = f"it is nested too deeply (over {MAX_DEPTH} levels)"
_PLAINER = {
    # Some builds of libyaml have a limit of their own, which their lookahead reaches before ours.
    "exceeded maximum nesting depth": _TOO_DEEP,
    "found character that cannot start any token": "a tab, `, @ or % cannot stand here. Indent with spaces",
    "mapping values are not allowed in this context": (
        "a key cannot start here. Check the indentation, and that a plain space follows each key's colon"
    ),
}
_Entry = TypeVar("_Entry")
# No model takes a longer list, so `msgspec.convert` is left to refuse one.
_MOST_ITEMS = 10_000
_TAG = "tag:yaml.org,2002:"
YES_OR_NO = {"yes": True, "on": True, "no": False, "off": False}
_DECIMAL = re.compile(r"[-+]?[0-9]{1,18}(\.[0-9]{1,18})?")


class DocumentError(Exception):
    """The message names the file and the cause. It quotes no value, since one may be a credential."""


class _AsWritten(yaml.CSafeLoader):
    """YAML 1.1 reads 010 as 8, 1:30 as 90, 1.30 as 1.3 and no as false. Here these, and dates, stay text."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        match tag.removeprefix(_TAG):
            case "int" | "float":
                is_exact = str(_decimal(value)) == value
            case "bool":
                is_exact = value.lower() not in YES_OR_NO
            case other:
                is_exact = other not in ("timestamp", "value")
        return tag if is_exact else f"{_TAG}str"


def _decimal(text: str) -> float | None:
    if not _DECIMAL.fullmatch(text):
        return None
    return float(text) if "." in text else int(text)


def as_declared(value: Any, model: type) -> Any:
    """Reads 010 as ten where `model` has a number, and no as false where it has a switch.

    Raises ValueError for a number that is not in decimals. Other faults are left for `msgspec.convert`.
    """
    return _declared(value, inspect.type_info(model), "")


def _declared(value: Any, expected: inspect.Type, path: str) -> Any:
    choices = expected.types if isinstance(expected, inspect.UnionType) else (expected,)
    takes_text = any(isinstance(each, inspect.StrType) for each in choices)
    for choice in choices:
        match value, choice:
            case dict(), inspect.StructType(fields=fields):
                types = {each.encode_name: each.type for each in fields}
                return {
                    key: _declared(each, types[key], f"{path}.{key}") if key in types else each
                    for key, each in value.items()
                }
            case dict(), inspect.DictType(value_type=inner):
                return {key: _declared(each, inner, f"{path}.{key}") for key, each in value.items()}
            case list(), inspect.CollectionType(item_type=inner) if len(value) <= _MOST_ITEMS:
                return [_declared(each, inner, f"{path}[{index}]") for index, each in enumerate(value)]
            case str(), inspect.BoolType() if not takes_text:
                return YES_OR_NO.get(value.lower(), value)
            case str(), inspect.IntType() | inspect.FloatType() if not takes_text:
                if (number := _decimal(value.strip())) is None:
                    raise ValueError(f"`{path[1:]}` must be a number in plain decimals, such as 90")
                return number
    return value


def read_documents(path: Path, origin: str, limit: int = 1_000_000, *, strict: bool = True) -> list[Any]:
    """The documents of a file of up to `limit` bytes. `origin` starts messages: "The profile file a.yaml"."""
    return parse_documents(_read(path, origin, limit), origin, strict=strict)


def read_list(
    path: Path, origin: str, noun: str, read: Callable[[Any], _Entry], most: int
) -> Iterator[_Entry]:
    """For a file with one list, such as `routes` for the noun "route". `read` may raise ValueError."""
    entries = []
    for document in read_documents(path, origin):
        if not isinstance(document, dict) or list(document) != [f"{noun}s"]:
            raise DocumentError(f"{origin} must have one key at the top, `{noun}s`, with a list of {noun}s.")
        if not isinstance(listed := document[f"{noun}s"] or [], list):
            raise DocumentError(f"{origin}: `{noun}s` must be a list. Start each {noun} with a dash.")
        entries += listed
    if len(entries) > most:
        raise DocumentError(f"{origin} has more than {most} {noun}s.")
    for number, entry in enumerate(entries, 1):
        try:
            yield read(entry)
        except ValueError as error:
            raise DocumentError(f"{origin}, {noun} {number}: {error}") from None


def _read(path: Path, origin: str, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except FileNotFoundError as error:
        raise DocumentError(f"{origin}: {error.strerror}. Check the path.") from None
    except OSError as error:
        raise DocumentError(
            f"{origin} cannot be read: {error.strerror}. Check the path and its permissions."
        ) from None
    if len(content) > limit:
        raise DocumentError(
            f"{origin} is over the limit of {limit // 1_000_000} MB. Check that it is the right file."
        )
    return content


def parse_documents(content: bytes, origin: str, *, strict: bool = True, aliases: bool = True) -> list[Any]:
    """Every document that is not empty, from UTF-8, or from UTF-16 with a byte order mark.

    Without `strict` it reads as kubectl does: YAML 1.1, in which the last of a repeated key wins.
    """
    loader = _AsWritten if strict else yaml.CSafeLoader
    invalid = f"{origin} is not valid YAML or JSON"
    try:
        _check_shape(content, strict, aliases)
        return [document for document in yaml.load_all(content, loader) if document is not None]
    except yaml.reader.ReaderError as error:
        raise DocumentError(
            f"{invalid}: byte {error.position + 1} cannot be decoded as text. Save the file as UTF-8."
        ) from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise DocumentError(f"{invalid}{place}: {_problem(error)}.") from None
    # PyYAML lets these through for values such as 2024-13-45 and `!!bool maybe`.
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError):
        raise DocumentError(
            f"{invalid}: a date, number or tagged value cannot be read. Put it in quotes."
        ) from None


def _problem(error: yaml.MarkedYAMLError) -> str | None:
    # The C parser's messages are fixed phrases. The constructor's quote the content.
    if isinstance(error, yaml.constructor.ConstructorError):
        return "a tag or key cannot be read"
    return _PLAINER.get(error.problem or "", error.problem)


@dataclass(slots=True)
class _Extent:
    """How large and deep a node is with its aliases written out."""

    anchor: str | None
    size: int = 1
    depth: int = 0
    children: int = 0
    is_mapping: bool = False
    keys: set[str] = field(default_factory=set)


def _check_shape(content: bytes, strict: bool, aliases: bool) -> None:
    """Reads events only. Building nodes recurses in C, where deep nesting would crash the process."""
    parents = [_Extent(None)]
    anchored: dict[str | None, _Extent] = {}
    aliased = 0
    for event in yaml.parse(content, yaml.CSafeLoader):
        parent = parents[-1]
        if strict and getattr(event, "tag", None) not in (None, f"{_TAG}str"):
            raise _refusal("tags are not accepted (quote a leading !)", event)
        if isinstance(event, yaml.CollectionStartEvent):
            anchored.pop(event.anchor, None)
            parents.append(_Extent(event.anchor, is_mapping=isinstance(event, yaml.MappingStartEvent)))
            _check_depth(len(parents) - 1, event)
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            node = parents.pop()
            node.depth += 1
        elif isinstance(event, yaml.ScalarEvent):
            node = _Extent(event.anchor, size=1 + len(event.value))
            if strict and parent.is_mapping and parent.children % 2 == 0:
                # Both formats would silently keep the last, as when a list item's dash is forgotten.
                if event.value in parent.keys:
                    raise _refusal(f"it has the key {event.value[:80]} twice in one place", event)
                parent.keys.add(event.value)
        elif isinstance(event, yaml.AliasEvent):
            if not aliases:
                raise _refusal("aliases are not accepted here", event)
            if event.anchor not in anchored:
                raise _refusal("an alias needs a complete anchor before it (quote a leading *)", event)
            node = anchored[event.anchor]
            aliased += node.size
            if aliased > MAX_ALIASED:
                raise _refusal(f"its aliases expand to over {MAX_ALIASED:,} characters", event)
            _check_depth(len(parents) - 1 + node.depth, event)
        else:
            continue
        if node.anchor:
            anchored[node.anchor] = node
        parent = parents[-1]
        parent.size += node.size
        parent.depth = max(parent.depth, node.depth)
        parent.children += 1


def _check_depth(depth: int, event: yaml.Event) -> None:
    if depth > MAX_DEPTH:
        raise _refusal(_TOO_DEEP, event)


def _refusal(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)

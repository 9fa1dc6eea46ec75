"""Reads the YAML and JSON files that users write, within limits on size, nesting and aliases."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml

MAX_DEPTH = 100
# What aliases may add to a file once they are written out, in characters.
MAX_ALIASED = 1_000_000
_TOO_DEEP = f"it is nested too deeply (over {MAX_DEPTH} levels)"
_Entry = TypeVar("_Entry")


class DocumentError(Exception):
    """The message names the file and the cause. It quotes no value, since one may be a credential."""


def read_documents(path: Path, origin: str, limit: int = 1_000_000, *, unique_keys: bool = True) -> list[Any]:
    """The documents of a file of up to `limit` bytes. `origin` starts messages: "The profile file a.yaml"."""
    return parse_documents(_read(path, origin, limit), origin, unique_keys=unique_keys)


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


def parse_documents(
    content: bytes, origin: str, *, unique_keys: bool = True, aliases: bool = True
) -> list[Any]:
    """Every document that is not empty, from UTF-8, or from UTF-16 with a byte order mark."""
    invalid = f"{origin} is not valid YAML or JSON"
    try:
        _check_shape(content, unique_keys, aliases)
        return [document for document in yaml.load_all(content, yaml.CSafeLoader) if document is not None]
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
    # Some builds of libyaml have a limit of their own, which their lookahead reaches before ours.
    return _TOO_DEEP if error.problem == "exceeded maximum nesting depth" else error.problem


@dataclass(slots=True)
class _Extent:
    """How large and deep a node is with its aliases written out."""

    anchor: str | None
    size: int = 1
    depth: int = 0
    children: int = 0
    is_mapping: bool = False
    keys: set[str] = field(default_factory=set)


def _check_shape(content: bytes, unique_keys: bool, aliases: bool) -> None:
    """Reads events only. Building nodes recurses in C, where deep nesting would crash the process."""
    parents = [_Extent(None)]
    anchored: dict[str | None, _Extent] = {}
    aliased = 0
    for event in yaml.parse(content, yaml.CSafeLoader):
        parent = parents[-1]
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
            if unique_keys and parent.is_mapping and parent.children % 2 == 0:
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

"""Changes one value in a YAML document's text, and leaves every other character as it is."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from capi_dashboard.checkout.spelling import Indents, below_key, block, inline, is_nested
from capi_dashboard.checkout.syntax import Steps, Syntax, YamlError, parse, same, split_documents

ABSENT: Any = object()

_BLANK_OR_COMMENT = re.compile(r"(?:\s|#[^\n]*)*")


class EditError(Exception):
    """The text cannot be changed so that only this value differs."""


class AliasError(EditError):
    """The value is written once, and used in several places."""


def edit(document: str, steps: Steps, value: Any) -> str:
    """Sets, adds or, with ABSENT, removes the value. The index after a list's last adds an item."""
    before = parse(document).data
    edited = document
    try:
        for path, each in differences(data_at(before, steps), value, steps):
            edited = _Editor(edited).put(path, each)
        if same(parse(edited).data, with_value(before, steps, value)):
            return edited
    except YamlError:
        pass
    raise AliasError if _has_alias(parse(document)) else EditError


def edit_embedded(document: str, holder: Steps, index: int, steps: Steps, value: Any) -> str:
    """The same, in document `index` of the YAML that the text at `holder` holds, as an inline patch does."""
    node = _Editor(document).trail(holder)[-1]

    def edited(text: str) -> str:
        documents = split_documents(text)
        documents[index] = edit(documents[index], steps, value)
        return "".join(documents)

    def contents(text: str) -> list[Any]:
        return [parse(each).data for each in split_documents(text)]

    wanted = edited(node.data)
    if node.style not in ("|", ">"):
        return edit(document, holder, wanted)
    start = document.index("\n", node.start) + 1
    end = _line_end(document, node.end)
    try:
        result = document[:start] + _dedented(document[start:end], edited) + document[end:]
        text = data_at(parse(result).data, holder)
        is_exact = same(parse(result).data, with_value(parse(document).data, holder, text))
        if is_exact and same(contents(text), contents(wanted)):
            return result
    except (YamlError, IndexError):
        pass
    raise EditError


def newline_of(text: str) -> str:
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def data_at(data: Any, steps: Steps) -> Any:
    for step in steps:
        if isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
        else:
            data = data.get(step, ABSENT) if isinstance(data, dict) else ABSENT
    return data


def with_value(data: Any, steps: Steps, value: Any) -> Any:
    """A copy. Only the last step may be missing."""
    if not steps:
        return value
    step = steps[0]
    inner = with_value(data_at(data, steps[:1]), steps[1:], value)
    if isinstance(step, int):
        return [*data[:step], *([] if inner is ABSENT else [inner]), *data[step + 1 :]]
    return {key: each for key, each in (data | {step: inner}).items() if each is not ABSENT}


def differences(old: Any, new: Any, steps: Steps = ()) -> Iterator[tuple[Steps, Any]]:
    """The smallest edits that make `old` into `new`, in an order in which they can be made."""
    if is_nested(old) and is_nested(new) and type(old) is type(new):
        keys: Iterable[Any]
        if isinstance(old, dict):
            keys = new | old
        else:
            keys = [*range(len(new)), *reversed(range(len(new), len(old)))]
        for key in keys:
            yield from differences(data_at(old, (key,)), data_at(new, (key,)), (*steps, key))
    elif not same(old, new):
        yield steps, new


def _dedented(text: str, change: Callable[[str], str]) -> str:
    margin = re.search(r"^( *)\S", text, re.MULTILINE)
    spaces = margin[1] if margin else ""
    changed = change(re.sub(rf"(?m)^{spaces}(?=.*\S)", "", text))
    return re.sub(r"(?m)^(?=.*\S)", spaces, changed)


def _has_alias(node: Syntax) -> bool:
    return node.style == "alias" or any(map(_has_alias, node.children.values()))


def _line_end(text: str, position: int) -> int:
    found = re.compile(r"\r?\n").search(text, position)
    return found.start() if found else len(text)


class _Editor:
    def __init__(self, text: str) -> None:
        self._text, self._root, self._newline = text, parse(text), newline_of(text)

    def trail(self, steps: Steps) -> list[Syntax]:
        nodes = [self._root]
        for step in steps:
            if step not in nodes[-1].children or nodes[-1].children[step].style == "alias":
                raise AliasError
            nodes.append(nodes[-1].children[step])
        return nodes

    def put(self, steps: Steps, value: Any) -> str:
        if not steps:
            raise EditError
        parent, step = self.trail(steps[:-1])[-1], steps[-1]
        if data_at(parent.data, (step,)) is ABSENT:
            addition = [value] if isinstance(step, int) else {step: value}
            return self._add(parent, addition) if parent.children else self.put(steps[:-1], addition)
        node = self.trail(steps)[-1]
        if value is not ABSENT:
            return self._replace(parent, step, node, value)
        if len(parent.children) == 1:
            # Left with no value it would be null, which in a patch deletes the whole section.
            return self.put(steps[:-1], type(parent.data)())
        return self._remove_inline(parent, step) if parent.style == "flow" else self._remove(parent, step)

    def _replace(self, parent: Syntax, step: str | int, node: Syntax, value: Any) -> str:
        text, start, end = self._text, node.start, node.end
        if node.style in ("|", ">") and isinstance(value, str) and re.fullmatch(r"[!-~]+", value):
            header, _, body = text[start:end].partition("\n")
            if "-" in header.split()[0] and body:
                return self._splice(end - len(body.lstrip()), end, value)
        quote = node.style if node.style in ("'", '"') else self._quote(parent)
        is_under_key = parent.style != "flow" and isinstance(step, str)
        if is_under_key and is_nested(value) and not (node.style == "flow" and node.children):
            lines = self._lines(self._column(parent.start), below_key(value, self._indents()))
            comment = text[end : _line_end(text, end)]
            return self._splice(self._after_colon(parent, step), end + len(comment), comment + lines)
        if is_under_key and node.children and node.style != "flow":
            colon = self._after_colon(parent, step)
            comments = text[colon : text.rfind("\n", 0, start)].removesuffix("\r")
            return self._splice(colon, _line_end(text, end), f" {inline(value)}{comments}")
        return self._splice(start, end, " " * (start == end) + inline(value, quote))

    def _add(self, parent: Syntax, addition: Any) -> str:
        if parent.style != "flow":
            end = _line_end(self._text, parent.end)
            lines = self._lines(self._column(parent.start), block(addition, self._indents()))
            return self._splice(end, end, lines)
        last = list(parent.children)[-1]
        start, end = self._entry_start(parent, last), parent.children[last].end
        margin = self._margin(start)
        gap = " " if margin.strip() else self._newline + margin
        return self._splice(end, end, f",{gap}{inline(addition, self._quote(parent))[1:-1]}")

    def _remove(self, parent: Syntax, step: str | int) -> str:
        start, end = self._entry_start(parent, step), _line_end(self._text, parent.children[step].end)
        margin = self._margin(start)
        if margin.strip():
            # It follows a list's dash. The next entry moves up to that, unless a comment is between.
            following = self._entry_start(parent, list(parent.children)[1])
            if self._text[end:following].strip():
                return self._splice(start - len(margin) + len(margin.rstrip()), end, "")
            return self._splice(start, following, "")
        start -= len(margin)
        if end < len(self._text):
            return self._splice(start, self._text.index("\n", end) + 1, "")
        return self._text[:start].removesuffix("\n").removesuffix("\r")

    def _remove_inline(self, parent: Syntax, step: str | int) -> str:
        steps = list(parent.children)
        index = steps.index(step)
        start, end = self._entry_start(parent, step), parent.children[step].end
        if index + 1 < len(steps):
            following = self._entry_start(parent, steps[index + 1])
            comment = re.compile(r"\n\s*(?=#)").search(self._text, end, following)
            return self._splice(start, comment.end() if comment else following, "")
        previous = parent.children[steps[index - 1]].end
        between = self._text[previous:start]
        return self._splice(start if "#" in between else previous, end, "")

    def _entry_start(self, parent: Syntax, step: str | int) -> int:
        """Where its key or its dash is."""
        if isinstance(step, str):
            return parent.keys[step].start
        if parent.style == "flow":
            return parent.children[step].start
        gap = _BLANK_OR_COMMENT.match(self._text, parent.children[step - 1].end if step else parent.start)
        assert gap
        return gap.end()

    def _after_colon(self, parent: Syntax, step: str | int) -> int:
        return self._text.index(":", parent.keys[step].end) + 1

    def _quote(self, parent: Syntax) -> str:
        """JSON must stay JSON."""
        first = next(iter(self._root.keys.values()), None) or next(iter(parent.keys.values()), None)
        return '"' if parent.style == "flow" and first and first.style == '"' else ""

    def _indents(self) -> Indents:
        found: dict[type, int] = {}
        nodes = [self._root]
        for node in nodes:
            for child in node.children.values():
                if child.children and child.style != "flow":
                    nodes.append(child)
                    if node.keys:
                        found.setdefault(
                            type(child.data), self._column(child.start) - self._column(node.start)
                        )
        return Indents(found.get(dict, 2), found.get(list, found.get(dict, 2)))

    def _margin(self, position: int) -> str:
        return self._text[self._text.rfind("\n", 0, position) + 1 : position]

    def _column(self, position: int) -> int:
        return len(self._margin(position))

    def _lines(self, column: int, lines: Iterable[str]) -> str:
        return "".join(self._newline + " " * column + line for line in lines)

    def _splice(self, start: int, end: int, new: str) -> str:
        return self._text[:start] + new + self._text[end:]

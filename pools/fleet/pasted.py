"""Splits a pasted list, spreadsheet range or notice into entries, each of which is about one machine."""

import re
from typing import NamedTuple

from pools.fleet.errors import InputError
from pools.fleet.mentions import Mention, mentions_in, plain_text
from pools.fleet.naming import ExactHits, is_machine

MOST_ENTRIES = 1000
_MOST_WORDS = 40 * MOST_ENTRIES
_TOO_MANY = f"At most {MOST_ENTRIES:,} entries can be looked up at once. Split the list."

_CELL_BREAK = re.compile(r"[\t,;|]| {2,}")
_BULLET = re.compile(r"\s*(\d{1,4}[.)]|[-*\u2022])\s+")
_HEADINGS = re.compile(r"(^|[^a-z])(name|id|ip|node|machine|instance|host|address|resource|server|vm|arn)")
_KEY = re.compile(r"\b([A-Za-z_]{1,40})\"?\s?(?:=|: )")
_NODE_ROW = re.compile(r"\S+\s+(Not)?Ready\b")

_Cell = list[Mention]


class PastedEntry(NamedTuple):
    text: str
    mentions: list[Mention]


class PastedLine(NamedTuple):
    cells: list[_Cell]
    is_record: bool  # an alert's labels, or a row of `kubectl get nodes`

    @property
    def mentions(self) -> list[Mention]:
        return [each for cell in self.cells for each in cell]


class PastedList:
    """Raises InputError if it is too long. Look up its `terms`, then ask for its `entries`."""

    def __init__(self, text: str) -> None:
        lines = [line for line in plain_text(text).splitlines() if any(map(str.isalnum, line))]
        # One more for a header, and a few for the sentences around a list.
        if (
            len(lines) > MOST_ENTRIES + 50
            or len(re.split(r"[^\w.:/-]+", text, maxsplit=_MOST_WORDS)) > _MOST_WORDS
        ):
            raise InputError(_TOO_MANY)
        self._lines = [line for line in map(_read_line, lines) if line.mentions]
        self.terms = {each.term for line in self._lines for each in line.mentions}

    def entries(self, exact: ExactHits) -> tuple[list[PastedEntry], list[str]]:
        """The entries without repeats, and the words that were taken for no entry's."""
        lines, header = self._lines, None
        if _is_header(lines, exact):
            header, *lines = lines
        is_table = _is_table(lines, header, exact)
        entries: list[PastedEntry] = []
        for line in lines:
            if line.is_record or is_table:
                entries += _record(line, exact, always=is_table)
            else:
                entries += (entry for cell in line.cells for entry in _listed(cell, line, exact))
        distinct = {tuple(each[1:] for each in entry.mentions): entry for entry in reversed(entries)}
        if len(distinct) > MOST_ENTRIES:
            raise InputError(_TOO_MANY)
        kept = set(map(id, distinct.values()))
        used = {each for entry in entries for each in entry.mentions}
        skipped = (each.text for line in self._lines for each in line.mentions if each not in used)
        return [entry for entry in entries if id(entry) in kept], list(dict.fromkeys(skipped))


def _read_line(line: str) -> PastedLine:
    if bullet := _BULLET.match(line):
        line = line[bullet.end() :]
    keys = _KEY.findall(line)
    is_record = 1 < len(keys) == len(set(keys)) or bool(_NODE_ROW.match(line.strip()))
    return PastedLine([mentions_in(cell) for cell in _CELL_BREAK.split(line.strip())], is_record)


def _machines(mention: Mention, exact: ExactHits) -> set[tuple[str, str, str]]:
    hits = () if mention.is_small_number else exact.get(mention.term, ())
    return {(hit.management, hit.namespace, hit.name) for hit in hits if is_machine(hit)}


def _may_be_a_machine(mention: Mention, exact: ExactHits) -> bool:
    """The name of a pool or a cluster may look like one."""
    return bool(_machines(mention, exact)) if mention.term in exact else mention.looks_like_a_machine


def _is_header(lines: list[PastedLine], exact: ExactHits) -> bool:
    first = lines[0].mentions if len(lines) > 1 else []
    if any(_may_be_a_machine(each, exact) for each in first):
        return False
    return any(_HEADINGS.search(each.term.rpartition("-")[2]) for each in first)


def _is_table(lines: list[PastedLine], header: PastedLine | None, exact: ExactHits) -> bool:
    """Whether each line describes one machine, as opposed to listing several."""
    headings = {tuple(cell) for cell in header.cells if cell} if header else set()
    if len(headings) > 1 and header and any(len(line.cells) >= len(header.cells) for line in lines):
        return True
    if len(lines) < 2 or len({len(line.cells) for line in lines}) != 1 or len(lines[0].cells) < 2:
        return False
    rows = [[found for each in line.mentions if (found := _machines(each, exact))] for line in lines]
    if several := [row for row in rows if len(row) > 1]:
        return 2 * sum(bool(set.intersection(*row)) for row in several) >= len(several)
    columns = zip(*(line.cells for line in lines), strict=True)
    return (
        sum(any(_may_be_a_machine(each, exact) for cell in cells for each in cell) for cells in columns) == 1
    )


def _record(line: PastedLine, exact: ExactHits, *, always: bool) -> list[PastedEntry]:
    mentions = line.mentions
    likely = [each for each in mentions if _may_be_a_machine(each, exact)]
    if not (likely or always):
        return []
    best = min(likely or mentions, key=lambda each: not (_machines(each, exact) or each.is_cloud_id))
    return [PastedEntry(best.text, mentions)]


def _listed(cell: _Cell, line: PastedLine, exact: ExactHits) -> list[PastedEntry]:
    if len(cell) == 1:
        (only,) = cell
        aside = len(line.mentions) > 1 and only.is_other_fact and not _machines(only, exact)
        is_label = len(line.mentions) > 1 and _HEADINGS.search(only.term) and only.term.isalpha()
        return [] if aside or (is_label and only.term not in exact) else [PastedEntry(only.text, cell)]
    likely = [each for each in cell if _may_be_a_machine(each, exact)]
    if len(likely) == 1 and len(cell) > 2:
        # A sentence about one machine. Its other words may name the cluster.
        return [PastedEntry(likely[0].text, cell)]
    # In a list that only spaces separate, a name needs no digit to be reported as missing.
    is_list, known = 2 * len(likely) >= len(cell), set(likely)
    named = [
        each for each in cell if each in known or (is_list and "-" in each.term and not each.is_other_fact)
    ]
    return [PastedEntry(each.text, [each]) for each in named]

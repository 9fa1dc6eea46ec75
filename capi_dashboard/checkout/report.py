"""Prints what became of each change. No line begins with text from the dashboard."""

import difflib
import re
import sys
from collections.abc import Iterator

from capi_dashboard.checkout.changes import WaitingChange
from capi_dashboard.checkout.files import Checkout, FileChange
from capi_dashboard.checkout.refusals import Refusal
from capi_dashboard.terminal.text import plain, say
from pools.status.wording import listed
from topology.text import safe_text

_CONTEXT = 3
_MOST_FILES = 10


def print_made(checkout: Checkout, change: WaitingChange, files: list[FileChange]) -> None:
    facts = {
        "Change": _title(change),
        "Reason": change.reason,
        "Author": change.author,
        "Link": change.url,
        "Warning": change.source.trouble,
    }
    for label, text in facts.items():
        if text:
            print(f"{label}: {plain(text)}")
    print()
    encoding = sys.stdout.encoding or "utf-8"
    for line in (line for file in files for line in _diff(checkout.name(file.file), file)):
        shown = "\t".join(map(safe_text, line.split("\t")))
        print(shown.encode(encoding, "backslashreplace").decode(encoding))
    print()


def say_refused(checkout: Checkout, change: WaitingChange, refusal: Refusal) -> None:
    say(f"Refused ({refusal.cause}): {_title(change)}. {refusal}")
    if refusal.files:
        say(f"See {listed([checkout.name(each) for each in refusal.files], _MOST_FILES)}")
    say(f"To make it by hand, or to cancel it, open {change.url}")


def say_not_made(verdict: str, change: WaitingChange, why: str = "") -> None:
    say(f"{verdict}: {_title(change)}. {why}")


def _title(change: WaitingChange) -> str:
    return f"{change.title} ({'/'.join(filter(None, [change.management, change.namespace]))})"


def _diff(name: str, file: FileChange) -> Iterator[str]:
    old, new = (re.findall(r".*\n|.+", text) for text in (file.before or "", file.after))
    # difflib takes quadratic time on a long file of like lines, so it gets only the part that differs.
    start = max(_common(old, new) - _CONTEXT, 0)
    old, new = old[start:], new[start:]
    if (end := _common(old[_CONTEXT:][::-1], new[_CONTEXT:][::-1]) - _CONTEXT) > 0:
        old, new = old[:-end], new[:-end]
    origin = "/dev/null" if file.before is None else f"a/{name}"
    for index, line in enumerate(difflib.unified_diff(old, new, origin, f"b/{name}", n=_CONTEXT)):
        if line.startswith("@@"):
            line = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line)
        yield line.rstrip("\r\n")
        if index > 1 and not line.endswith("\n"):
            yield "\\ No newline at end of file"


def _common(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(old), len(new)))

"""Quotes controllers' messages in sentences, and keeps them short."""

import re
from collections.abc import Iterable

from topology.records import BaseRecord, Ref

MAX_QUOTE = 400
MAX_DETAILS = 12

_QUOTE_HEAD = 120
_MAX_GIST = 60
_GISTS = (
    (r"quota|(?<!Request)LimitExceeded", "quota exceeded"),
    (
        r"Insufficient\w*Capacity|AllocationFailed|POOL_EXHAUSTED|out of (host )?capacity",
        "no capacity in the cloud",
    ),
    (r"AccessDenied|AuthorizationFailed|Unauthorized|not authorized", "permission denied"),
)
# A cloud's SDK puts the operation and a request ID before its own words.
_WRAPPING = re.compile(r"^.*\bapi error \w+: ")
_BULLET = re.compile(r"^\s*\* (Node\.\w+: )?")


def named(thing: BaseRecord | Ref) -> str:
    return f"{thing.kind} {thing.name}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def lines(message: str) -> list[str]:
    """Conditions nest their causes as bulleted lines."""
    return [text for line in message.splitlines() if (text := _BULLET.sub("", line).strip())]


def one_line(message: str) -> str:
    joined = " ".join(line if line.endswith((":", ".")) else f"{line};" for line in lines(message))
    text = joined.rstrip(".;")
    # Wrapped errors put their cause last, so a long one loses its middle.
    return text if len(text) <= MAX_QUOTE else f"{text[:_QUOTE_HEAD]} … {text[_QUOTE_HEAD - MAX_QUOTE :]}"


def gist(message: str) -> str:
    """A provider's error in a few words."""
    text = one_line(message)
    known = (words for pattern, words in _GISTS if re.search(pattern, message, re.IGNORECASE))
    return text if len(text) <= _MAX_GIST else next(known, shorten(_WRAPPING.sub("", text), _MAX_GIST))


def says(speaker: str, message: str) -> str:
    """Quotes a controller's message, to set it apart from our own text."""
    return f"{speaker} says “{one_line(message)}”."


def bounded(details: Iterable[str]) -> tuple[str, ...]:
    every = list(details)
    shown = tuple(shorten(each, MAX_QUOTE) for each in every[:MAX_DETAILS])
    return (*shown, f"And {len(every) - MAX_DETAILS:,} more.") if len(every) > MAX_DETAILS else shown

"""Picks the names, addresses and IDs out of text from an alert, a ticket or a terminal."""

import re
import unicodedata
from typing import NamedTuple

from pools.fleet.search import needle
from topology.text import without_invisible

_LONGEST = 512
_WORD = re.compile(r"[^\s,;|&=\"'`\u2018\u2019\u201c\u201d\u00ab\u00bb(){}<>\[\]\\*\u2022]+")
_HYPHENS = dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2212"), "-")
# Other spellings of something that search knows, and how to get from each to ours.
_SPELLINGS = [
    (re.compile(r"([\d.]+)/32|([0-9a-f:]+)/128"), r"\1\2"),
    (re.compile(r"arn:.*:instance/([^/]+)"), r"\1"),
    (re.compile(r"/subscriptions/.+"), r"azure://\g<0>"),
    (re.compile(r"(?:.*/)?projects/([^/]+)/zones/([^/]+)/instances/([^/]+)"), r"gce://\1/\2/\3"),
]
_LABEL = re.compile(r"(?!arn:)[a-z_-]*[g-z][a-z_-]*:(?!//|\d{1,5}$)")
_KIND = re.compile(r"nodes?|machines?")
_ADDRESS = re.compile(r"(\d{1,3}\.){3}\d{1,3}(/\d+)?|(?=.*(::|(:.*){7}))[0-9a-f:]{3,}|ip(-\d{1,3}){4}(\..*)?")
_CLOUD_ID = re.compile(r"i-[0-9a-z-]+|(?!https?:)[a-z]+://.+|ocid1\..+")
_NO_NAME = re.compile(
    r"""[^a-z]*                                          # a number, date or time
    | v?\d+\.\d+.* | \d{4}-\d\d-\d\dt.* | \d+-[a-z]{3}-\d+   # a version, a timestamp
    | (\d+(ms|[smhdy]|[kmgt]i?b?|st|nd|rd|th|[ap]m))+    # an age, a size
    | [a-z]{2}(-gov)?-[a-z]+-\d[a-z]? | (us|europe|asia|australia|me|\w+america)-[a-z]+\d+(-[a-z])?
    | [a-z]+\d[a-z-]*\.\d*x?(nano|micro|small|medium|large|metal) | standard_\w+ | \w\d\w?-(standard|high).*
    | https?://.* | .*@.*""",
    re.VERBOSE,
)
# Kubernetes ends a generated name with five of these.
_GENERATED = re.compile(r".*-[bcdfghjklmnpqrstvwxz2456789]{5}")
_TICKET = re.compile(r"[A-Z]{2,}-?\d+")


class Mention(NamedTuple):
    text: str  # as it was written
    term: str  # in lower case, as search stores it
    within: tuple[str, ...] = ()  # what came before a slash: a namespace, cluster or pool

    @property
    def is_address(self) -> bool:
        """An address, or a Node name made from one. Another machine may have had it, or have it too."""
        return bool(_ADDRESS.fullmatch(self.term))

    @property
    def is_cloud_id(self) -> bool:
        return bool(_CLOUD_ID.fullmatch(self.term))

    @property
    def is_small_number(self) -> bool:
        """Some instance IDs are one, but among other words it is far more likely a count."""
        return self.term.isdecimal() and len(self.term) < 6

    @property
    def looks_like_a_machine(self) -> bool:
        if self.is_address or self.is_cloud_id:
            return True
        numbered = any(map(str.isdigit, self.term)) and (len(self.term) > 4 or "-" in self.term)
        return (numbered or bool(_GENERATED.fullmatch(self.term))) and not self.is_other_fact

    @property
    def is_other_fact(self) -> bool:
        """A date, version, zone, instance type or the like."""
        known = self.is_address or self.is_cloud_id
        return not known and bool(_NO_NAME.fullmatch(self.term) or _TICKET.fullmatch(self.text))

    def fits(self, *places: str) -> bool:
        return set(self.within) <= set(places)


def plain_text(text: str) -> str:
    """Without what word processors and chat add: invisible marks, and other kinds of space and hyphen."""
    return unicodedata.normalize("NFKC", without_invisible(text)).translate(_HYPHENS)


def mentions_in(text: str) -> list[Mention]:
    """Every word, whether or not it can name a machine."""
    words = (word.strip(".!?#_~-") for word in _WORD.findall(plain_text(text)))
    return [_mention(word if word.endswith("::") else word.rstrip(":")) for word in words if word.strip(":")]


def _mention(word: str) -> Mention:
    if len(word) > _LONGEST:
        return Mention(f"{word[:_LONGEST]}\u2026", f"{word[:_LONGEST].lower()}\u2026")
    term = word.lower()
    if label := _LABEL.match(term):
        term = term[label.end() :]
    for spelling, ours in _SPELLINGS:
        if found := spelling.fullmatch(term):
            return Mention(word, found.expand(ours))
    term = needle(term) or term
    if "://" in term or "/" not in term.strip("/") or _ADDRESS.fullmatch(term):
        return Mention(word, term)
    *places, name = term.strip("/").split("/")
    return Mention(word, name, tuple(place for place in places if not _KIND.fullmatch(place)))

"""Reduces a controller's message to a key that is equal for all occurrences of the same error."""

import functools
import re

from msgspec.structs import replace

from pools.status.health.findings import AWAITED, Finding
from pools.status.state.links import Link
from pools.status.wording import words as spaced

_QUOTE = re.compile("“(.*?)”")
_WORD = re.compile(r"[\w/@%+~-]+(?:[.:]+[\w/@%+~-]+)*")
# Names, addresses, amounts and request IDs all have one of these in them.
_PARTICULAR = re.compile(r"[\d/-]")
_GENERAL = re.compile(r"[45]\d\d|x509|ec2|s3|ipv[46]|i/o|[a-z.-]+k8s\.io", re.IGNORECASE)
_BEFORE_A_NAME = r"""(["']|\b(?:[A-Z][a-z]+[A-Z]\w+|[Cc]luster|[Nn]amespace|[Mm]achine|[Nn]ode|[Gg]roup) )"""
_MOST_WORDS = 24
# Unrelated failures are reported in these words too.
_COMMON = re.compile(
    "an?d?|are|be(en|ing)?|cannot|completed|context|could|creat(ed?|ing|ion)|deadline|error(ed)?|exceeded"
    "|fail(ed|ure)?|for|has|have|in|instances?|internal|is|it|last|machine|no|node|not|occurred|of|on|operation"
    "|out|pending|provision(ing)?|ready|reason|reconcil(e|ing)|server|state|the|timed|timeout|to|unable"
    "|unexpected|unknown|virtual|vm|waiting|was"
)


def with_cause(finding: Finding, *names: str) -> Finding:
    """The key comes from the first words that the finding quotes, which are those nearest the root."""
    if finding.parts and finding.alarming:
        finding = replace(finding, parts=tuple(with_cause(each, *names) for each in finding.parts))
    quote = _QUOTE.search(finding.message)
    if finding.cause or not quote:
        return finding
    subject = [finding.subject.name] if finding.subject else []
    return replace(finding, cause=cause_key(quote[1], *names, *subject))


def about_link(finding: Finding, link: Link) -> Finding:
    """For a finding that an unready link explains."""
    cause = "" if link.broken else AWAITED
    return replace(finding, subject=link.subject, next_step=link.next_step, cause=cause)


@functools.lru_cache(maxsize=8192)
def cause_key(words: str, *names: str) -> str:
    # A Machine's Ready condition repeats the health check's words, with that condition's name in front.
    general = without_particulars(words.removeprefix("HealthCheckSucceeded: "))
    # A pattern for each machine's name would be slow to compile, and few names are still in the text.
    if remaining := [re.escape(name) for name in names if name in general]:
        # A name can be an ordinary word too, so it goes only where it is used as a name.
        general = re.sub(rf"{_BEFORE_A_NAME}(?:{'|'.join(remaining)})(?![\w.])", r"\1*", general)
    # Wrapped errors put their cause last.
    kept = general.split()
    return " ".join(kept if len(kept) <= _MOST_WORDS else ["…", *kept[-_MOST_WORDS:]])


def is_specific(key: str) -> bool:
    """Whether the words say what went wrong, and not only that something did."""
    plain = (word for each in re.findall(r"[A-Za-z]{2,}", key) for word in spaced(each).lower().split())
    return not all(map(_COMMON.fullmatch, plain))


def without_particulars(text: str) -> str:
    """Puts a star for each run of names, numbers and IDs."""
    starred = _WORD.sub(lambda word: "*" if _is_particular(word[0]) else word[0], text)
    return re.sub(r"\*(?:[ ,]+\*)+", "*", starred)


def _is_particular(word: str) -> bool:
    return bool(_PARTICULAR.search(word)) and not _GENERAL.fullmatch(word)

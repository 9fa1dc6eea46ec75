"""Kubernetes label selectors: `team=ml,environment in (prod,staging),!legacy`."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple, NoReturn

from msgspec import Struct

from topology.records.base import Selector

MAX_SELECTOR = 1000

_TOKEN = re.compile(r"==|!=|[=!(),<>]|[^\s=!(),<>]+")
_SYMBOLS = ("==", "!=", *"=!(),<>")
_NAME = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_NUMBER = re.compile(r"[0-9]{1,18}")
_NAME_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
# What comes along when a selector is copied from a kubectl command.
_FLAG = re.compile(r"(-l|--selector)[\s=]+")
_QUOTES = "\"'\u2018\u2019\u201c\u201d"


class LabelTest(NamedTuple):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class LabelSelector(Struct, frozen=True):
    """Every test must pass. One with no tests is false, and matches everything."""

    text: str = ""
    tests: tuple[LabelTest, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.tests)

    def __str__(self) -> str:
        return self.text

    def matches(self, labels: dict[str, str]) -> bool:
        return Selector(self.tests).matches(labels)

    def covers(self, other: "LabelSelector") -> bool:
        """Whether it matches all that `other` ever could. In doubt, it does not."""
        return all(any(_implies(theirs, mine) for theirs in other.tests) for mine in self.tests)


def _implies(given: LabelTest, wanted: LabelTest) -> bool:
    if given.key != wanted.key:
        return False
    passes = Selector((wanted,)).matches
    match given.operator, wanted.operator:
        case "In", _:
            return all(passes({given.key: value}) for value in given.values)
        case "DoesNotExist", _:
            return passes({})
        case "NotIn", "NotIn":
            return set(wanted.values) <= set(given.values)
    return given == wanted


@lru_cache(maxsize=1024)
def read_selector(text: str) -> LabelSelector:
    """Raises ValueError, which names the cause."""
    if len(text) > MAX_SELECTOR:
        _refuse(f"it can be at most {MAX_SELECTOR:,} characters long.")
    text = text.strip()
    if flag := _FLAG.match(text):
        text = text[flag.end() :]
    if len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES:
        text = text[1:-1].strip()
    tokens = _TOKEN.findall(text)
    tests = [_read_test(each) for each in _split_at_commas(tokens)] if tokens else []
    return LabelSelector(" ".join(text.split()), tuple(tests))


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return bool(_NAME.fullmatch(name) and (not slash or (len(prefix) <= 253 and _DOMAIN.fullmatch(prefix))))


def _split_at_commas(tokens: list[str]) -> list[list[str]]:
    """A comma between brackets separates values, not tests."""
    groups: list[list[str]] = [[]]
    in_brackets = False
    for token in tokens:
        if token in ("(", ")"):
            in_brackets = token == "("
        if token == "," and not in_brackets:
            groups.append([])
        else:
            groups[-1].append(token)
    return groups


def _read_test(tokens: list[str]) -> LabelTest:
    match tokens:
        case []:
            _refuse("a comma needs a label on each side, as in team=ml,environment=prod.")
        case ["!", key]:
            return LabelTest(_key(key), "DoesNotExist")
        case ["!", *_]:
            _refuse("'!' goes before a label's name alone. To leave out one value, write name!=value.")
        case [key]:
            return LabelTest(_key(key), "Exists")
        case [key, "=" | "==" | "!=" as sign, *rest]:
            return LabelTest(_key(key), "NotIn" if sign == "!=" else "In", (_value(key, rest),))
        case [key, ">" | "<" as sign, number] if _NUMBER.fullmatch(number):
            return LabelTest(_key(key), "Gt" if sign == ">" else "Lt", (number,))
        case [key, ">" | "<" as sign, *_]:
            _refuse(f"'{sign}' needs a whole number, as in {_key(key)}{sign}3.")
        case [key, "in" | "notin" as word, "(", *rest, ")"]:
            values = tuple(_value(key, each) for each in _split_at_commas(rest))
            return LabelTest(_key(key), "In" if word == "in" else "NotIn", values)
        case [key, "in" | "notin" as word, *_]:
            _refuse(f"'{word}' needs its values between '(' and ')', as in {_key(key)} {word} (a,b).")
    _refuse(f"after {_key(tokens[0])!r} comes =, !=, in, notin, >, < or a comma, not {tokens[1][:70]!r}.")


def _key(text: str) -> str:
    if text in _SYMBOLS:
        _refuse(f"a label's name is missing before {text!r}.")
    if not is_label_key(text):
        hint = " For a value, write name=value." if ":" in text else ""
        _refuse(f"{text[:70]!r} is not a label's name, which is {_NAME_RULE}.{hint}")
    return text


def _value(key: str, tokens: list[str]) -> str:
    if len(tokens) > 1:
        _refuse(f"a comma is missing, or {tokens[1][:70]!r} is out of place, after {tokens[0][:70]!r}.")
    if tokens and not _NAME.fullmatch(tokens[0]):
        hint = f" For several values, write {key[:70]} in (a,b)." if "|" in tokens[0] else ""
        _refuse(f"{tokens[0][:70]!r} is not a label's value, which is {_NAME_RULE}.{hint}")
    return tokens[0] if tokens else ""


def _refuse(cause: str) -> NoReturn:
    raise ValueError(cause)

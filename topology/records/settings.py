"""A template's fields by path, in a form that is safe to store and can still be compared.

A value that `redact.py` would hide is replaced by a keyed digest. Without the key, nobody can test a guess
against it.
"""

import hmac
import json
import secrets
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from topology.records.raw import Raw, get
from topology.records.redact import REDACTED, redact_object

Settings = dict[str, Any]

_MAX_FIELDS = 300
_MAX_DEPTH = 20
_MAX_VALUE = 500  # bytes of JSON
_LEFT_OVER = "(further fields)"


class _Key:
    secret = secrets.token_bytes(32)
    name = secrets.token_hex(2)


def use_key(secret: str) -> None:
    """Until this is called, digests can be compared only within this process."""
    _Key.secret = hmac.digest(secret.encode(), b"template fields", "sha256")
    _Key.name = hmac.digest(_Key.secret, b"name", "sha256").hex()[:4]


def sealed(value: Any) -> str:
    digest = hmac.digest(_Key.secret, msgspec.json.encode(value, order="sorted"), "sha256")
    return f"{REDACTED} {_Key.name} {digest.hex()[:12]}"


def is_sealed(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(f"{REDACTED} ")


def differ(one: Any, other: Any) -> bool:
    """Digests made with different keys cannot be compared, so a new key does not look like an edit."""
    # An earlier release may have hidden a field that is now shown.
    if is_sealed(one) != is_sealed(other) and None not in (one, other):
        one, other = (each if is_sealed(each) else sealed(each) for each in (one, other))
    if is_sealed(one) and is_sealed(other) and one.split()[1] != other.split()[1]:
        return False
    return bool(one != other)


def changed_paths(before: Settings | None, after: Settings | None) -> list[str]:
    if before is None or after is None or before == after:
        return []
    return sorted(path for path in before.keys() | after.keys() if differ(before.get(path), after.get(path)))


def is_within(path: str, sections: Collection[str]) -> bool:
    return any(path == each or path.startswith((f"{each}.", f"{each}[")) for each in sections)


def read_settings(section: dict[str, Any], path: str, leave_out: Collection[str] = ()) -> Settings:
    """`section` is the part of an object at `path`."""
    last = path.rpartition(".")[2]
    found = _fields(section, redact_object({last: section})[last], path, leave_out, 0) if section else ()
    ordered = sorted(dict(found).items())
    rest = {_LEFT_OVER: sealed(ordered[_MAX_FIELDS:])} if len(ordered) > _MAX_FIELDS else {}
    return dict(ordered[:_MAX_FIELDS]) | rest


def read_paths(raw: Raw, paths: Collection[str]) -> Settings:
    """The settings at these paths of an object, each of which may hold a section, a list or a plain value."""
    found: Settings = {}
    for path in paths:
        if (value := get(raw, path)) in (None, [], {}):
            continue
        # Redaction goes by the keys above a value too, so each is read from the top.
        root, *steps = path.split(".")
        for step in reversed(steps):
            value = {step: value}
        for key, each in read_settings(value, root).items():
            found[key if is_within(key, [path]) else f"{path}[{key}]"] = each
    return found


def _fields(
    value: Any, shown: Any, path: str, leave_out: Collection[str], depth: int
) -> Iterator[tuple[str, Any]]:
    if value is None or path in leave_out:
        return
    opens = bool(value) and type(shown) is type(value) and depth < _MAX_DEPTH
    if opens and isinstance(value, dict) and shown.keys() == value.keys():
        for key, item in value.items():
            step = f".{key}" if key.isidentifier() else f"[{json.dumps(key[:100])}]"
            yield from _fields(item, shown[key], path + step, leave_out, depth + 1)
    elif shown == value and len(msgspec.json.encode(value)) <= _MAX_VALUE and not _is_huge(value):
        yield path, value
    elif opens and isinstance(value, list) and all(isinstance(item, dict) for item in shown):
        for name, item, safe in zip(_item_names(shown), value, shown, strict=True):
            yield from _fields(item, safe, f"{path}[{name}]", leave_out, depth + 1)
    else:
        yield path, sealed(value)


def _is_huge(value: Any) -> bool:
    """MessagePack has no room for such a number."""
    try:
        msgspec.msgpack.encode(value)
    except OverflowError:
        return True
    return False


def _item_names(items: list[dict[str, Any]]) -> list[str]:
    """Names where each item has its own, so that inserting one does not seem to change those after it."""
    names = [str(item.get("name") or item.get("path") or "")[:100] for item in items]
    return names if all(names) and len(set(names)) == len(names) else list(map(str, range(len(items))))
